"""The table from the names of torch's functions to what they add to a trace."""

from collections.abc import Callable
from typing import Any, TypeVar

Handler = TypeVar("Handler", bound=Callable[..., Any])

HANDLERS: dict[str, Callable[..., Any]] = {}
TAKE_SQUARES: set[str] = set()


def handles(*names: str, squares: bool = False) -> Callable[[Handler], Handler]:
    """Register a function that takes the same arguments as these of torch, with values for traced tensors.

    Names have no underscores at their ends, so one serves the function, the method and the in-place form.
    Only with `squares` is it given `Squares`.
    """

    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        TAKE_SQUARES.update(names if squares else ())
        return handler

    return register
