"""The pooling of `hkr.nn`, scaled to a Lipschitz constant of 1."""

import math
from typing import Any

from torch import Tensor

from hkr.ops.base import Adding, Constants, Operation, Shape
from hkr.ops.norms import EPSILON
from hkr.ops.pooling import WINDOW_ARGUMENTS, MaxPool, NormPool, Pool, SumPool, root
from hkr.ops.windows import per_axis


class _DisjointWindows(Pool):
    arguments = WINDOW_ARGUMENTS

    def __init__(
        self, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.kernel_size = per_axis(kernel_size, self.axes)
        self.stride = self.kernel_size if stride is None else per_axis(stride, self.axes)
        self.padding = per_axis(padding, self.axes)
        self.ceil_mode = ceil_mode
        if any(step < size for step, size in zip(self.stride, self.kernel_size, strict=True)):
            raise ValueError(f"stride={stride} makes the windows of {type(self).__name__} overlap")

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _Average(_DisjointWindows, SumPool):
    def divisor(self) -> float:
        return math.sqrt(self.area)


class _Maximum(_DisjointWindows, MaxPool):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        if max(per_axis(dilation, self.axes)) > 1 or return_indices:
            raise ValueError(f"{type(self).__name__} takes neither a dilation nor return_indices")


class AvgPool1d(_Average, stored_as="hkr.AvgPool1d"):
    """The sum of each window of a signal (N, C, T), divided by the root of its length."""

    axes = 1


class AvgPool2d(_Average, stored_as="hkr.AvgPool2d"):
    """The sum of each window of an image (N, C, H, W), divided by the root of its area: by k, for k×k."""

    axes = 2


class L2Pool1d(_DisjointWindows, NormPool, stored_as="hkr.L2Pool1d"):
    """The Euclidean norm of each window of a signal (N, C, T)."""

    axes = 1


class L2Pool2d(_DisjointWindows, NormPool, stored_as="hkr.L2Pool2d"):
    """The Euclidean norm of each window of an image (N, C, H, W): the paper's P-norm pooling with P = 2."""

    axes = 2


class MaxPool1d(_Maximum, stored_as="hkr.MaxPool1d"):
    """The largest value in each window of a signal (N, C, T). Windows may not overlap."""

    axes = 1


class MaxPool2d(_Maximum, stored_as="hkr.MaxPool2d"):
    """The largest value in each window of an image (N, C, H, W). Windows may not overlap."""

    axes = 2


class _Global(Operation):
    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(1.0, (math.prod(before[1:]) + 4) * EPSILON)


class GlobalAvgPool(_Global, Adding, stored_as="hkr.GlobalAvgPool"):
    """(N, C, ...) to (N, C): each channel's sum, divided by the root of its number of values."""

    def forward(self, input: Tensor) -> Tensor:
        values = input.flatten(2)
        return values.sum(2) / values.shape[2] ** 0.5


class GlobalL2Pool(_Global, stored_as="hkr.GlobalL2Pool"):
    """(N, C, ...) to (N, C): each channel's Euclidean norm, which a shift of a signal or texture keeps."""

    def forward(self, input: Tensor) -> Tensor:
        return root((input * input).flatten(2).sum(2))
