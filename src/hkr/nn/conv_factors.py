"""The paper's factors Λ between a convolution's norm and that of its kernel as a matrix."""

import math
from collections.abc import Sequence

PerAxis = int | Sequence[int]


def strict_factor(kernel: PerAxis, stride: PerAxis = 1) -> float:
    """The root of the most windows that hold one pixel: k, or ⌈k/s⌉ with a stride. A true bound."""
    return math.sqrt(math.prod(math.ceil(k / s) for k, s in _by_axis(kernel, stride)))


def tight_factor(kernel: PerAxis, stride: PerAxis, size: PerAxis) -> float:
    """Eq. 35 and 36: the root of the mean number of windows that hold a pixel. Not a bound.

    Like the paper, it takes a padding of ⌊k/2⌋ zeros.
    """
    return math.sqrt(math.prod(_taps_inside(k, s, n) / n for k, s, n in _by_axis(kernel, stride, size)))


def _taps_inside(kernel: int, stride: int, size: int) -> int:
    starts = range(-(kernel // 2), size - kernel // 2, stride)
    return sum(min(start + kernel, size) - max(start, 0) for start in starts)


def _by_axis(*values: PerAxis) -> list[tuple[int, ...]]:
    axes = next((len(value) for value in values if not isinstance(value, int)), 2)
    return list(zip(*((value,) * axes if isinstance(value, int) else value for value in values), strict=True))
