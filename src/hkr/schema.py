"""Typed records for configs and stored descriptions, with one-line messages when a value is wrong."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic

from hkr.errors import InputError, did_you_mean

UserPath = Annotated[Path, pydantic.AfterValidator(lambda path: path.expanduser().absolute())]


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError(f"{size} is not odd.")
    return size


OddSize = Annotated[pydantic.PositiveInt, pydantic.AfterValidator(_odd)]

R = TypeVar("R", bound="Record")


class Record(pydantic.BaseModel):
    """An immutable record that refuses unknown keys, NaN and infinity."""

    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        protected_namespaces=(),
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'.{did_you_mean(str(key), cls.model_fields)}")
        return values


def parse(kind: type[R], values: Any, prefix: str = "") -> R:
    """Check `values` against a record type. `prefix` is the key under which the user wrote them."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        raise InputError(_one_line(error, values, prefix)) from None


def _one_line(error: pydantic.ValidationError, values: Any, prefix: str) -> str:
    # A union fails once for each of its members: those failures share a key and make one message.
    problems = [(_key_of(problem, values, prefix), problem) for problem in error.errors()]
    key, first = problems[0]
    if first["type"] == "missing":
        return f"{key} is required."
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
        return f"{key}: {cause}" if key else cause
    alike = [problem for other, problem in problems if other == key]
    wanted = dict.fromkeys(problem["msg"].removeprefix("Input ").split(", unable")[0] for problem in alike)
    options = [
        word for problem in alike for word in problem.get("ctx", {}).get("expected", "").split("'")[1::2]
    ]
    given = str(first["input"])[:80]
    return f"{key}={given} {', or '.join(wanted)}.{did_you_mean(given, options)}"


def _key_of(problem: Any, values: Any, prefix: str) -> str:
    """The dotted key of a problem, without the names of union members that pydantic mixes in."""
    parts = [prefix] if prefix else []
    for part in problem["loc"]:
        if (
            isinstance(values, Mapping)
            and part in values
            or isinstance(values, list)
            and isinstance(part, int)
        ):
            values = values[part] if not isinstance(values, list) or part < len(values) else None
            parts.append(str(part))
    if problem["type"] == "missing":
        parts.append(str(problem["loc"][-1]))
    return ".".join(parts)
