"""Functions of each value by itself, over a range of each value."""

from functools import cached_property

import torch
from torch import Tensor

from hkr.certificates.boxes.box import outward
from hkr.certificates.boxes.circuit import Step

_PIECES_OF_A_CURVE = 16
_POINTS_AT_ONCE = 1 << 16  # Curves makes a value for each point and ramp.


class Bend:
    """A step's M functions of each of C values, for N boxes, as changes from those at the centre.

    The polygons through `points` (K, N, C) and `heights` (K, N, M, C) are within `gap` (N, 1, C) of them.
    """

    def __init__(self, step: Step, centre: Tensor, low: Tensor, high: Tensor) -> None:
        assert step.kinks is not None
        self._lipschitz, (first, last) = step.constants.lipschitz, outward(centre + low, centre + high)
        points = torch.cat(
            [first[None], _inner_points(step.kinks, first, last).clamp(first, last), last[None]]
        )
        inputs = torch.cat([centre[None], points]).flatten(0, 1)
        batches = inputs.split(max(1, _POINTS_AT_ONCE // centre.shape[1]))
        heights = torch.cat([step.run(step.operation, batch) for batch in batches])
        heights = heights.view(len(points) + 1, len(centre), -1, centre.shape[1])
        self.points, self.heights = points - centre, heights[1:] - heights[0]
        self.gap = torch.zeros_like(centre)[:, None]
        if not step.kinks.numel():
            # Between two points w apart, a curve is within L·w/2 of its chord, and within curvature·w²/8.
            width = points.diff(dim=0).amax(0)[:, None]
            self.gap = width * (step.operation.curvature() * width / 8).clamp(max=self._lipschitz / 2)

    def extent(self) -> tuple[Tensor, Tensor]:
        """The least and the largest change of each output, as (N, M·C)."""
        return (self.heights.amin(0) - self.gap).flatten(1), (self.heights.amax(0) + self.gap).flatten(1)

    @cached_property
    def chord(self) -> Tensor:
        return self._slope(self.heights[-1] - self.heights[0], self.points[-1] - self.points[0])

    @property
    def off_chord(self) -> Tensor:
        return self.heights - self.chord * self.points[:, :, None]

    @cached_property
    def band(self) -> tuple[Tensor, Tensor]:
        """The offsets (N, M, C) of the lines along the chord between which each function lies."""
        rest = self.off_chord
        return rest.amin(0) - self.gap, rest.amax(0) + self.gap

    @cached_property
    def bulge(self) -> Tensor:
        return self.band[1] - self.band[0]

    @cached_property
    def lines(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The slope and offset (N, M, C) of a line under each function, and those of one over it.

        Each is parallel to the chord or to the middle piece, whichever is nearer in the middle.
        """
        middle = (self.points[0] + self.points[-1]) / 2
        piece = (self.points[1:-1] < middle).sum(0, keepdim=True)
        rise = self.heights.diff(dim=0).take_along_dim(piece[:, :, None], 0)[0]
        tangent = self._slope(rise, self.points.diff(dim=0).gather(0, piece)[0])
        slopes = torch.stack([self.chord, tangent])
        rest = self.heights[:, None] - slopes * self.points[:, None, :, None]
        lines = []
        for sign, offsets in (1, rest.amin(0) - self.gap), (-1, rest.amax(0) + self.gap):
            nearness = sign * (offsets + slopes * middle[:, None])
            is_better = nearness[1] > nearness[0]
            lines += [tangent.where(is_better, self.chord), offsets[1].where(is_better, offsets[0])]
        return lines[0], lines[1], lines[2], lines[3]

    def under_lines(self, weights: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Slopes (Q, C) and offsets (Q,) of planes under weights·output, for weights (Q, M, C) on `rows`."""
        under, low, over, high = (line if len(line) == 1 else line[rows] for line in self.lines)
        rising, falling = weights.clamp(min=0), weights.clamp(max=0)
        slopes = torch.addcmul(rising * under, falling, over)
        offsets = torch.addcmul(rising * low, falling, high).sum((1, 2))
        return slopes[:, 0] if slopes.shape[1] == 1 else slopes.sum(1), offsets

    def least(self, weights: Tensor, rows: Tensor, slopes: Tensor, pull: Tensor | None = None) -> Tensor:
        """The least of weights·output − slopes·t + pull·‖t‖²/2 over the ranges, for any `pull` (Q,) ≥ 0."""
        points = self.points[:, rows]
        values = (weights * self.heights[:, rows]).sum(2) - slopes * points
        if pull is not None:
            pull, start, width, rise = pull[:, None], points[:-1], points.diff(dim=0), values.diff(dim=0)
            with torch.no_grad():
                share = (-(rise + pull * start * width) / (pull * width * width)).nan_to_num(0).clamp(0, 1)
            values = values[:-1] + share * rise + pull / 2 * (start + share * width).square()
        return values.amin(0).sum(1) - (weights.abs() * self.gap[rows]).sum((1, 2))

    def _slope(self, rise: Tensor, run: Tensor) -> Tensor:
        # Any slope is sound, since the offset is fitted to it.
        return (rise / run[:, None]).nan_to_num(0).clamp(-self._lipschitz, self._lipschitz)


def _inner_points(kinks: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """(K, N, C) rising points, among which are all the kinks in each range."""
    if not kinks.numel():
        shares = torch.arange(1, _PIECES_OF_A_CURVE, dtype=torch.float64) / _PIECES_OF_A_CURVE
        return first + shares[:, None, None] * (last - first)
    if kinks.ndim == 1:
        return kinks[:, None, None].expand(-1, *first.shape)
    start, end = (torch.searchsorted(kinks, ends.T.contiguous()) for ends in (first, last))
    window = start[..., None] + torch.arange(int((end - start).max().clamp(min=0)))
    return kinks[:, None].take_along_dim(window.clamp(max=kinks.shape[1] - 1), 2).permute(2, 1, 0)
