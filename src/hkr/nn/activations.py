"""Activations that keep the gradient's norm. They act on dimension 1: features or channels."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


class GroupSort(torch.nn.Module):
    """Sorts each run of `group_size` channels, smallest first."""

    def __init__(self, group_size: int = 2) -> None:
        super().__init__()
        if group_size < 1:
            raise ValueError(f"group_size={group_size} must be at least 1")
        self.group_size = group_size

    def forward(self, input: Tensor) -> Tensor:
        groups = input.unflatten(1, (_count_groups(self, input, self.group_size), self.group_size))
        if self.group_size == 2:
            return torch.stack(_order(*groups.unbind(2)), dim=2).flatten(1, 2)
        return groups.sort(dim=2).values.flatten(1, 2)

    def extra_repr(self) -> str:
        return str(self.group_size)


class FullSort(torch.nn.Module):
    """Sorts all channels, smallest first."""

    def forward(self, input: Tensor) -> Tensor:
        return input.sort(dim=1).values


class MaxMin(torch.nn.Module):
    """Pairs the two halves of the channels, and returns the maxima followed by the minima."""

    def forward(self, input: Tensor) -> Tensor:
        smaller, larger = _order(*input.split(_count_groups(self, input, 2), dim=1))
        return torch.cat([larger, smaller], dim=1)


class HalfAbs(torch.nn.Module):
    """Takes the absolute value of the second half of the channels.

    It is MaxMin in a basis turned by 45°, so between orthogonal layers it gives the same functions,
    in fewer passes over memory.
    """

    def forward(self, input: Tensor) -> Tensor:
        channels = input.shape[1]
        if not input.requires_grad:
            return torch.cat([input[:, : channels // 2], input[:, channels // 2 :].abs()], dim=1)
        signs = torch.ones_like(input)
        signs[:, channels // 2 :].copysign_(input.detach()[:, channels // 2 :])
        return input * signs


class ConstPReLU(torch.nn.PReLU):
    """`torch.nn.PReLU` whose slope is held in [−1, 1]."""

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self._slope())

    def frozen_copy(self) -> torch.nn.Module:
        plain = torch.nn.PReLU(self.num_parameters, device="meta")
        plain.weight = torch.nn.Parameter(self._slope())
        return plain

    def _slope(self) -> Tensor:
        # Reflecting at ±1, where clamping would leave a slope that overshot without a gradient.
        reflected = 1 - (torch.remainder(self.weight + 1, 4) - 2).abs()
        return torch.where(self.weight.abs() <= 1, self.weight, reflected)


def _count_groups(layer: torch.nn.Module, input: Tensor, size: int) -> int:
    if input.shape[1] % size:
        raise ValueError(f"{type(layer).__name__} needs a multiple of {size} channels, not {input.shape[1]}")
    return input.shape[1] // size


def _order(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    return _Order.apply(a, b) if a.requires_grad else (torch.minimum(a, b), torch.maximum(a, b))


class _Order(torch.autograd.Function):
    """(min, max). At a tie torch would halve the gradient; this passes it on whole."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward((a - b).sign_().relu_())
        return torch.minimum(a, b), torch.maximum(a, b)

    @staticmethod
    def backward(ctx: Any, of_smaller: Tensor, of_larger: Tensor) -> tuple[Tensor, Tensor]:
        exchanged = (of_larger - of_smaller) * ctx.saved_tensors[0]
        return of_smaller + exchanged, of_larger - exchanged
