"""torch's pooling layers, whose windows may overlap."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hkr.ops.base import Add, Adding, Constants, Operation, Shape, require_rank
from hkr.ops.maxima import add_maxima, places
from hkr.ops.norms import EPSILON
from hkr.ops.windows import per_axis, taps

WINDOW_ARGUMENTS = ("kernel_size", "stride", "padding", "ceil_mode")


class Pool(Operation):
    """A function of each window, over `axes` axes, with the Lipschitz constant `window_constant`."""

    axes: ClassVar[int]
    kernel_size: Any
    stride: Any
    ceil_mode: bool

    def window_constant(self) -> float:
        return 1.0

    def check(self, *before: Shape) -> None:
        require_rank(before[0], self.axes + 1)

    def constants(self, before: Shape, after: Shape) -> Constants:
        kernel, stride, _, dilation = self.geometry()
        axes = zip(kernel, stride, dilation, strict=True)
        windows_on_a_pixel = math.prod(math.ceil(k * math.gcd(s, d) / s) for k, s, d in axes)
        constant = self.window_constant() * math.sqrt(windows_on_a_pixel)
        return Constants(constant, (self.area + 4) * EPSILON * constant)

    def geometry(self) -> list[tuple[int, ...]]:
        """The kernel, stride, padding and dilation along each axis."""
        padding, dilation = getattr(self, "padding", 0), getattr(self, "dilation", 1)
        settings = self.kernel_size, self.stride or self.kernel_size, padding, dilation
        return [per_axis(setting, self.axes) for setting in settings]

    @property
    def area(self) -> int:
        return math.prod(per_axis(self.kernel_size, self.axes))

    def window_sums(self, input: Tensor) -> Tensor:
        # Only the pooling of images can leave out the division, so a signal becomes one row.
        kernel, stride, padding, _ = self.geometry()
        if self.axes == 2:
            return F.avg_pool2d(input, kernel, stride, padding, self.ceil_mode, divisor_override=1)
        row = (1, *kernel), (1, *stride), (0, *padding), self.ceil_mode
        return F.avg_pool2d(input[:, :, None], *row, divisor_override=1)[:, :, 0]

    def fold_taps(self, combine: Callable[..., Tensor], input: Tensor, fill: float = 0) -> Tensor:
        kernel, stride, padding, dilation = self.geometry()
        return functools.reduce(combine, taps(input, kernel, stride, padding, dilation, self.ceil_mode, fill))

    def refuse_overhang(self, before: Shape) -> None:
        """torch divides a window that hangs over the edge by less than its area."""
        axes = zip(before[1:], *self.geometry(), strict=True)
        if self.ceil_mode and any((n + 2 * p - k) % s for n, k, s, p, _ in axes):
            raise ValueError("ceil_mode=True is not bounded here; use the pooling of hkr.nn")


class MaxPool(Pool):
    picks_by_rank = True

    def forward(self, input: Tensor) -> Tensor:
        apply: Any = F.max_pool1d if self.axes == 1 else F.max_pool2d
        return apply(input, *self.geometry(), ceil_mode=self.ceil_mode)

    def portable(self, *inputs: Tensor) -> Tensor:
        return self.fold_taps(torch.maximum, inputs[0], -math.inf)

    def expand(self, add: Add, source: int, before: Shape) -> int | None:
        kernel, stride, padding, dilation = self.geometry()
        windows = torch.cat(taps(places(before), kernel, stride, padding, dilation, self.ceil_mode, -1))
        # A value of the window stands in for its padding.
        windows = torch.where(windows < 0, windows.amax(0), windows)
        return add_maxima(add, source, before, windows) if windows.min() >= 0 else None

    @classmethod
    def settings(cls, layer: nn.Module) -> dict[str, Any]:
        if getattr(layer, "return_indices", False):
            raise ValueError("return_indices has no Lipschitz bound")
        return super().settings(layer)


class SumPool(Pool, Adding):
    """Each window's sum over `divisor`."""

    def divisor(self) -> float:
        raise NotImplementedError

    def forward(self, input: Tensor) -> Tensor:
        return self.window_sums(input) / self.divisor()

    def portable(self, *inputs: Tensor) -> Tensor:
        return self.fold_taps(torch.add, inputs[0]) / self.divisor()

    def window_constant(self) -> float:
        return math.sqrt(self.area) / abs(self.divisor())


class NormPool(Pool):
    def forward(self, input: Tensor) -> Tensor:
        return root(self.window_sums(input.square()))

    def portable(self, *inputs: Tensor) -> Tensor:
        return self.fold_taps(torch.add, inputs[0] * inputs[0]).sqrt()


def root(squares: Tensor) -> Tensor:
    """The square root, with the gradient 0 where its slope is infinite."""
    empty = squares == 0
    return squares.masked_fill(empty, 1).sqrt().masked_fill(empty, 0)


class _Average(SumPool):
    arguments: ClassVar[tuple[str, ...]] = (*WINDOW_ARGUMENTS, "count_include_pad")

    def divisor(self) -> float:
        return getattr(self, "divisor_override", None) or self.area

    def check(self, *before: Shape) -> None:
        super().check(*before)
        if getattr(self, "divisor_override", None) is None:
            self.refuse_overhang(before[0])
            if not self.count_include_pad and any(self.geometry()[2]):
                raise ValueError("padding with count_include_pad=False is not bounded")


class _PNorm(NormPool):
    arguments = ("norm_type", "kernel_size", "stride", "ceil_mode")

    def check(self, *before: Shape) -> None:
        super().check(*before)
        self.refuse_overhang(before[0])
        if self.norm_type != 2:
            raise ValueError(f"norm_type={self.norm_type} is not bounded; use 2")


class AvgPool1d(_Average, nn.AvgPool1d, stored_as="torch.AvgPool1d"):
    axes = 1


class AvgPool2d(_Average, nn.AvgPool2d, stored_as="torch.AvgPool2d"):
    axes, arguments = 2, (*_Average.arguments, "divisor_override")


class MaxPool1d(MaxPool, nn.MaxPool1d, stored_as="torch.MaxPool1d"):
    axes, arguments = 1, (*WINDOW_ARGUMENTS, "dilation", "return_indices")


class MaxPool2d(MaxPool, nn.MaxPool2d, stored_as="torch.MaxPool2d"):
    axes, arguments = 2, MaxPool1d.arguments


class LPPool1d(_PNorm, nn.LPPool1d, stored_as="torch.LPPool1d"):
    axes = 1


class LPPool2d(_PNorm, nn.LPPool2d, stored_as="torch.LPPool2d"):
    axes = 2
