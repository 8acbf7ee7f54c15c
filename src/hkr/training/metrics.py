"""Callbacks that measure the frozen model: on the validation split in training, then on the test split."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from hkr import attacks, transport
from hkr.accuracy import round_radii
from hkr.analysis import refuse_violations
from hkr.config.training import TrainConfig
from hkr.data import Dataset
from hkr.fit.certified import CertifiedSamples, capped_by_class
from hkr.losses import kr_estimate

Tables = dict[str, dict[str, Any]]

_W1_SAMPLES_A_CLASS = 3000
_W1_VALUES_A_CLASS = 1 << 25
_ATTACKED_AT_ONCE = 250
_VALUES_AT_ONCE = 1 << 20
# MNIST's and CIFAR-10's, which also come as a user's own files.
_PUBLIC_SHAPES = (1, 28, 28), (3, 32, 32)
_PUBLISHED_RADII = {
    "l2": (36 / 255, 0.25, 0.5, 1.0, 1.58, 2.0, 4.0, 8.0),
    "wasserstein": (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3),
}


class Metric(pl.Callback):
    """`EpochEnd` calls `on_validation_certified` on every such callback of the trainer."""

    def on_validation_certified(self, certified: CertifiedSamples) -> dict[str, float]:
        """Values for this epoch's row of history.csv."""
        return {}

    def on_test_certified(self, certified: CertifiedSamples, tables: Tables) -> dict[str, Any]:
        """Entries for metrics.json. Columns put in `tables[NAME]` are written to NAME.csv."""
        raise NotImplementedError


class CertifiedAccuracy(Metric):
    """The share of samples that are classified correctly and proved so up to a radius.

    Beside `radii` it takes those that papers use for a public image set, and else round ones from the data.
    """

    def __init__(self, radii: list[float], is_public: bool) -> None:
        self.radii, self.is_public = radii, is_public

    def on_test_certified(self, certified: CertifiedSamples, tables: Tables) -> dict[str, Any]:
        usual: Sequence[float] = _PUBLISHED_RADII[certified.certifier.norm]
        proved = certified.radii[certified.ordinary & (certified.radii > 0) & np.isfinite(certified.radii)]
        if not self.is_public and len(proved):
            usual = round_radii(float(np.median(proved)))
        radii = sorted({*usual, *self.radii})
        return {
            "certified_accuracy": {str(radius): float(certified.holds_at(radius).mean()) for radius in radii}
        }


class WassersteinEstimate(Metric):
    """The network's estimate of W1 between two classes, beside the exact W1 of the same samples.

    The estimate, `kr`, is the gap between the mean scores over the Lipschitz bound, so it never exceeds W1.
    """

    def __init__(self, exact: bool) -> None:
        self.exact = exact
        self._validation_w1: float | None = None

    def on_validation_certified(self, certified: CertifiedSamples) -> dict[str, float]:
        if not len(rows := self._rows(certified)):
            return {}
        values = self._estimate(certified, rows)
        if self.exact:
            self._validation_w1 = values["wasserstein"] = self._validation_w1 or self._w1(certified, rows)
        return {f"val_{name}": value for name, value in values.items()}

    def on_test_certified(self, certified: CertifiedSamples, tables: Tables) -> dict[str, Any]:
        if not len(rows := self._rows(certified)):
            return {}
        exact = {"wasserstein": self._w1(certified, rows)} if self.exact else {}
        return {**self._estimate(certified, rows), **exact, "wasserstein_samples": len(rows)}

    @staticmethod
    def _rows(certified: CertifiedSamples) -> np.ndarray:
        """No row, unless both classes have an ordinary sample."""
        ordinary = certified.ordinary.nonzero()[0]
        if len(np.unique(labels := certified.labels[ordinary])) < 2:
            return ordinary[:0]
        values = math.prod(certified.certifier.input_shape)
        return ordinary[capped_by_class(labels, min(_W1_SAMPLES_A_CLASS, _W1_VALUES_A_CLASS // values))]

    @staticmethod
    def _estimate(certified: CertifiedSamples, rows: np.ndarray) -> dict[str, float]:
        gap = kr_estimate(certified.certificate.score[rows], torch.from_numpy(certified.labels[rows]))
        return {"kr": gap / certified.certifier.bound if gap else 0.0}

    @staticmethod
    def _w1(certified: CertifiedSamples, rows: np.ndarray) -> float:
        first, second = (certified.samples.inputs(rows[certified.labels[rows] == label]) for label in (0, 1))
        return transport.sample_distance(first, second)


class RobustnessAgainstOutput(Metric):
    """DeepFool's distance, without clipping, beside each sample's score and radius (Fig. 3)."""

    def __init__(self, samples: int, during_training: bool) -> None:
        self.samples, self.during_training = samples, during_training

    def on_validation_certified(self, certified: CertifiedSamples) -> dict[str, float]:
        results = self.on_test_certified(certified, {}) if self.during_training else {}
        distance = results and results["deepfool"]["mean_distance"]
        return {"val_deepfool_distance": distance} if distance else {}

    def on_test_certified(self, certified: CertifiedSamples, tables: Tables) -> dict[str, Any]:
        if certified.certifier.norm != "l2":
            return {}  # DeepFool's L2 distance says nothing about a radius in pixels.
        rows = np.sort(np.random.default_rng(0).permutation(len(certified.samples))[: self.samples])
        chosen, radius = certified.samples.subset(rows), certified.certificate.radius[rows]
        outcomes, distances = [], []
        at_once = max(
            1, min(_ATTACKED_AT_ONCE, _VALUES_AT_ONCE // math.prod(certified.certifier.input_shape))
        )
        for part in (slice(start, start + at_once) for start in range(0, len(rows), at_once)):
            x, y = chosen.inputs(part), torch.from_numpy(certified.labels[rows[part]])
            result = attacks.run_attack(certified.model, x, y, attacks.Attack(name="deepfool", clip=False))
            refuse_violations(chosen.ids[part], radius[part], "l2", x, result)
            outcomes += result.outcome
            distances.append(result.distance)
        distance = torch.cat(distances)
        fooled = ~distance.isnan()
        tables["attacks"] = {
            "id": chosen.ids,
            "score": certified.certificate.score[rows],
            "radius": radius,
            "distance": [
                found if hit else None for found, hit in zip(distance.tolist(), fooled, strict=True)
            ],
            "outcome": outcomes,
            "flags": chosen.flags,
        }
        fooled &= torch.from_numpy(certified.ordinary[rows])
        ratios = (distance / radius)[fooled & (radius > 0)]
        return {
            "deepfool": {
                "samples": len(rows),
                **{outcome: outcomes.count(outcome) for outcome in ("fooled", "misclassified")},
                "failed": outcomes.count("no answer"),
                "mean_distance": float(distance[fooled].mean()) if fooled.any() else None,
                "median_ratio": float(ratios.median()) if len(ratios) else None,
            }
        }


def make_metrics(config: TrainConfig, dataset: Dataset) -> list[Metric]:
    settings = config.evaluation
    is_public = (
        dataset.preprocessing.shape in _PUBLIC_SHAPES or config.data.get("source") == "celeba_mustache"
    )
    metrics: list[Metric] = [CertifiedAccuracy(settings.radii, is_public)]
    if len(dataset.classes) == 2:
        metrics.append(WassersteinEstimate(settings.wasserstein))
    if settings.attack_samples:
        metrics.append(RobustnessAgainstOutput(settings.attack_samples, settings.attack_validation))
    return metrics
