"""Operators for which onnxruntime has no float64 kernel, rewritten as pads, slices and matrix products.

Each rewrite adds the same terms as the original, so the certificate's bound on rounding still holds.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Sizes = Sequence[int]


def _taps(
    x: Tensor, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool, fill: float
) -> list[Tensor]:
    """For each position in the kernel, the values that it meets in all the windows."""
    rank = x.ndim - 2
    axes = zip(
        x.shape[2:], *(list(v) * (rank // len(v)) for v in (kernel, stride, padding, dilation)), strict=True
    )
    pads: list[int] = []
    slices = []
    for size, k, s, p, d in axes:
        span = d * (k - 1) + 1
        count = (size + 2 * p - span + (s - 1) * ceil_mode) // s + 1
        if ceil_mode and (count - 1) * s >= size + p:
            count -= 1  # torch drops a window that starts in the padding
        pads = [p, max(0, (count - 1) * s + span - size - p), *pads]
        slices.append([slice(i * d, i * d + (count - 1) * s + 1, s) for i in range(k)])
    padded = F.pad(x, pads, value=fill) if any(pads) else x
    whole = [slice(None)]
    return [padded[position] for position in itertools.product(whole, whole, *slices)]


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    taps = _taps(x, weight.shape[2:], stride, padding, dilation, ceil_mode=False, fill=0)
    size = taps[0].shape[2:]
    patches = torch.stack(taps, dim=2).reshape(x.shape[0], groups, weight[0].numel(), math.prod(size))
    output = weight.reshape(groups, len(weight) // groups, -1) @ patches
    output = output.reshape(x.shape[0], len(weight), *size)
    return output if bias is None else output + bias.reshape(-1, *[1] * len(size))


def _average_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    # The bound has refused the settings under which the divisor depends on the window.
    taps = _taps(x, kernel, stride or kernel, padding, (1,), ceil_mode, fill=0)
    return functools.reduce(torch.add, taps) / (divisor_override or len(taps))


def _max_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> Tensor:
    return functools.reduce(
        torch.maximum, _taps(x, kernel, stride or kernel, padding, dilation, ceil_mode, -math.inf)
    )


def _adaptive_average_pool(x: Tensor, size: Sizes) -> Tensor:
    (rows, columns), (batch, channels, height, width) = size, x.shape
    windows = x.reshape(batch, channels, rows, height // rows, columns, width // columns)
    return windows.sum(dim=(3, 5)) / (height * width // (rows * columns))


def _pixel_unshuffle(x: Tensor, k: int) -> Tensor:
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels, height // k, k, width // k, k).permute(0, 1, 3, 5, 2, 4)
    return blocks.reshape(batch, channels * k * k, height // k, width // k)


def _leaky_relu(x: Tensor, slope: Tensor | float = 0.01) -> Tensor:
    return torch.where(x < 0, x * slope, x)


def _prelu(x: Tensor, slopes: Tensor) -> Tensor:
    return _leaky_relu(x, slopes.reshape(-1, *[1] * (x.ndim - 2)))


def _sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + torch.exp(-x))


_aten = torch.ops.aten
LOWERINGS: dict[Any, Callable[..., Tensor]] = {
    _aten.convolution.default: _convolution,
    _aten.avg_pool2d.default: _average_pool,
    _aten.max_pool2d.default: _max_pool,
    _aten.adaptive_avg_pool2d.default: _adaptive_average_pool,
    _aten.pixel_unshuffle.default: _pixel_unshuffle,
    _aten.leaky_relu.default: _leaky_relu,
    _aten.prelu.default: _prelu,
    # onnxruntime has these two, but as approximations of float32 accuracy.
    _aten.sigmoid.default: _sigmoid,
    _aten.tanh.default: lambda x: 2 * _sigmoid(2 * x) - 1,
}
