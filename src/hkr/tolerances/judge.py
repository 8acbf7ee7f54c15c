"""From samples and a tolerance to verdicts, with counterexamples in the user's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hkr.certificates import Certifier
from hkr.certificates.boxes import BROKEN, PROVED, UNDECIDED, Allowed, Verifier
from hkr.data import ReadOptions, Samples, read
from hkr.tolerances.boxes import box_of
from hkr.tolerances.region import Region
from hkr.tolerances.simplifying import simplified
from hkr.tolerances.tolerance import Tolerance
from hkr.tolerances.writing import Written, joined, written

_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Decisions:
    """`verdict` (N,) holds "proved", "broken" and "undecided".

    `counterexamples` has a row for each broken sample, in order, and `Run.certify` takes it as it is.
    `rival` (N,) is the class that it gets, and -1 for the other samples. `changed` maps each column that may
    move to a mask (N,) of the samples whose counterexample changes it. For a table, `changes` has
    the new cells of each sample.
    """

    verdict: np.ndarray
    counterexamples: Written
    rival: np.ndarray
    changed: dict[str, np.ndarray]
    changes: list[dict[str, Any]] | None

    @classmethod
    def joined(cls, parts: Sequence["Decisions"]) -> "Decisions":
        return cls(
            np.concatenate([part.verdict for part in parts]),
            joined([part.counterexamples for part in parts]),
            np.concatenate([part.rival for part in parts]),
            {name: np.concatenate([part.changed[name] for part in parts]) for name in parts[0].changed},
            None if parts[0].changes is None else [row for part in parts for row in part.changes or ()],
        )


class Judge:
    """Decides whether each sample keeps its prediction within a tolerance. Make it once, for many calls.

    `budget` is as in `hkr.verify`, and `classes` name the labels in the counterexamples of a data split.

    >>> judge = run.judge({"age": 2, "region": "any"})
    >>> decisions = judge(run.dataset().test)
    """

    def __init__(
        self,
        certifier: Certifier,
        tolerance: Tolerance,
        classes: Sequence[str] = (),
        *,
        budget: int | None = None,
    ) -> None:
        self.tolerance, self.verifier = tolerance, Verifier(certifier, budget=budget)
        self._certifier, self._classes = certifier, classes

    def __call__(self, samples: Samples) -> Decisions:
        step = max(1, _VALUES_AT_ONCE // math.prod(self._certifier.input_shape))
        starts = range(0, max(1, len(samples)), step)
        return Decisions.joined([self._decide(samples.subset(slice(s, s + step))) for s in starts])

    def search(self, samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For one batch: `verdict`, each sample's values (N, inputs) or its counterexample's, and `rival`."""
        axes, shape = self.tolerance.axes, (-1, *self._certifier.input_shape)
        box, region = box_of(samples, self.tolerance), Region.of(samples, self.tolerance)
        prediction = self._certifier(samples.inputs()).prediction.numpy()
        values = region.own.copy()

        def flips(rows: np.ndarray, changed: np.ndarray) -> np.ndarray:
            return self._rivals(axes.inputs(changed), prediction[rows]) >= 0

        def confirm(rows: Tensor, points: Tensor) -> Tensor:
            values[rows.numpy()] = nearest = region[rows.numpy()].nearest(points.flatten(1).numpy())
            return torch.from_numpy(flips(rows.numpy(), nearest))

        allowed = Allowed(*region.on_inputs(), torch.from_numpy(-axes.mean / axes.scale).view(shape), confirm)
        found = self.verifier(box.lower, box.upper, classes=prediction, groups=box.groups, allowed=allowed)

        rows = np.flatnonzero((found.verdict == BROKEN) & ~samples.unreadable)
        values[rows] = simplified(values[rows], region[rows], lambda some, trial: flips(rows[some], trial))
        rival = np.full(len(samples), -1)
        if len(rows):
            rival[rows] = self._replayed(values[rows], region[rows], samples.subset(rows), prediction[rows])
        verdict = np.where((found.verdict == PROVED) & box.is_complete, PROVED, UNDECIDED)
        verdict[rival >= 0] = BROKEN
        return verdict, np.where(rival[:, None] >= 0, values, region.own), rival

    def _decide(self, samples: Samples) -> Decisions:
        verdict, values, rival = self.search(samples)
        axes, region, is_broken = self.tolerance.axes, Region.of(samples, self.tolerance), rival >= 0
        is_changed, moves = region.changed(values), self.tolerance.moves
        changed: dict[str, Any] = {
            name: is_changed[:, part].any(1) for name, part in axes.columns.items() if moves[part].any()
        }
        new = written(values[is_broken], region[is_broken], samples.subset(is_broken), self._classes)
        if not isinstance(new, dict):
            return Decisions(verdict, new, rival, changed, None)
        changes: list[dict[str, Any]] = [{} for _ in verdict]
        places = is_broken.cumsum() - 1
        for name, mask in changed.items():
            heading = samples.cells.headings[name] if samples.cells else name
            for row in np.flatnonzero(mask).tolist():
                changes[row][heading] = new[heading][places[row]]
        return Decisions(verdict, new, rival, changed, changes)

    def _replayed(
        self, values: np.ndarray, region: Region, samples: Samples, prediction: np.ndarray
    ) -> np.ndarray:
        """The rivals of the counterexamples, once they are written down and read like any new data."""
        preprocessing = region.axes.preprocessing
        options = ReadOptions(allow_out_of_range=True, skip_unreadable=True, pixel_range=preprocessing.bounds)
        chunks = read(written(values, region, samples, self._classes), preprocessing, self._classes, options)
        inputs = np.vstack([chunk.inputs().flatten(1).numpy() for chunk in chunks])
        is_as_meant = (inputs == region.axes.inputs(values)).all(1)  # not so for a code of a gap
        return np.where(is_as_meant, self._rivals(inputs, prediction), -1)

    def _rivals(self, inputs: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """The class of each input where that is another beyond doubt, and else -1."""
        result = self._certifier(torch.from_numpy(inputs).view(-1, *self._certifier.input_shape))
        found = result.prediction.numpy()
        return np.where((found != prediction) & (result.radius.numpy() > 0), found, -1)
