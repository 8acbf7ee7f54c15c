"""A trainable network for signals and textures, where a pattern counts wherever it lies."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

import hkr.nn
from hkr.errors import InputError
from hkr.models.building import unshuffle

# By the number of axes. Later levels repeat the last width.
_WIDTHS = {1: (32,), 2: (16, 32, 64)}
_KERNEL_SIZES = {1: 5, 2: 3}
_LAST_SIDE = {1: 12, 2: 4}


def pooled_network(input_shape: Sequence[int], outputs: int) -> nn.Sequential:
    """Orthogonal convolutions at ever coarser scales, the L2 norms of their channels, and a linear head.

    Args:
        input_shape: Of one sample: (channels, length) or (channels, height, width).
        outputs: The number of scores: 1 for two classes, else one for each.

    Example:
        >>> net = hkr.models.pooled_network((1, 64, 64), outputs=6)
    """
    if len(input_shape) - 1 not in _WIDTHS:
        raise InputError(f"pooled_network needs images or signals, not the shape {tuple(input_shape)}.")
    body = _Levels(tuple(input_shape))
    head = hkr.nn.Linear(body.out_features, outputs, bias=False, constraint="spectral")
    return nn.Sequential(body, hkr.nn.BatchCentering(body.out_features), head)


class _Levels(nn.Module):
    """Each level halves the sides.

    Half its channels are pooled and the others go on, so none counts twice.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        (channels, *sides), axes = shape, len(shape) - 1
        widths, size, conv = _WIDTHS[axes], _KERNEL_SIZES[axes], (hkr.nn.Conv1d, hkr.nn.Conv2d)[axes - 1]
        self.levels, self.pool, self.out_features = nn.ModuleList(), hkr.nn.GlobalL2Pool(), 0
        for level in range(max(1, int(math.log2(max(sides) / _LAST_SIDE[axes])))):
            width = widths[min(level, len(widths) - 1)]
            mixing = conv(channels * 2**axes, width, size, padding=size // 2, bias=False)
            layers = *unshuffle((channels, *sides)), mixing, hkr.nn.BatchCentering(width), hkr.nn.HalfAbs()
            self.levels.append(nn.Sequential(*layers))
            channels, sides = width // 2, [math.ceil(side / 2) for side in sides]
            self.out_features += width - channels
        self.out_features += channels

    def forward(self, x: Tensor) -> Tensor:
        norms = []
        for level in self.levels:
            # Taking every other channel gives each part some that HalfAbs folds and some that it passes.
            both = level(x)
            norms.append(self.pool(both[:, ::2]))
            x = both[:, 1::2]
        return torch.cat([*norms, self.pool(x)], dim=1)
