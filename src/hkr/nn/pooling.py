"""Pooling scaled to a Lipschitz constant of 1. Windows that overlap are refused."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import PixelUnshuffle
from torch.nn import functional as F
from torch.nn.modules.utils import _pair

__all__ = ["AvgPool2d", "L2Pool2d", "MaxPool2d", "PixelUnshuffle"]


class _DisjointWindows(torch.nn.Module):
    def __init__(
        self, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.kernel_size = _pair(kernel_size)
        self.stride = self.kernel_size if stride is None else _pair(stride)
        self.padding = _pair(padding)
        self.ceil_mode = ceil_mode
        if len(self.kernel_size) != 2 or len(self.stride) != 2:
            raise ValueError(f"kernel_size={kernel_size} and stride={stride} must be numbers or pairs")
        if any(step < size for step, size in zip(self.stride, self.kernel_size, strict=True)):
            raise ValueError(f"stride={stride} makes the windows of {type(self).__name__} overlap")

    def _window_sums(self, input: Tensor) -> Tensor:
        return F.avg_pool2d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, divisor_override=1
        )

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class AvgPool2d(_DisjointWindows):
    """The sum of a window divided by the root of its area: by k, for a k×k window."""

    def forward(self, input: Tensor) -> Tensor:
        return self._window_sums(input) / math.sqrt(math.prod(self.kernel_size))


class L2Pool2d(_DisjointWindows):
    """The Euclidean norm of a window: the paper's P-norm pooling with P = 2."""

    def forward(self, input: Tensor) -> Tensor:
        squares = self._window_sums(input.square())
        # The root's slope at zero is infinite, so an empty window goes around it.
        empty = squares == 0
        return squares.masked_fill(empty, 1).sqrt().masked_fill(empty, 0)


class MaxPool2d(_DisjointWindows):
    """The largest value of a window."""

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
        if _pair(dilation) != (1, 1) or return_indices:
            raise ValueError("MaxPool2d takes neither a dilation nor return_indices")

    def forward(self, input: Tensor) -> Tensor:
        return F.max_pool2d(input, self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode)
