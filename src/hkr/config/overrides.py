"""Command-line arguments, rewritten for Hydra's grammar so that paths and names work as typed."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from hkr.decisions.settings import COSTS_EXAMPLE, THRESHOLD_EXAMPLE
from hkr.errors import InputError
from hkr.tolerances.setting import EXAMPLE

_TEXT_KEYS = {
    "a",
    "b",
    "group",
    "input",
    "label",
    "missing",
    "out",
    "root",
    "run",
    "save_dir",
    "sheet",
    "split",
    "time",
}
_NAME_LISTS = {"categorical", "ignore", "missing", "numeric", "run"}
# Keys that may be written {name:value,...}, and are read from their text.
_IN_BRACES = {"tolerance": EXAMPLE, "costs": COSTS_EXAMPLE, "threshold": THRESHOLD_EXAMPLE}


def translate(loader: Any, arguments: Sequence[str]) -> list[str]:
    """Overrides for Hydra. Translating them again changes nothing."""
    groups = set(loader.list_groups(""))
    for name, example in _IN_BRACES.items():
        if sum(argument.lstrip("+").startswith(f"{name}=") for argument in arguments) > 1:
            raise InputError(
                f"{name} is given twice. A shell makes that of braces without quotes: write {example}."
            )
    return [_for_hydra(argument, groups) for argument in arguments]


def _for_hydra(argument: str, groups: Collection[str]) -> str:
    """Quote free text, and let any key through: the typed config judges it, and suggests a near one."""
    key, equals, value = argument.partition("=")
    if not equals and not key.startswith("~"):
        raise InputError(f"'{argument}' is not of the form key=value.")
    name = key.lstrip("+")
    if key.startswith("~") or name.startswith("hydra"):
        return argument
    if name in groups:
        return f"{name}={value}"
    leaf = name.rpartition(".")[2]
    if not re.fullmatch(r"""null|'.*'|".*"|choice\(.*\)""", value):
        if leaf in _NAME_LISTS and re.fullmatch(r"\[.*\]", value) and not Path(value).exists():
            items = re.findall(r"""'[^']*'|"[^"]*"|[^,\s][^,]*""", value[1:-1])
            items = [item if item.startswith(("'", '"')) else quoted(item.strip()) for item in items]
            value = f"[{','.join(items)}]"
        elif leaf in _TEXT_KEYS or leaf.endswith("path") or _is_braced_text(name, value):
            value = quoted(value)
        else:
            value = re.sub(r"(?<![^,\[-])\.inf\b", "inf", value)  # as YAML, and so config.yaml, spells it
    return f"++{name}={value}"


def _is_braced_text(name: str, value: str) -> bool:
    """All but plain numbers, of which a sweep may list several."""
    return name in _IN_BRACES and not re.fullmatch(r"[-+\d.,eE]+", value)


def quoted(text: str) -> str:
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # or OmegaConf would interpolate it
    return QuotedString(literal, Quote.single).with_quotes()
