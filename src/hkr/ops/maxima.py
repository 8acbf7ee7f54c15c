"""Maxima written with sums and ReLU, as max(a, b) = b + relu(a − b)."""

import math

import torch
from torch import Tensor

from hkr.ops.arithmetic import Scale, Sum
from hkr.ops.base import Add, Shape
from hkr.ops.piecewise import ReLU
from hkr.ops.rearranging import Select


def places(shape: Shape) -> Tensor:
    """A batch of one sample, which holds each value's index."""
    return torch.arange(math.prod(shape)).view(1, *shape)


def add_maxima(add: Add, source: int, before: Shape, windows: Tensor) -> int:
    """The maximum over the first axis of `windows`, which indexes a sample, by halving that axis."""
    while len(windows) > 1:
        half = (len(windows) + 1) // 2
        second, excess = _add_excess(add, source, before, windows[:half], windows[-half:])
        source, before = add(Sum(), second, excess), (half, *windows.shape[1:])
        windows = places(before)[0]
    return add(Select([math.prod(before)], windows[0]), source)


def add_ordering(add: Add, source: int, before: Shape, smaller: Tensor, larger: Tensor) -> int:
    """Exchanges the values at the indices `smaller` and `larger` where they are out of order."""
    _, excess = _add_excess(add, source, before, smaller, larger)
    count, index = smaller.numel(), torch.empty(math.prod(before), dtype=torch.int64)
    index[torch.cat([smaller.flatten(), larger.flatten()])] = torch.arange(2 * count)
    change = add(Select([count, count], index.view(before)), add(Scale(-1.0), excess), excess)
    return add(Sum(), source, change)


def _add_excess(add: Add, source: int, before: Shape, first: Tensor, second: Tensor) -> tuple[int, int]:
    """b and relu(a − b), for the values a and b at these indices."""
    a, b = (add(Select([math.prod(before)], index), source) for index in (first, second))
    return b, add(ReLU(), add(Sum(), a, add(Scale(-1.0), b)))
