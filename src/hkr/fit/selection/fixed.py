"""Candidates for signals and images that need no training: fixed features under a ridge head."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hkr.data import Samples
from hkr.fit.selection.problem import Folds, Problem
from hkr.fit.selection.ridge import Ridge
from hkr.fit.selection.trials import HeldOut, Trial
from hkr.models import FilterBank

_PENALTIES = (10.0, 1.0, 0.1, 0.01, 0.001)
_STEEPNESSES = (0.0, 0.5, 1.0)
_NARROWEST_RAMP = 1e-3  # as a share of the median width
_VALUES_AT_ONCE = 1 << 14  # of the input, so that the filters' responses stay in the cache
_ROWS_AT_ONCE, _MOST_STREAMED_FEATURES = 1024, 8192


class Features:
    """A fixed map with a bound of 1, and its values on a problem's rows."""

    def __init__(self, name: str, body: nn.Module, problem: Problem) -> None:
        self.name, self.body, self.problem = name, body, problem
        self.values = self(problem.x)

    def __call__(self, x: Tensor) -> Tensor:
        return torch.cat([self.body(part) for part in x.split(math.ceil(_VALUES_AT_ONCE / x[0].numel()))])

    def ridge(self, steepness: float) -> Ridge:
        gains = torch.ones(self.values.shape[1])
        if isinstance(self.body, FilterBank) and (widths := self.body.ramp_widths()).any():
            gains = (widths + _NARROWEST_RAMP * widths[widths > 0].median()) ** -steepness * (widths > 0)
        return Ridge(self.problem, self.values, gains)


@dataclass(frozen=True)
class Fixed:
    """A ridge head on `features`.

    At the `steepness` 0 the penalty is on the slope that the radius divides by. At 1 it is on each ramp's
    height, so that a narrow ramp counts the responses over it: more accurate, and less robust.
    """

    features: Features
    steepness: float
    penalty: float

    def __str__(self) -> str:
        steepness = f", steepness {self.steepness:g}" if self.steepness else ""
        return f"{self.features.name}{steepness}, penalty {self.penalty:g}"

    @property
    def is_safest(self) -> bool:
        """Whether these are the settings to take blindly: the most accurate on most data."""
        return (self.steepness, self.penalty) == (1.0, 0.01)

    def fit(self, samples: Samples, weights: Tensor) -> nn.Sequential:
        """On all `samples`, among which are the problem's rows. Their `weights` have the mean 1."""
        ridge, (rows, width) = self.features.ridge(self.steepness), self.features.values.shape
        if len(samples) == rows or width > _MOST_STREAMED_FEATURES:
            (head,) = ridge.heads(torch.ones(rows, dtype=torch.bool), [self.penalty])
        else:
            values = map(self.features, samples.batches(_ROWS_AT_ONCE))
            labels = torch.as_tensor(samples.labels).split(_ROWS_AT_ONCE)
            head = ridge.streamed_head(
                zip(values, labels, weights.split(_ROWS_AT_ONCE), strict=True), self.penalty
            )
        return nn.Sequential(self.features.body, head)


def try_raw(problem: Problem, folds: Folds, held: HeldOut) -> list[Trial[Fixed]]:
    return list(_trials(Features("linear model", nn.Flatten(), problem), 0.0, folds, held))


def try_filter_banks(problem: Problem, folds: Folds, held: HeldOut, seed: int) -> list[Trial[Fixed]]:
    """Pooled globally and, for signals, also in four windows, which get fewer ramps."""
    layouts = {"pooled globally": (12, 1), "in four windows": (4, 4)}
    trials: list[Trial[Fixed]] = []
    for name, (ramps, windows) in layouts.items():
        if problem.x.ndim == 3 or windows == 1:
            features = Features(f"filter bank {name}", FilterBank(problem.x, ramps, windows, seed), problem)
            trials += (trial for each in _STEEPNESSES for trial in _trials(features, each, folds, held))
    return trials


def _trials(features: Features, steepness: float, folds: Folds, held: HeldOut) -> Iterator[Trial[Fixed]]:
    ridge, unseen = features.ridge(steepness), [features.values[rows] for rows in folds.held]
    by_fold = [ridge.heads(rows, _PENALTIES) for rows in folds.trained]
    for penalty, *heads in zip(_PENALTIES, *by_fold, strict=True):
        scores = [head(values) for head, values in zip(heads, unseen, strict=True)]
        yield held.trial(Fixed(features, steepness, penalty), scores, [head.weight for head in heads])
