"""A frozen model's certificates on labelled samples, and the figures that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from hkr.accuracy import is_certified
from hkr.certificates import Certifier
from hkr.certificates.boxes import BROKEN, PROVED, UNDECIDED
from hkr.data import Samples
from hkr.decisions.calibration import Calibration
from hkr.decisions.sets import PredictionSets
from hkr.graph import Graph, freeze
from hkr.nn.head import evaluating
from hkr.runs.certifying import FlaggedCertificate, certificate_columns, certify_samples
from hkr.tolerances.judge import Judge
from hkr.tolerances.tolerance import Tolerance

_COMPARED_SAMPLES = 256
_COMPARED_VALUES = 1 << 20
_WHOLE_BUDGETS, _LEAST_BUDGET = 200, 64


@dataclass(frozen=True)
class CertifiedSamples:
    model: Graph
    certifier: Certifier
    samples: Samples
    certificate: FlaggedCertificate
    calibration: Calibration | None = None
    sets: PredictionSets | None = None

    @classmethod
    def of(
        cls,
        network: nn.Module,
        shape: Sequence[int],
        samples: Samples,
        calibration: Calibration | None = None,
        tolerance: Tolerance | None = None,
    ) -> "CertifiedSamples":
        """Freeze `network`, compare the copy with it on the first samples, and certify them all."""
        certifier = Certifier(model := frozen_copy(network, shape, samples), shape)
        judge = _judge(certifier, tolerance, len(samples)) if tolerance else None
        return cls(
            model, certifier, samples, certify_samples(certifier, samples, judge, calibration), calibration
        )

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(self.samples.labels)

    @property
    def correct(self) -> np.ndarray:
        return self.certificate.prediction.numpy() == self.labels

    @property
    def radii(self) -> np.ndarray:
        """An error counts 0."""
        return self.certificate.radius.numpy() * self.correct

    def holds_at(self, radius: float) -> np.ndarray:
        """Which samples are right, and proved so beyond `radius`. Their mean is the certified accuracy."""
        return is_certified(self.correct, self.certificate.radius.numpy(), radius)

    @property
    def ordinary(self) -> np.ndarray:
        """The samples whose radii are averaged. One far out of range has a huge radius that means nothing."""
        return ordinary(self.samples)

    def class_means(self, values: np.ndarray, among: np.ndarray | slice = slice(None)) -> dict[int, float]:
        """The mean of `values` in each class that has samples."""
        counts, sums = np.bincount(self.labels[among]), np.bincount(self.labels[among], values[among])
        return {int(index): float(sums[index] / counts[index]) for index in counts.nonzero()[0]}

    def balanced(self, values: np.ndarray, among: np.ndarray | slice = slice(None)) -> float:
        means = self.class_means(values, among)
        return math.fsum(means.values()) / len(means)

    def summary(self) -> dict[str, Any]:
        return {
            "accuracy": float(self.correct.mean()),
            "balanced_accuracy": self.balanced(self.correct),
            "mean_radius": float(self.radii[self.ordinary].mean()),
            "median_radius": float(np.median(self.radii[self.ordinary])),
            "balanced_radius": self.balanced(self.radii, self.ordinary),
            **self._verdict_figures(),
        }

    def _verdict_figures(self) -> dict[str, Any]:
        if (verdict := self.certificate.verdict) is None:
            return {}
        return {
            "tolerance": str(self.certificate.tolerance),
            "right_and_proved": float((self.correct & (verdict == PROVED)).mean()),
            "verdicts": {name: int((verdict == name).sum()) for name in (PROVED, BROKEN, UNDECIDED)},
        }

    def predictions(self, classes: Sequence[str]) -> dict[str, Any]:
        return certificate_columns(self.samples, self.certificate, classes)


def ordinary(samples: Samples) -> np.ndarray:
    """A mask of the samples that are not far out of range, or of all if every one is."""
    return samples.outliers if samples.outliers.all() else ~samples.outliers


def _judge(certifier: Certifier, tolerance: Tolerance, count: int) -> Judge:
    """An undecided image can take a second, so many images or signals share the budgets of a few."""
    judge = Judge(certifier, tolerance)
    if len(certifier.input_shape) == 1 or count <= _WHOLE_BUDGETS:
        return judge
    return Judge(
        certifier, tolerance, budget=max(_LEAST_BUDGET, judge.verifier.budget * _WHOLE_BUDGETS // count)
    )


def frozen_copy(network: nn.Module, shape: Sequence[int], samples: Samples) -> Graph:
    """On the CPU, and compared with `network` on the first samples."""
    compared = max(2, min(_COMPARED_SAMPLES, _COMPARED_VALUES // math.prod(shape)))
    with evaluating(network):
        return freeze(network, shape, samples=samples.inputs(slice(compared))).cpu()


def capped_by_class(labels: np.ndarray | None, limit: int | np.ndarray) -> np.ndarray:
    """The sorted rows of a fixed random subsample with at most `limit` samples of each class."""
    labels = np.asarray(labels)
    limits = np.broadcast_to(limit, labels.max() + 1).astype(int)
    order = np.random.default_rng(0).permutation(len(labels))
    return np.sort(
        np.concatenate([order[labels[order] == label][: limits[label]] for label in np.unique(labels)])
    )
