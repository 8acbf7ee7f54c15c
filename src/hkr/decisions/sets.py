"""Conformal prediction sets that keep their coverage under any change within a tolerance or a radius.

A class's doubt is the log of the odds against it. A limit on it is calibrated on unchanged samples, and a
sample's set has every class whose doubt may be within that limit at some input that the sample could be a
change of. The unchanged sample is such an input, so its own set is part of that one.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import zip_longest

import numpy as np
import pydantic
import torch
from torch import Tensor

from hkr.certificates import Certifier
from hkr.certificates.boxes import Verifier
from hkr.data import Samples
from hkr.decisions.calibration import Calibration, class_scores
from hkr.schema import Record
from hkr.tolerances.boxes import box_of
from hkr.tolerances.tolerance import Tolerance

MOST_FOR_SETS = 5000  # samples, or groups, of which a few samples each are enough
# The odds against a class are a sum over its rivals. Leaving out the weakest can only enlarge a set.
_RIVALS_IN_A_BALL, _RIVALS_IN_A_BOX = 16, 4
_SLACK = 1e-9  # outweighs the rounding of logits, also after another threshold has been folded in
_LARGEST_DOUBT = 1e300
_VALUES_AT_ONCE = 1 << 18


class Conformity(Record):
    """The `doubts` of the true class, on samples that served nothing else.

    Where those have groups, `sizes` has for each doubt the number of doubts of its group.
    """

    doubts: tuple[float, ...]
    sizes: tuple[pydantic.PositiveInt, ...] = ()
    is_by_time: bool = False

    @classmethod
    def of(cls, certifier: Certifier, calibration: Calibration, samples: Samples) -> "Conformity":
        if not len(samples):
            return cls(doubts=())
        sizes = np.empty(0, int)
        if samples.groups is not None:
            groups = np.unique(samples.groups, return_inverse=True)[1]
            rows = _few_of_each(groups, math.ceil(MOST_FOR_SETS / (groups.max() + 1)))
            samples, sizes = samples.subset(rows), np.bincount(groups[rows])[groups[rows]]
        batches = samples.batches(_batch_size(certifier))
        scores, error = map(torch.cat, zip(*(_scores(certifier, x) for x in batches), strict=True))
        logits, labels = calibration.logits(scores), torch.from_numpy(np.asarray(samples.labels))[:, None]
        doubts = (logits - logits.gather(1, labels)).scatter(1, labels, -math.inf).logsumexp(1)
        doubts += 4 * calibration.scale * error + _SLACK * (1 + logits.abs().amax(1))
        doubts = doubts.nan_to_num(_LARGEST_DOUBT, _LARGEST_DOUBT)
        return cls(
            doubts=tuple(doubts.tolist()), sizes=tuple(sizes.tolist()), is_by_time=samples.times is not None
        )

    @property
    def count(self) -> int:
        """Of groups, or of samples where there are none."""
        return round(sum(1 / size for size in self.sizes)) or len(self.doubts)

    def limit(self, coverage: float) -> float:
        """The doubt at rank ⌈(count + 1)·coverage⌉, or infinity. A group's samples share one rank."""
        missing = (self.count + 1) * _exactly(coverage)
        for doubt, size in sorted(zip_longest(self.doubts, self.sizes, fillvalue=1)):
            if (missing := missing - Fraction(1, int(size))) <= 0:
                return doubt
        return math.inf


