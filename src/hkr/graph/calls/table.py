"""The table from the names of torch's functions to what they add to a trace."""

from collections.abc import Callable
from typing import Any, TypeVar

from hkr.graph.values import Selection

Handler = TypeVar("Handler", bound=Callable[..., Any])

HANDLERS: dict[tuple[str, type], Callable[..., Any]] = {}
"""By the function's name, and the kind of value that is no plain `Selection` among its arguments, if any."""


def handles(*names: str, takes: Any = Selection) -> Callable[[Handler], Handler]:
    """Register a function that takes the same arguments as these of torch, with values for traced tensors.

    Names have no underscores at their ends, so one serves the function, the method and the in-place form.
    """

    def register(handler: Handler) -> Handler:
        kinds = getattr(takes, "__args__", [takes])
        HANDLERS.update({(name, kind): handler for name in names for kind in kinds})
        return handler

    return register
