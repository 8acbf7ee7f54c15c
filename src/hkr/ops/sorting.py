"""Activations that keep the gradient's norm. They act on dimension 1: features or channels.

A lone vector, as `torch.vmap` shows a batch of them, counts as one sample.
"""

from typing import Any

import torch
from torch import Tensor

from hkr.ops.base import Add, Constants, Operation, Shape
from hkr.ops.maxima import add_ordering, places
from hkr.ops.piecewise import BentAtZero


class _Exact(Operation):
    """It only moves values and changes their signs, so it rounds nothing."""

    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(1.0)


class GroupSort(_Exact, stored_as="hkr.GroupSort"):
    """Sorts each run of `group_size` channels of (N, C, ...), smallest first."""

    arguments = ("group_size",)
    picks_by_rank = True

    def __init__(self, group_size: int = 2) -> None:
        super().__init__()
        if group_size < 1:
            raise ValueError(f"group_size={group_size} must be at least 1")
        self.group_size = group_size

    def forward(self, input: Tensor) -> Tensor:
        dim = channel_dim(input)
        groups = input.unflatten(dim, (_count_groups("GroupSort", input, self.group_size), self.group_size))
        if self.group_size == 2:
            pair = groups.split(1, dim=dim + 1)
            return _order(pair[0], pair[1], dim + 1, False).flatten(dim, dim + 1)
        return groups.sort(dim=dim + 1).values.flatten(dim, dim + 1)

    def expand(self, add: Add, source: int, before: Shape) -> int | None:
        if self.group_size != 2:
            return None
        return add_ordering(add, source, before, places(before)[0, ::2], places(before)[0, 1::2])

    def extra_repr(self) -> str:
        return str(self.group_size)


class FullSort(_Exact, stored_as="hkr.FullSort"):
    """Sorts all channels of (N, C, ...), smallest first."""

    picks_by_rank = True

    def forward(self, input: Tensor) -> Tensor:
        return input.sort(dim=channel_dim(input)).values


class MaxMin(_Exact, stored_as="hkr.MaxMin"):
    """Pairs the two halves of the channels of (N, C, ...), and returns the maxima followed by the minima."""

    picks_by_rank = True

    def forward(self, input: Tensor) -> Tensor:
        dim = channel_dim(input)
        halves = input.unflatten(dim, (2, _count_groups("MaxMin", input, 2))).unbind(dim)
        return _order(halves[0], halves[1], dim, True)

    def expand(self, add: Add, source: int, before: Shape) -> int:
        larger, smaller = places(before)[0].chunk(2)
        return add_ordering(add, source, before, smaller, larger)


class HalfAbs(_Exact, BentAtZero, stored_as="hkr.HalfAbs"):
    """Takes the absolute value of the second half of the channels of (N, C, ...).

    It is MaxMin in a basis turned by 45°, so between orthogonal layers it gives the same functions,
    in fewer passes over memory.
    """

    keeps_places = True

    def forward(self, input: Tensor) -> Tensor:
        return _half_abs(input)


class SignSplit(_Exact, BentAtZero, stored_as="hkr.SignSplit"):
    """relu(x) and relu(−x), stacked as dimension 1. Only one of them moves at a time."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.stack([input, -input], 1).relu()


def _needs_gradient(input: Tensor) -> bool:
    return input.requires_grad and not torch.jit.is_tracing()


# torch.fx cannot follow a branch on a tensor, so it is told to keep these functions whole.
@torch.fx.wrap
def channel_dim(input: Tensor) -> int:
    return min(1, input.dim() - 1)


@torch.fx.wrap
def _half_abs(input: Tensor) -> Tensor:
    if input.dim() == 1:
        return _half_abs(input[None])[0]
    half = input.shape[1] // 2
    if not _needs_gradient(input):
        return torch.cat([input[:, :half], input[:, half:].abs()], dim=1)
    signs = torch.ones_like(input)
    signs[:, half:].copysign_(input.detach()[:, half:])
    return input * signs


@torch.fx.wrap
def _count_groups(layer: str, input: Tensor, size: int) -> int:
    channels = input.shape[channel_dim(input)]
    if not torch.jit.is_tracing() and channels % size:
        raise ValueError(f"{layer} needs a multiple of {size} channels, not {channels}")
    return channels // size


@torch.fx.wrap
def _order(a: Tensor, b: Tensor, dim: int, descending: bool) -> Tensor:
    ordered = _Order.apply(a, b) if _needs_gradient(a) else _Order.forward(a, b)
    return torch.cat(ordered[::-1] if descending else ordered, dim)


class _Order(torch.autograd.Function):
    """(min, max). At a tie torch would halve the gradient; this passes it on whole."""

    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return torch.minimum(a, b), torch.maximum(a, b)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Any) -> None:
        ctx.save_for_backward((inputs[0] - inputs[1]).sign_().relu_())

    @staticmethod
    def backward(ctx: Any, of_smaller: Tensor, of_larger: Tensor) -> tuple[Tensor, Tensor]:
        exchanged = (of_larger - of_smaller) * ctx.saved_tensors[0]
        return of_smaller + exchanged, of_larger - exchanged
