"""The rows that a selection learns from."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from hkr.fit.config import SLACK
from hkr.fit.reach import Reach

_FLATTENING = 4  # a column whose reach is a quarter of its spread counts 1/√2 as much


class Folds(NamedTuple):
    """Masks (folds, N) of the rows that each fold trains on and holds out. No row is held out twice."""

    trained: Tensor
    held: Tensor


@dataclass(frozen=True)
class Problem:
    """Labelled rows in the units of the radius.

    Attributes:
        x: (N, D) float32: standardised numbers and one-hot categories, in any order.
        y: (N,) class indices. Every class from 0 to the largest has a row.
        weights: (N,) positive: what each row counts for. By default, all alike.
        scale: (D,) positive: the networks see `x / scale`, so their margins are kept in that metric.
            By default one number, the typical spread of a column, and more for a column with a wide reach.
        reach: How far the rows may be off. Networks then train on the worst of that, and are chosen for it.
        slack: The held-out AUC that may be given up for larger radii.
    """

    x: Tensor
    y: Tensor
    weights: Tensor | None = None
    scale: Tensor | None = None
    reach: Reach | None = None
    slack: float = SLACK

    @cached_property
    def shares(self) -> Tensor:
        """The weights in float64, with a sum of 1."""
        weights = torch.ones(len(self.y)) if self.weights is None else self.weights
        return weights.double() / weights.double().sum()

    @cached_property
    def class_shares(self) -> Tensor:
        return torch.bincount(self.y, self.shares)

    @property
    def classes(self) -> int:
        return len(self.class_shares)

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 else self.classes

    @cached_property
    def is_numeric(self) -> Tensor:
        """(D,): which columns take more than two values."""
        low, high = self.x.aminmax(dim=0)
        return ((self.x > low) & (self.x < high)).any(0)

    @cached_property
    def column_scale(self) -> Tensor:
        if self.scale is not None:
            return self.scale.float()
        spread = self.x.std(0)[self.is_numeric].square().mean().sqrt() if self.is_numeric.any() else 1.0
        scale = self.x.new_ones(self.x.shape[1]) * spread
        if self.reach is None:
            return scale
        lower, upper = self.reach.ends(self.x[:: 1 + len(self.x) // 2048])
        return scale.hypot(_FLATTENING * (upper - lower).mean(0) / 2)
