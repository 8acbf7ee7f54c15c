"""Sliding windows as pads, slices and matrix products, which onnxruntime has in float64.

Each function adds the same terms as torch's kernel, so the same bound on rounding holds.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Sizes = Sequence[int]


def per_axis(setting: Any, axes: int) -> tuple[int, ...]:
    """One value for each axis. torch repeats a lone value, also one in a tuple."""
    values = tuple(setting) if isinstance(setting, tuple | list) else (setting,)
    if len(values) not in (1, axes):
        raise ValueError(f"{setting} must be one number, or {axes}")
    return values * (axes // len(values))


def taps(
    x: Tensor, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool, fill: float
) -> list[Tensor]:
    """For each position in the kernel, the values that it meets in all the windows."""
    pads: list[int] = []
    slices = []
    for size, k, s, p, d in zip(x.shape[2:], kernel, stride, padding, dilation, strict=True):
        span = d * (k - 1) + 1
        count = (size + 2 * p - span + (s - 1) * ceil_mode) // s + 1
        if ceil_mode and (count - 1) * s >= size + p:
            count -= 1  # torch drops a window that starts in the padding
        pads = [p, max(0, (count - 1) * s + span - size - p), *pads]
        slices.append([slice(i * d, i * d + (count - 1) * s + 1, s) for i in range(k)])
    padded = F.pad(x, pads, value=fill) if any(pads) else x
    whole = [slice(None)]
    return [padded[position] for position in itertools.product(whole, whole, *slices)]


def convolve(x: Tensor, weight: Tensor, stride: Sizes, dilation: Sizes, groups: int) -> Tensor:
    """A convolution without padding or bias."""
    shifted = taps(x, weight.shape[2:], stride, [0] * len(stride), dilation, ceil_mode=False, fill=0)
    size = shifted[0].shape[2:]
    patches = torch.stack(shifted, dim=2).reshape(x.shape[0], groups, weight[0].numel(), math.prod(size))
    output = weight.reshape(groups, len(weight) // groups, -1) @ patches
    return output.reshape(x.shape[0], len(weight), *size)


def convolve_transposed(
    x: Tensor, weight: Tensor, stride: Sizes, padding: Sizes, extra: Sizes, dilation: Sizes, groups: int
) -> Tensor:
    """Spread the input out with zeros, and convolve it with the turned kernel."""
    for axis, (k, s, p, more, d) in enumerate(
        zip(weight.shape[2:], stride, padding, extra, dilation, strict=True), start=2
    ):
        reach, length = d * (k - 1), (x.shape[axis] - 1) * s + 1
        spread = torch.stack([x, *[torch.zeros_like(x)] * (s - 1)], axis + 1).flatten(axis, axis + 1)
        padded = F.pad(spread, [0, 0] * (x.ndim - 1 - axis) + [reach, reach + more])
        x = padded.narrow(axis, p, length + 2 * (reach - p) + more)
    turned = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(list(range(2, x.ndim)))
    return convolve(x, turned, [1] * len(stride), dilation, groups)
