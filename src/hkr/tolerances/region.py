"""The values that a changed sample may really have."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hkr.data.samples import Samples
from hkr.tolerances.axes import Axes
from hkr.tolerances.tolerance import Tolerance


@dataclass(frozen=True)
class Region:
    """Each sample's `own` values, and the `low` and `high` that they may be changed to, as (N, inputs).

    That is within the tolerance and the training range, and a whole number where `whole`. A cell that is
    itself outside that range widens it, and one that is not whole need not become so. An empty one is NaN
    in all three, and stays empty.
    """

    axes: Axes
    own: np.ndarray
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, samples: Samples, tolerance: Tolerance) -> Self:
        axes = tolerance.axes
        own, doubt = axes.values(samples)
        whole = axes.whole & (own == np.rint(own)) & (doubt < 0.25)
        doubt = np.where(whole, 0, doubt)
        with np.errstate(over="ignore", invalid="ignore"):
            reach = np.maximum(tolerance.reach(np.maximum(np.abs(own) - doubt, 0)) - doubt, 0)
            low, high = own - reach, own + reach
            # Inward, where the sum was rounded away from the cell.
            low = np.where(own - low > reach, np.nextafter(low, own), low)
            high = np.where(high - own > reach, np.nextafter(high, own), high)
        low, high = np.maximum(low, np.minimum(axes.low, own)), np.minimum(high, np.maximum(axes.high, own))
        low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
        for group in tolerance.free:
            low[:, group], high[:, group] = 0, 1
        return cls(axes, own, low, high, whole)

    def __getitem__(self, rows: Any) -> Self:
        return replace(
            self, own=self.own[rows], low=self.low[rows], high=self.high[rows], whole=self.whole[rows]
        )

    def nearest(self, inputs: np.ndarray) -> np.ndarray:
        """The values of the region that come nearest to these network inputs (N, inputs)."""
        values = self.axes.mean + self.axes.scale * inputs
        values = np.where(self.whole, np.rint(values), values).clip(self.low, self.high) + 0.0
        return np.where(inputs == self.axes.inputs(self.own), self.own, values)

    def on_inputs(self) -> tuple[Tensor, Tensor, Tensor]:
        """`low`, `high` and the step of a whole number, or 0, as batches in the network's units."""
        limits = self.axes.inputs(self.low), self.axes.inputs(self.high), self.whole / self.axes.scale
        low, high, step = (torch.from_numpy(x).view(-1, *self.axes.preprocessing.shape) for x in limits)
        return low, high, step

    def rounded(self, values: np.ndarray, digits: int) -> np.ndarray:
        """As `Axes.rounded`, but inside the region. A change of under half a last digit is undone."""
        short, last_digit = self.axes.rounded(values, digits), self.axes.last_digit(digits)
        inward = (short < self.low).astype(float) - (short > self.high)
        short = self.axes.rounded(short + inward * last_digit, digits)
        is_allowed = (short >= self.low) & (short <= self.high) & ~(self.whole & (short != np.rint(short)))
        short, is_slight = np.where(is_allowed, short, values), np.abs(values - self.own) < last_digit / 2
        return np.where(self.changed(values) & ~is_slight, short, self.own)

    def changed(self, values: np.ndarray) -> np.ndarray:
        return (values != self.own) & ~np.isnan(self.own)
