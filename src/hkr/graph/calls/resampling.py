"""Resizing, which takes weighted means along each axis of a signal or image in turn."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr.graph.calls.layers import linear
from hkr.graph.calls.table import handles
from hkr.graph.values import Selection
from hkr.ops import NotCertifiable, adaptive_pooling


@handles("interpolate")
def interpolate(input: Selection, size: Any = None, scale_factor: Any = None, **options: Any) -> Selection:
    resize = partial(F.interpolate, size=size, scale_factor=scale_factor, **options)
    is_nearest = options.get("mode", "nearest").startswith("nearest")
    return input.moved(resize) if is_nearest else _resampled(input, resize)


def _adaptive_average(kind: Any, input: Selection, output_size: Any) -> Selection:
    pool = kind(output_size)
    try:
        return input.through(pool)
    except NotCertifiable:
        if len(input.shape) != pool.axes + 2:
            raise
        return _resampled(input, pool)  # Its windows are uneven.


handles("adaptive_avg_pool1d")(partial(_adaptive_average, adaptive_pooling.AdaptiveAvgPool1d))
handles("adaptive_avg_pool2d")(partial(_adaptive_average, adaptive_pooling.AdaptiveAvgPool2d))


def _resampled(input: Selection, resize: Callable[[Tensor], Tensor]) -> Selection:
    """Means keep a constant, so resizing stripes across an axis gives the matrix along it."""
    sizes = input.shape[2:]
    for axis, size in enumerate(sizes, start=2):
        layout = [size if other == axis else 1 for other in range(1, len(input.shape))]
        stripes = torch.eye(size, dtype=torch.float64).view(size, *layout).expand(size, 1, *sizes)
        matrix = resize(stripes).movedim(axis, 1).flatten(2)[:, :, 0].T
        swap = partial(torch.transpose, dim0=axis, dim1=-1)
        input = linear(input.moved(swap), matrix).moved(swap)
    return input
