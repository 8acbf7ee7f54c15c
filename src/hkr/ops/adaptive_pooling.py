"""torch's adaptive pooling, where the windows tile the input evenly."""

import math
from typing import Any, ClassVar

from torch import Tensor, nn

from hkr.ops.base import Add, Adding, Constants, Operation, Shape, require_rank
from hkr.ops.maxima import add_maxima, places
from hkr.ops.norms import EPSILON
from hkr.ops.windows import per_axis


class _Adaptive(Operation):
    arguments = ("output_size",)
    axes: ClassVar[int]
    output_size: Any

    def check(self, *before: Shape) -> None:
        require_rank(before[0], self.axes + 1)
        if any(size % count for size, count in self._sizes_and_counts(before[0])):
            raise ValueError(f"output_size={self.output_size} must divide {before[0][1:]}")

    def _sizes_and_counts(self, shape: Shape) -> list[tuple[int, int]]:
        counts = per_axis(self.output_size, self.axes)
        return [(size, count or size) for size, count in zip(shape[1:], counts, strict=True)]

    def _windows(self, input: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        """The input with an axis inside the windows after each axis across them, and those inner axes."""
        sizes = [n for size, count in self._sizes_and_counts(input.shape[1:]) for n in (count, size // count)]
        return input.reshape(*input.shape[:2], *sizes), (3, 5)[: self.axes]


class _Average(_Adaptive, Adding):
    def constants(self, before: Shape, after: Shape) -> Constants:
        area = math.prod(before) // math.prod(after)
        return Constants(1 / math.sqrt(area), (area + 4) * EPSILON / math.sqrt(area))

    def portable(self, *inputs: Tensor) -> Tensor:
        windows, inside = self._windows(inputs[0])
        return windows.sum(inside) / math.prod(windows.shape[axis] for axis in inside)


class _Maximum(_Adaptive):
    picks_by_rank = True

    def forward(self, input: Tensor) -> Tensor:
        windows, inside = self._windows(input)
        return windows.amax(inside)

    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(1.0)

    def expand(self, add: Add, source: int, before: Shape) -> int:
        windows, inside = self._windows(places(before))
        return add_maxima(
            add, source, before, windows.movedim(inside, (0, 1)[: self.axes]).flatten(0, self.axes)
        )


class AdaptiveAvgPool1d(_Average, nn.AdaptiveAvgPool1d, stored_as="torch.AdaptiveAvgPool1d"):
    axes = 1


class AdaptiveAvgPool2d(_Average, nn.AdaptiveAvgPool2d, stored_as="torch.AdaptiveAvgPool2d"):
    axes = 2


class AdaptiveMaxPool1d(_Maximum, nn.AdaptiveMaxPool1d, stored_as="torch.AdaptiveMaxPool1d"):
    axes = 1


class AdaptiveMaxPool2d(_Maximum, nn.AdaptiveMaxPool2d, stored_as="torch.AdaptiveMaxPool2d"):
    axes = 2
