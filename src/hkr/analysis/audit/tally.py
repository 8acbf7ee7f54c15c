"""The figures of a verdict, from certificates that arrive a chunk at a time. It keeps a few bytes a row."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hkr.certificates.boxes import BROKEN, PROVED, UNDECIDED
from hkr.data import Samples
from hkr.decisions.estimates import share
from hkr.runs.certifying import FlaggedCertificate

OUTCOMES = ("unreadable", "unlabelled", "foreign_label", "out_of_range", "wrong", BROKEN, UNDECIDED, "passed")
"""A row has the first of these that applies to it."""

_PASSED = OUTCOMES.index("passed")


def outcomes_of(samples: Samples, certificate: FlaggedCertificate) -> np.ndarray:
    """Indices (N,) into `OUTCOMES`. Without a tolerance nothing may change, so every row is stable."""
    labels = np.asarray(samples.labels)
    verdict = np.full(len(samples), PROVED) if certificate.verdict is None else certificate.verdict
    causes = [
        samples.unreadable,
        (labels < 0) & (samples.label_names == ""),
        labels < 0,
        samples.outliers,
        certificate.prediction.numpy() != labels,
        verdict == BROKEN,
        verdict != PROVED,
    ]
    return np.select(causes, range(len(causes)), _PASSED).astype(np.int8)


class Tally:
    """Give `add` every chunk, with the model's and the baseline's certificates, then ask for `summary`.

    >>> tally = Tally(run.classes)
    >>> tally.add(test, certify_samples(run.certifier, test, run.judge({"age": 2})))
    >>> tally.summary()["share"]
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes, self._tolerance = classes, ""
        self._outcomes: list[np.ndarray] = []
        self._baseline_passed: list[np.ndarray] = []
        self._by_class: dict[str, np.ndarray] = {}
        self._verdicts: Counter[str] = Counter()
        self._columns: Counter[str] = Counter()

    def add(
        self, samples: Samples, certificate: FlaggedCertificate, baseline: FlaggedCertificate | None = None
    ) -> np.ndarray:
        """Returns the mask of the samples that pass."""
        labels = np.asarray(samples.labels)
        self._outcomes.append(outcomes := outcomes_of(samples, certificate))
        masks = {
            "rows": labels >= 0,
            "right": certificate.prediction.numpy() == labels,
            "passed": outcomes == _PASSED,
            "constant": ~samples.unreadable & ~samples.outliers,
        }
        if baseline:
            self._baseline_passed.append(outcomes_of(samples, baseline) == _PASSED)
            masks["baseline"] = self._baseline_passed[-1]
        for name, mask in masks.items():
            counts = np.bincount(labels[mask & (labels >= 0)], minlength=len(self._classes))
            self._by_class[name] = self._by_class.get(name, 0) + counts
        if decisions := certificate.decisions:
            self._tolerance = str(certificate.tolerance)
            self._verdicts.update(decisions.verdict.tolist())
            self._columns.update({name: int(mask.sum()) for name, mask in decisions.changed.items()})
        return masks["passed"]

    def summary(self, groups: np.ndarray | None = None) -> dict[str, Any]:
        """Plain data, as in audit.json. Rows with the same number in `groups` may depend on each other."""
        outcomes, counts = np.concatenate(self._outcomes), self._by_class
        passed, rows = outcomes == _PASSED, len(outcomes)
        estimate, commonest = share(passed, groups=groups), int(counts["constant"].argmax())
        classes = [self._class(index) for index in range(len(self._classes))]
        return {
            **_part(passed.sum(), rows),
            "rows": rows,
            "interval": [estimate.low, estimate.high],
            "interval_by_group": groups is not None,
            "accuracy": int(counts["right"].sum()) / rows,
            "tolerance": self._tolerance or None,
            "baseline": self._baseline(passed) if self._baseline_passed else None,
            "constant": {"class": self._classes[commonest], **_part(counts["constant"][commonest], rows)},
            "worst_class": min((c for c in classes if c["rows"]), key=lambda c: c["share"], default=None),
            "outcomes": dict(
                zip(OUTCOMES, np.bincount(outcomes, minlength=len(OUTCOMES)).tolist(), strict=True)
            ),
            "verdicts": {name: self._verdicts[name] for name in (PROVED, BROKEN, UNDECIDED)}
            if self._tolerance
            else None,
            "breaking_columns": dict(self._columns.most_common()),
            "classes": classes,
        }

    def _class(self, index: int) -> dict[str, Any]:
        counts = {name: int(counts[index]) for name, counts in self._by_class.items()}
        rows = counts["rows"]
        return {
            "name": self._classes[index],
            "rows": rows,
            **_part(counts["passed"], rows),
            "accuracy": counts["right"] / rows if rows else None,
            "baseline_share": counts["baseline"] / rows if rows and "baseline" in counts else None,
        }

    def _baseline(self, passed: np.ndarray) -> dict[str, Any]:
        theirs = np.concatenate(self._baseline_passed)
        # McNemar's test at 5 %, on the rows that only one of the two passes.
        gap, differing = int(theirs.sum()) - int(passed.sum()), int((theirs != passed).sum())
        return {
            **_part(theirs.sum(), len(theirs)),
            "wins": gap > 0,
            "gap_could_be_chance": abs(gap) - 1 < 1.96 * math.sqrt(differing),
        }


def _part(passed: Any, rows: int) -> dict[str, Any]:
    return {"share": int(passed) / rows if rows else None, "passed": int(passed)}
