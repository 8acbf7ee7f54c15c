"""Pooling that keeps how a channel's values are distributed."""

import math

import torch
from torch import Tensor

from hkr.ops.base import Constants, Operation, Shape
from hkr.ops.norms import EPSILON, matrix_norm_bound


class RampPool(Operation, stored_as="hkr.RampPool"):
    """(N, C, ...) to (N, R·C·S): a soft cumulative histogram of each channel, in S windows.

    out[r, c, s] = Σₜ windows[t, s]·(clamp(x[c, t], knots[c, r], knots[c, r + 1]) − knots[c, r]), where t runs
    over a channel's positions. The R ramps of a channel do not overlap, so the bound is that of `windows`.
    """

    knots: Tensor
    windows: Tensor

    def __init__(self, knots: Tensor, windows: Tensor) -> None:
        super().__init__()
        if not (knots.ndim == windows.ndim == 2 and knots.shape[1] > 1 and (knots.diff() >= 0).all()):
            raise ValueError("RampPool takes a row of rising knots for each channel, and a matrix of windows")
        self.register_buffer("knots", knots.detach())
        self.register_buffer("windows", windows.detach())

    def forward(self, input: Tensor) -> Tensor:
        values, windows = input.flatten(2), self.windows.to(input.dtype)
        knots = self.knots.to(input.dtype).T[:, :, None]
        ramps = (values.clamp(low, high) - low for low, high in zip(knots[:-1], knots[1:], strict=True))
        return torch.stack([ramp @ windows for ramp in ramps], dim=1).flatten(1)

    def check(self, *before: Shape) -> None:
        channels, positions = len(self.knots), len(self.windows)
        if len(before[0]) < 2 or (before[0][0], math.prod(before[0][1:])) != (channels, positions):
            raise ValueError(f"it takes {channels} channels of {positions} values, not the shape {before[0]}")

    def constants(self, before: Shape, after: Shape) -> Constants:
        # The ramps are within ‖x‖ of those at 0, and |windows| has at most the Frobenius norm.
        positions, lows = len(self.windows), self.knots[:, :-1]
        at_zero = (torch.zeros_like(lows).clamp(lows, self.knots[:, 1:]) - lows).norm().item()
        rounding = (positions + 4) * EPSILON * self.windows.norm().item()
        return Constants(matrix_norm_bound(self.windows), rounding, rounding * at_zero * math.sqrt(positions))