@dataclass(frozen=True)
class PredictionSets:
    """Gives samples their sets: a mask (N, classes), which is empty for an unreadable sample.

    >>> run = hkr.load("outputs/wine", coverage=0.9, coverage_radius=0.1)
    >>> is_sure = run.sets(run.dataset().test, run.tolerance()).sum(1) == 1
    """

    certifier: Certifier
    calibration: Calibration
    conformity: Conformity
    coverage: float
    radius: float = 0.0

    def __call__(self, samples: Samples, tolerance: Tolerance | None = None) -> Tensor:
        step = _batch_size(self.certifier)
        parts = (samples.subset(slice(start, start + step)) for start in range(0, len(samples), step))
        doubts = torch.cat([self._least_doubts(part, tolerance) for part in parts])
        return ~(doubts > self._limit) & torch.from_numpy(~samples.unreadable)[:, None]  # NaN proves nothing

    def describe(self, tolerance: Tolerance | None = None) -> str:
        """The claim, as a sentence or two."""
        count, share = self.conformity.count, f"{100 * self.coverage:g} %"
        units = "groups" if self.conformity.sizes else "samples"
        if math.isinf(self._limit):
            needed = math.ceil(1 / (1 - _exactly(self.coverage))) - 1
            return (
                f"Every prediction set holds every class: a coverage of {share} needs {needed:,} calibration "
                f"{units}, and there are {count:,}. Lower it, or train with a larger data.val_fraction."
            )
        if self.conformity.is_by_time:
            return (
                f"Prediction sets aim at {share}, but no coverage is claimed: the data is split by time, and "
                f"later samples need not be like the {count:,} calibration {units}."
            )
        changes = ["the tolerance"] * bool(tolerance) + [f"a radius of {self.radius:g}"] * bool(self.radius)
        under = f", under any change within {' or '.join(changes)}" if changes else ""
        return (
            f"Prediction sets hold the true class at least {share} of the time{under}, on average over new "
            f"{units} like the {count:,} that calibrated them."
        ) + " A sample and its copies are a group too." * (units == "groups")

    def _least_doubts(self, samples: Samples, tolerance: Tolerance | None) -> Tensor:
        scores, error = _scores(self.certifier, samples.inputs())
        ranked = self.calibration.logits(scores).argsort(1, descending=True)
        rivals, scores = ranked[:, :_RIVALS_IN_A_BALL], class_scores(scores)
        slopes = self.certifier.gap_bounds.expand(scores.shape[1], scores.shape[1])[rivals]
        leads = scores.gather(1, rivals)[..., None] - scores[:, None] - 4 * error[:, None, None]
        doubts = self._doubts(rivals, leads - self.radius * slopes)
        if tolerance is None:
            return doubts
        box, rivals = box_of(samples, tolerance, inverse=True), ranked[:, :_RIVALS_IN_A_BOX]
        leads = torch.full_like(leads[:, :_RIVALS_IN_A_BOX], -math.inf)
        if (is_bounded := (box.upper - box.lower).flatten(1).isfinite().all(1)).any():
            ends = box.lower[is_bounded], box.upper[is_bounded]
            for place, rival in enumerate(rivals[is_bounded].T):
                leads[is_bounded, place] = self._verifier.margin_bounds(*ends, rival, groups=box.groups)
        return doubts.minimum(self._doubts(rivals, leads))

    def _doubts(self, rivals: Tensor, leads: Tensor) -> Tensor:
        """From lower bounds (N, R, classes) on each of `rivals` (N, R)'s score less each class's."""
        shifts = class_scores(self.calibration.shifts[None])[0]
        logits = self.calibration.scale * (leads + shifts[rivals][..., None] - shifts)
        doubts = logits.scatter(2, rivals[..., None], -math.inf).logsumexp(1)
        return doubts - _SLACK * doubts.abs()

    @cached_property
    def _limit(self) -> float:
        return self.conformity.limit(self.coverage)

    @cached_property
    def _verifier(self) -> Verifier:
        return Verifier(self.certifier)


def holds_label(sets: Tensor, labels: np.ndarray) -> np.ndarray:
    """(N,): whether each set has its sample's class. The label -1 is in none."""
    return np.asarray(sets.numpy()[np.arange(len(labels)), labels] & (labels >= 0))


def _few_of_each(groups: np.ndarray, limit: int) -> np.ndarray:
    """The rows of at most `limit` samples of each group, drawn at random."""
    order = np.lexsort((np.random.default_rng(0).random(len(groups)), groups))
    return order[np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) < limit]


def _scores(certifier: Certifier, inputs: Tensor) -> tuple[Tensor, Tensor]:
    with torch.no_grad():
        return certifier.scores_and_error(inputs.double())


def _batch_size(certifier: Certifier) -> int:
    return max(
        1, _VALUES_AT_ONCE // max(math.prod(certifier.input_shape), certifier.outputs * _RIVALS_IN_A_BALL)
    )


def _exactly(coverage: float) -> Fraction:
    """As the user wrote it: in binary, 100 · 0.07 is a little over 7."""
    return Fraction(repr(coverage))
