"""Functions that only move values about. One rule serves them all: apply the function to the codes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves, tree_map

from hkr.graph.calls.arithmetic import add
from hkr.graph.calls.table import handles
from hkr.graph.values import Gated, Selection, Squares, constant

MOVES = {
    *("reshape", "reshape_as", "flatten", "unflatten", "ravel", "squeeze", "unsqueeze"),
    *("permute", "transpose", "swapaxes", "swapdims", "movedim", "moveaxis", "t", "T", "mT"),
    *("getitem", "narrow", "select", "index_select", "gather", "split", "split_with_sizes", "tensor_split"),
    *("chunk", "unbind", "cat", "concat", "concatenate", "stack", "hstack", "column_stack"),
    *("expand", "expand_as", "broadcast_to", "repeat", "repeat_interleave", "tile", "roll", "flip", "rot90"),
    *("unfold", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
}


def move(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The selections that `function` returns, or None for a result that holds constants alone."""
    given = tree_leaves((arguments, options))
    trace = next(value.trace for value in given if isinstance(value, Selection))

    def run(for_selection: Callable[[Selection], Tensor], for_constant: Callable[[Tensor], Tensor]) -> Any:
        def convert(value: Any) -> Any:
            if isinstance(value, Tensor):  # Whole numbers and masks say where values go.
                return for_constant(constant(value).double()) if value.is_floating_point() else value.cpu()
            return for_selection(value) if isinstance(value, Selection) else value

        return function(*tree_map(convert, arguments), **tree_map(convert, options))

    codes = run(lambda value: value.codes.clone(), torch.zeros_like)
    if not isinstance(codes, Tensor):
        return [Selection(trace, part) for part in codes]
    if not any(isinstance(value, Tensor) and value.is_floating_point() for value in given):
        return Selection(trace, codes)
    if not codes.any():
        return None
    return add(Selection(trace, codes), run(lambda value: torch.zeros_like(value.codes), lambda value: value))


@handles(
    *("contiguous", "clone", "detach", "data", "requires_grad", "positive", "pos", "as_tensor"),
    *("to", "type", "type_as", "float", "double", "half", "bfloat16", "cpu", "cuda"),
    takes=Selection | Squares | Gated,
)
def same_values(input: Any, *_: Any, **__: Any) -> Any:
    return None if isinstance(input, Tensor) else input


@handles("view")
def view(input: Selection, *sizes: Any) -> Selection:
    return input.moved(lambda codes: codes.reshape(*sizes))


@handles("view_as")
def view_as(input: Any, other: Any) -> Any:
    return move(Tensor.reshape_as, input, other)


@handles("setitem")
def set_item(input: Any, index: Any, value: Any) -> Any:
    def assign(target: Tensor, index: Any, value: Tensor) -> Tensor:
        target[index] = value
        return target

    return move(assign, input, index, value if isinstance(value, Selection) else constant(value))


@handles("pad")
def pad(input: Selection, pad: Any, mode: str = "constant", value: float | None = None) -> Selection:
    padded = Selection(input.trace, F.pad(input.codes, pad, mode))
    if value:
        return add(padded, F.pad(torch.zeros_like(input.codes), pad, value=value))
    padded.padding = input, list(pad), mode
    return padded
