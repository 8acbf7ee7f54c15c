"""Features of signals and textures that need no training: random filters at every scale, then histograms."""

import math
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from hkr import ops
from hkr.ops.norms import circular_conv_bound
from hkr.ops.unit_pooling import AvgPool1d, AvgPool2d

_FILTERS = {1: 384, 2: 160}  # of all scales together, by the number of axes
_TAPS = {1: 9, 2: 3}  # along an axis
# With more positions than these a scale is pooled for the next, and a filter skips some. Each saves time.
_POOLED_FROM, _STRIDED_FROM = 256, 1024
_EXAMPLES, _VALUES_FOR_KNOTS = 64, 2048


class FilterBank(nn.Module):
    """Signals (N, C, T) or images (N, C, H, W) to features (N, F), with a Lipschitz bound of 1.

    Each scale has twice the span of the last. Its random filters feed a `hkr.ops.RampPool` whose knots are
    quantiles of their responses, so a feature tells how much of a sample lies over some level of a filter.

    Args:
        x: Typical samples, which place the knots. No labels are needed.
        ramps: For each filter.
        windows: Cosines over a signal's length that weight the pooling. With 1 it is global, and hardly
            feels a shift. More also tell where a pattern lies.
        seed: Of a private generator.

    Example:
        >>> bank = hkr.models.FilterBank(x)
        >>> net = torch.nn.Sequential(bank, hkr.nn.Linear(bank.out_features, classes))
    """

    def __init__(self, x: Tensor, ramps: int = 12, windows: int = 1, seed: int = 0) -> None:
        super().__init__()
        generator, axes = torch.Generator().manual_seed(seed), x.ndim - 2
        if axes not in _TAPS or (axes == 2 and windows > 1):
            raise ValueError("FilterBank takes signals (N, C, T), or images (N, C, H, W) with one window")
        x = x[torch.randperm(len(x), generator=generator)[:_EXAMPLES]].float()
        scales = max(1, int(math.log2(max(x.shape[2:]) / (_TAPS[axes] - 1))) + 2 - axes)
        self.pools, self.filters, self.histograms = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        dilation = 1
        for scale in range(scales):
            pools = scale > 0 and x[0, 0].numel() >= _POOLED_FROM
            dilation *= 2 if scale and not pools else 1
            self.pools.append((AvgPool1d, AvgPool2d)[axes - 1](2, ceil_mode=True) if pools else nn.Identity())
            x = self.pools[-1](x)
            self.filters.append(_filters(x, _FILTERS[axes] // scales, dilation, scales**-0.5, generator))
            self.histograms.append(_histogram(self.filters[-1](x), ramps, windows, generator))
        self.out_features = len(self.ramp_widths())

    def forward(self, x: Tensor) -> Tensor:
        features = []
        for pool, filters, histogram in zip(self.pools, self.filters, self.histograms, strict=True):
            x = pool(x)
            features.append(histogram(filters(x)))
        return torch.cat(features, dim=1)

    def ramp_widths(self) -> Tensor:
        """(F,): what each feature gains when all responses of its filter cross its ramp."""
        widths = []
        for histogram in cast(Iterable[ops.RampPool], self.histograms):
            positions, windows = histogram.windows.shape
            widths.append(histogram.knots.diff().T.flatten().repeat_interleave(windows) * positions**0.5)
        return torch.cat(widths)


def _filters(x: Tensor, count: int, dilation: int, bound: float, generator: torch.Generator) -> nn.Module:
    (channels, *sides), axes = x.shape[1:], x.ndim - 2
    taps = _TAPS[axes]
    weight = torch.randn(count, channels, taps**axes, generator=generator)
    # Most filters ignore the local mean, which would drown the shape.
    weight[count // 8 :] -= weight[count // 8 :].mean(2, keepdim=True)
    # A filter reads a few channels more often than many, so that a lone useful channel is heard.
    heard = (channels + 1) ** torch.rand(count, 1, 1, generator=generator)
    weight *= torch.rand(count, channels, 1, generator=generator).argsort(1) + 1 <= heard
    weight = (weight / weight.norm(dim=(1, 2), keepdim=True)).view(count, channels, *[taps] * axes)
    stride = min(taps // 2 + 1, math.ceil((math.prod(sides) / _STRIDED_FROM) ** (1 / axes)))
    grid = [math.ceil(side / stride) + dilation * (taps - 1) // stride for side in sides]
    norm = circular_conv_bound(weight.double(), grid, [stride] * axes, [dilation] * axes, groups=1)
    layer = (nn.Conv1d, nn.Conv2d)[axes - 1](
        channels, count, taps, stride, dilation * (taps // 2), dilation, bias=False, device="meta"
    )
    layer.weight = nn.Parameter(weight * (bound / norm), requires_grad=False)
    return layer


def _histogram(responses: Tensor, ramps: int, windows: int, generator: torch.Generator) -> ops.RampPool:
    values, positions = responses.transpose(0, 1).flatten(1), responses[0, 0].numel()
    drawn = torch.randint(values.shape[1], (_VALUES_FOR_KNOTS,), generator=generator)
    # Each filter has quantiles of its own, so that like filters give unlike features.
    levels = (torch.arange(ramps + 1) + torch.rand(len(values), 1, generator=generator)) / (ramps + 1)
    knots = values[:, drawn].sort(1).values.gather(1, (levels * (len(drawn) - 1)).long())
    turns = (torch.arange(positions)[:, None] + 0.5) * torch.arange(min(windows, positions)) / positions
    return ops.RampPool(knots, nn.functional.normalize((math.pi * turns).cos(), dim=0))
