"""Piecewise linear curves of a table's columns."""

import torch
from torch import Tensor

from hkr.ops.base import Constants, Operation, Shape
from hkr.ops.norms import EPSILON, TINY


class Curves(Operation, stored_as="hkr.Curves"):
    """(N, C) to (N, M·C): M curves of each column, as sums of R ramps in all.

    Ramp r adds slopes[m, r]·(clamp(x[c], lows[r], highs[r]) − lows[r]) to output m·C + c, for c = columns[r].
    The ramps come in order and do not overlap within a column, so one of them moves at a time.
    """

    columns: Tensor
    lows: Tensor
    highs: Tensor
    slopes: Tensor
    grid: Tensor
    order: Tensor
    places: Tensor

    def __init__(self, columns: Tensor, lows: Tensor, highs: Tensor, slopes: Tensor) -> None:
        super().__init__()
        if not (slopes.ndim == 2 and columns.shape == lows.shape == highs.shape == slopes.shape[1:]):
            raise ValueError("Curves takes a column, a low, a high and a column of slopes for each ramp")
        follows = columns[1:] - columns[:-1]
        in_order = (follows == 1) | ((follows == 0) & (highs[:-1] <= lows[1:]))
        if columns[0] != 0 or not in_order.all() or not (lows <= highs).all():
            raise ValueError("Curves needs ramps for every column, in order and without overlap")
        for name, tensor in {"columns": columns, "lows": lows, "highs": highs, "slopes": slopes}.items():
            self.register_buffer(name, tensor.detach())
        # Lows, highs and slopes by column and ramp, filled up with flat ramps.
        place = torch.arange(len(columns), device=columns.device) - torch.searchsorted(columns, columns)
        rows = torch.cat([self.lows[None], self.highs[None], self.slopes])
        grid = rows.new_zeros(len(rows), int(columns[-1]) + 1, int(place.max()) + 1)
        grid[:, columns, place] = rows
        self.register_buffer("grid", grid, persistent=False)
        # One-hot columns have one ramp each, and are not worth filling up.
        is_curved = columns.bincount() > 1
        self._curved = int(is_curved.sum())
        self.register_buffer("order", (~is_curved).argsort(stable=True), persistent=False)
        self.register_buffer("places", self.order.argsort(), persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        grid, x = self.grid[:, self.order].to(input.dtype), input.T.index_select(0, self.order)
        parts = (grid[:, : self._curved], x[: self._curved]), (grid[:, self._curved :, :1], x[self._curved :])
        curves = torch.cat([_add_ramps(*part) for part in parts if part[0].shape[1]])
        return curves.index_select(0, self.places).permute(1, 2, 0).flatten(1)

    def check(self, *before: Shape) -> None:
        if before[0] != self.grid.shape[1:2]:
            raise ValueError(f"it takes {self.grid.shape[1]} columns, not samples of shape {before[0]}")

    def kinks(self) -> Tensor:
        ends = [torch.cat([self.lows[own], self.highs[own]]).unique() for own in self._ramps_by_column()]
        return torch.nn.utils.rnn.pad_sequence(ends, batch_first=True, padding_value=torch.inf)

    def restricted(self, moving: Tensor) -> tuple["Curves", Tensor]:
        kept, width = self._ramps_by_column()[moving].any(0), self.grid.shape[1]
        columns = torch.searchsorted(moving, self.columns[kept])
        outputs = (torch.arange(len(self.slopes))[:, None] * width + moving).flatten()
        return Curves(columns, self.lows[kept], self.highs[kept], self.slopes[:, kept]), outputs

    def _ramps_by_column(self) -> Tensor:
        return self.columns == torch.arange(self.grid.shape[1])[:, None]

    def constants(self, before: Shape, after: Shape) -> Constants:
        steepest = self.slopes.norm(dim=0).max().item() * (1 + (len(self.slopes) + 4) * EPSILON) + TINY
        # |clamp(x) − low| is at most |x| + |low|.
        ramps = self.grid.shape[2]
        rounding = (ramps + 4) * EPSILON
        offset = (self.grid[2:] * self.grid[0]).abs().sum(2).norm().item()
        return Constants(steepest, rounding * ramps * steepest, rounding * offset)


def _add_ramps(grid: Tensor, columns: Tensor) -> Tensor:
    """From columns (C, N) to their curves (C, N, M)."""
    ramps = columns[:, :, None].maximum(grid[0, :, None]).minimum(grid[1, :, None]) - grid[0, :, None]
    return ramps.bmm(grid[2:].permute(1, 2, 0))
