"""The `tolerance` setting, from any form in which users give it to the plain data that a run stores.

Configs import this module, so it must not import torch.
"""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import pydantic
import yaml

from hkr.errors import InputError
from hkr.schema import Record, parse

ANY, NONE = "any", "none"
EXAMPLE = "'tolerance={age:2,income:5%,region:any}'"

Allowance = float | str
"""An amount, a percentage such as "5%", or "any"."""
Plain = Allowance | dict[str, Allowance] | None

_ENTRY = re.compile(r"""\s*('[^']*'|"[^"]*"|.+?)\s*:([^,:]*)(?:,\s*|$)""", re.DOTALL)
_NUMBER = re.compile(r"(?:±|\+/?-)?\s*([^/%]+?)\s*(?:/([^/%]+))?(%?)")


def _plain(given: Any) -> Plain:
    if given is None or (isinstance(given, str) and given.strip().lower() == NONE):
        return given and NONE
    if isinstance(given, os.PathLike) or (isinstance(given, str) and re.search(r"(?i)\.ya?ml$", given)):
        return _from_file(Path(given).expanduser())
    if hasattr(given, "items"):
        return _by_column(given.items())
    if isinstance(given, str) and re.search(r"[{:]", given):
        return _by_column(entries(given, EXAMPLE))
    if (allowance := _allowance(given, "")) == ANY:
        raise ValueError(f"`any` needs the name of a category column, as in {EXAMPLE}.")
    return allowance


Setting = Annotated[Plain, pydantic.PlainValidator(_plain)]


class _Argument(Record):
    tolerance: Setting


def parse_tolerance(given: Any) -> Plain:
    """Check a number, a mapping, text as on the command line, or the path of a YAML file.

    >>> parse_tolerance("{age: 2, income: 5%, region: any}")
    {'age': 2.0, 'income': '5%', 'region': 'any'}
    """
    return parse(_Argument, {"tolerance": given}).tolerance


def entries(text: str, example: str) -> list[tuple[str, str]]:
    """Hydra's own grammar takes no spaces or accents in a name, and lets the last of two equal ones win."""
    rest, pairs = re.sub(r"^\s*\{(.*)\}\s*$", r"\1", text, flags=re.DOTALL).strip(), []
    while rest:
        if not (entry := _ENTRY.match(rest)):
            raise ValueError(
                f"cannot read '{rest}' in '{text}'. Use decimal points, and write it as {example}."
            )
        pairs.append((_unquoted(entry[1]), _unquoted(entry[2].strip())))
        rest = rest[entry.end() :]
    return pairs


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(r"""'.*'|".*\"""", text) else text


def _from_file(path: Path) -> Plain:
    # As nodes, in which a column named `no` stays text and a repeated one is still there.
    try:
        node = yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"{path} cannot be read: {cause}.") from None
    if isinstance(node, yaml.MappingNode) and [name.value for name, _ in node.value] == ["tolerance"]:
        node = node.value[0][1]
    if isinstance(node, yaml.ScalarNode):
        return _allowance(node.value, "")
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    if not pairs or not all(isinstance(part, yaml.ScalarNode) for pair in pairs for part in pair):
        raise ValueError(f"{path} must hold one number, or a line such as `age: 2` for each column.")
    return _by_column((name.value, value.value) for name, value in pairs)


def _by_column(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Allowance]:
    allowances: dict[str, Allowance] = {}
    for name, value in pairs:
        if str(name) in allowances:
            raise ValueError(f"the column '{name}' is given twice.")
        allowances[str(name)] = _allowance(value, f" for '{name}'")
    if not allowances:
        raise ValueError(f"it names no column. Write it as {EXAMPLE}.")
    return allowances


def _allowance(value: Any, place: str) -> Allowance:
    text = str(value).strip()
    if text.lower() == ANY:
        return ANY
    try:
        parts: Any = _NUMBER.fullmatch(text)
        number = float(parts[1]) / float(parts[2] or 1)
    except (TypeError, ValueError, ZeroDivisionError):
        wanted = "an amount, a percentage or `any`" if place else "a number, a YAML file or {column:amount}"
        raise ValueError(f"'{text[:80]}'{place} is not {wanted}.") from None
    if not math.isfinite(number):
        raise ValueError(f"{text}{place} is not a finite number.")
    if number < 0:
        raise ValueError(f"{text}{place} is negative. A tolerance goes both ways: give its size.")
    return f"{abs(number)!r}".removesuffix(".0") + "%" if parts[3] else abs(number)
