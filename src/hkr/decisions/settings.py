"""The keys that say how a model decides. Configs import this module, so it must not import torch."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import pydantic
from pydantic import Field

from hkr.schema import Record
from hkr.tolerances.setting import entries

COSTS_EXAMPLE, THRESHOLD_EXAMPLE = "'costs={fraud:20}'", "'threshold={fraud:0.2}'"


def _number(value: Any, is_valid: Callable[[float], bool], wanted: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not is_valid(number):
        raise ValueError(f"'{str(value)[:80]}' is not {wanted}.")
    return number


def _probability(value: Any) -> float:
    return _number(value, lambda number: 0 < number < 1, "a number above 0 and below 1")


def _cost(value: Any) -> float:
    return _number(value, lambda number: 0 < number < math.inf, "a finite number above 0")


def _by_class(given: Any, check: Callable[[Any], float], example: str) -> dict[str, float]:
    pairs = entries(given, example) if isinstance(given, str) else []
    numbers: dict[str, float] = {}
    for name, value in given.items() if hasattr(given, "items") else pairs:
        if str(name) in numbers:
            raise ValueError(f"the class '{name}' is given twice.")
        numbers[str(name)] = check(value)
    if not numbers:
        raise ValueError(f"it names no class. Write it as {example}.")
    return numbers


def _threshold(given: Any) -> float | dict[str, float] | None:
    if not (hasattr(given, "items") or (isinstance(given, str) and ":" in given)):
        return None if given is None else _probability(given)
    if len(named := _by_class(given, _probability, THRESHOLD_EXAMPLE)) > 1:
        raise ValueError("name one class. The other one's threshold follows from it.")
    return named


def _costs(given: Any) -> dict[str, float] | None:
    return None if given is None else _by_class(given, _cost, COSTS_EXAMPLE)


class DecisionKeys(Record):
    threshold: Annotated[float | dict[str, float] | None, pydantic.PlainValidator(_threshold)] = Field(
        None,
        description="predict the second of two classes above this probability, or a named one: {yes:0.3}",
    )
    costs: Annotated[dict[str, float] | None, pydantic.PlainValidator(_costs)] = Field(
        None, description="what it costs to miss a sample of a class, such as {fraud:20}; the others cost 1"
    )

    @pydantic.model_validator(mode="after")
    def _refuse_both(self) -> "DecisionKeys":
        if self.threshold and self.costs:
            raise ValueError("threshold and costs both set the decision. Give one of them.")
        return self


class SetKeys(DecisionKeys):
    coverage: Annotated[
        float | None, pydantic.PlainValidator(lambda given: None if given is None else _probability(given))
    ] = Field(None, description="such as 0.95: prediction sets that hold the true class this often")
    coverage_radius: pydantic.NonNegativeFloat | None = Field(
        None, description="the sets keep their coverage under any change of this size, in the radius's units"
    )
