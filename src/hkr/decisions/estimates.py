"""Figures with 95 % intervals in closed form. Samples of one group may be as alike as they happen to be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_QUANTILE = 0.975


class Interval(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """`parts` (N,) are each sample's part in the error of `value`, which is worth at most `count` samples."""

    value: float
    parts: np.ndarray
    count: float

    @classmethod
    def of_mean(cls, values: np.ndarray, among: np.ndarray) -> "Estimate":
        """The mean of `values` (N,) where the mask `among` holds, or 0 if it holds nowhere."""
        count = max(1, int(among.sum()))
        value = float(values[among].sum() / count)
        return cls(value, np.where(among, values - value, 0) / count, count)

    @classmethod
    def averaged(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        size = len(estimates)
        return cls(
            math.fsum(each.value for each in estimates) / size,
            np.sum([each.parts for each in estimates], axis=0) / size,
            size**2 / sum(1 / each.count for each in estimates),
        )

    def as_share(self, groups: np.ndarray | None = None) -> Interval:
        """Wilson's interval, for as many independent samples as would give this variance."""
        variance, quantile, units = self._spread(groups)
        if units < 2:
            return Interval(self.value, 0.0, 1.0)
        value, count = self.value, self.count * units / len(self.parts)
        if variance > 1e-20 and 0 < value < 1:
            count = min(self.count, value * (1 - value) / variance)
        pull = quantile**2 / count
        centre, half = value + pull / 2, math.sqrt(pull * (value * (1 - value) + pull / 4))
        low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
        return Interval(value, min(max(low, 0.0), value), max(min(high, 1.0), value))

    def as_amount(self, groups: np.ndarray | None = None) -> Interval:
        """For a mean of amounts that are never negative."""
        variance, quantile, _ = self._spread(groups)
        half = quantile * math.sqrt(variance)
        return Interval(self.value, max(0.0, self.value - half), self.value + half)

    def _spread(self, groups: np.ndarray | None) -> tuple[float, float, int]:
        """The variance, the standard errors that the interval spans, and the number of independent units."""
        if groups is None:
            return float(self.parts @ self.parts), NormalDist().inv_cdf(_QUANTILE), len(self.parts)
        from scipy.special import stdtrit

        sums = np.bincount(np.unique(groups, return_inverse=True)[1], self.parts)
        freedom = max(1, len(sums) - 1)
        return float(sums @ sums) * len(sums) / freedom, float(stdtrit(freedom, _QUANTILE)), len(sums)


def share(mask: np.ndarray, groups: np.ndarray | None = None) -> Interval:
    """The share of a mask (N,) that holds. Samples with the same number in `groups` (N,) count as related.

    >>> share(np.arange(200) < 156)
    Interval(value=0.78, low=0.717..., high=0.831...)
    """
    return Estimate.of_mean(np.asarray(mask, float), np.ones(len(mask), bool)).as_share(groups)


def ranking(scores: np.ndarray, is_own: np.ndarray, is_other: np.ndarray) -> tuple[Estimate, Estimate]:
    """The AUC, with DeLong's error, and the average precision of `scores` (N,), for one class."""
    levels, level = np.unique(scores, return_inverse=True)
    own, other = (np.bincount(level, mask, len(levels)) for mask in (is_own, is_other))
    own_from_here, other_from_here = own[::-1].cumsum()[::-1], other[::-1].cumsum()[::-1]
    passed = Estimate.of_mean(1 - (other_from_here - other / 2)[level] / other.sum(), is_own)
    passing = Estimate.of_mean((own_from_here - own / 2)[level] / own.sum(), is_other)
    # A few samples that happen to rank well have little variance, so their number limits what they show.
    auc = Estimate(passed.value, passed.parts + passing.parts, 3 * min(passed.count, passing.count))

    from_here = np.maximum(own_from_here + other_from_here, 1)
    precision = own_from_here / from_here
    mean = Estimate.of_mean(precision[level], is_own)
    # A sample also moves the precision of each sample of the class that is not above it.
    gain, loss = ((own * weight / from_here).cumsum()[level] for weight in (1 - precision, precision))
    return auc, replace(mean, parts=mean.parts + (is_own * gain - is_other * loss) / mean.count)
