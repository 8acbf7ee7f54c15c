"""Command-line arguments, rewritten for Hydra's grammar so that paths and names work as typed."""

import re
from collections.abc import Callable
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from hkr.errors import InputError

_TEXT_KEYS = {"a", "b", "input", "label", "out", "path", "root", "run", "save_dir", "sheet"}
_NAME_LISTS = {"categorical", "ignore", "numeric", "run"}


def for_hydra(argument: str, is_group: Callable[[str], bool]) -> str:
    """Quote free text, and let any key through: the typed config judges it, and suggests a near one."""
    key, equals, value = argument.partition("=")
    if not equals and not key.startswith("~"):
        raise InputError(f"'{argument}' is not of the form key=value.")
    name = key.lstrip("+")
    if key.startswith("~") or name.startswith("hydra"):
        return argument
    if is_group(name):
        return f"{name}={value}"
    leaf = name.rpartition(".")[2]
    if not re.fullmatch(r"""null|'.*'|".*"|choice\(.*\)""", value):
        if leaf in _NAME_LISTS and re.fullmatch(r"\[.*\]", value) and not Path(value).exists():
            items = re.findall(r"""'[^']*'|"[^"]*"|[^,\s][^,]*""", value[1:-1])
            quoted = (item if item.startswith(("'", '"')) else _quoted(item.strip()) for item in items)
            value = f"[{','.join(quoted)}]"
        elif leaf in _TEXT_KEYS:
            value = _quoted(value)
    return f"++{name}={value}"


def _quoted(text: str) -> str:
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # or OmegaConf would interpolate it
    return QuotedString(literal, Quote.single).with_quotes()
