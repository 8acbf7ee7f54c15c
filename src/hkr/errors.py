"""The error that commands print as one line, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, file or sample that the user has to change. The message names the cause."""


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence to append that offers the nearest option, or nothing when none is near."""
    by_lower_case = {option.lower(): option for option in options}
    near = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[near[0]]}'?" if near else ""
