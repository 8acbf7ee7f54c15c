"""Attack a run's model and set each result beside its certificate: radius ≤ true distance ≤ found."""

import json
import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hkr.attacks.catalogue import Attack, Norm, measures_exactly, run_attack
from hkr.attacks.output import Gallery, growing_array
from hkr.attacks.verdict import AttackResult, l2
from hkr.certificates import Certificate
from hkr.data import Samples
from hkr.errors import InputError
from hkr.files import write_csv, write_text
from hkr.transport.images import WASSERSTEIN_UNITS

if TYPE_CHECKING:
    from hkr.runs import Run

COLUMNS = ("id", "label", "prediction", "outcome", "radius", "distance", "attacked_prediction")


class CertificateViolation(RuntimeError):
    """An example lies inside a certified radius, which only a bug in the certificate can cause."""


class Example(NamedTuple):
    source: Tensor
    changed: Tensor
    before: str  # the predictions, by name
    after: str
    distance: float


@dataclass(frozen=True)
class Evaluation:
    """`radius` and `distance` have one entry for each correctly classified sample, NaN where it has none."""

    summary: dict[str, Any]
    radius: np.ndarray
    distance: np.ndarray
    examples: list[Example]


def certified_radius(certificate: Certificate, norm: Norm, dimension: int) -> Tensor | None:
    """The radii in an attack's norm, or None where the certificate does not cover that norm."""
    if certificate.norm == norm:
        return certificate.radius
    if (certificate.norm, norm) == ("l2", "linf"):
        return certificate.radius / math.sqrt(dimension) * (1 - 2.0**-50)  # rounded down
    return None


def evaluate_attack(run: "Run", batches: Iterable[Samples], attack: Attack, folder: Path) -> Evaluation:
    """Write samples.csv, examples.npy and, last, summary.json into `folder`.

    It holds one batch at a time, and two numbers a sample. A sample without a known label is attacked
    with its prediction as the label. Raises `CertificateViolation` if a radius is disproved.
    """
    tally = _Tally(run, attack)
    with growing_array(folder / "examples.npy", run.preprocessing.shape) as append:

        def rows() -> Iterator[tuple[Any, ...]]:
            for batch in batches:
                examples, lines = tally.add(batch)
                append(examples)
                yield from lines
            if not tally.samples:
                raise InputError("There are no samples to attack.")

        write_csv(folder / "samples.csv", COLUMNS, rows())
    evaluation = tally.finish()
    write_text(folder / "summary.json", json.dumps(evaluation.summary, indent=2) + "\n")
    return evaluation


class _Tally:
    def __init__(self, run: "Run", attack: Attack) -> None:
        self.run, self.attack = run, attack
        self.samples = self.unlabelled = 0
        self.radius, self.distance = array("d"), array("d")
        self.covered = False
        self.gallery: Gallery[Example] = Gallery()

    def add(self, batch: Samples) -> tuple[Tensor, Iterable[tuple[Any, ...]]]:
        """Attack a batch, and return its examples and its rows of samples.csv."""
        run, x = self.run, batch.inputs()
        certificate = run.certifier(x)
        given = torch.full((len(x),), -1) if batch.labels is None else torch.from_numpy(batch.labels)
        labels = given.where(given >= 0, certificate.prediction)
        self.attack = self.attack.with_eps(run.model, x, run.preprocessing.bounds)
        result = run_attack(run.model, x, labels, self.attack, run.preprocessing.bounds)
        radius = certified_radius(certificate, self.attack.norm, x[0].numel())
        self._refuse_violations(batch, x, certificate, result)
        self.covered = radius is not None
        radius = torch.full_like(result.distance, torch.nan) if radius is None else radius

        right = labels == certificate.prediction
        self.samples += len(x)
        self.unlabelled += int((given < 0).sum())
        self.radius.extend(radius[right].tolist())
        self.distance.extend(result.distance[right].tolist())
        predictions = given, certificate.prediction, run.certifier(result.examples).prediction
        names, before, after = ([run.classes[i] if i >= 0 else "" for i in p.tolist()] for p in predictions)
        for i in result.fooled.nonzero().flatten().tolist():
            if self.gallery.wants(label := int(labels[i])):
                pair = x[i].clone(), result.examples[i].clone()
                self.gallery.add(label, Example(*pair, before[i], after[i], float(result.distance[i])))
        columns = batch.ids, names, before, result.outcome, cells(radius), cells(result.distance), after
        return result.examples, zip(*columns, strict=True)

    def _refuse_violations(
        self, batch: Samples, x: Tensor, certificate: Certificate, result: AttackResult
    ) -> None:
        # Any example has an L2 distance, whichever attack found it.
        if certificate.norm == "l2":
            refuse_violations(batch, certificate, l2(x, result.examples).where(result.fooled, torch.nan))
        elif certificate.norm == self.attack.norm:
            refuse_violations(batch, certificate, result.distance)

    def finish(self) -> Evaluation:
        radius, distance = np.array(self.radius), np.array(self.distance)
        fooled, attack, preprocessing = ~np.isnan(distance), self.attack, self.run.preprocessing
        bracketed = fooled & (radius > 0)
        curve = [
            {
                "eps": eps,
                "accuracy": float(np.sum(~(distance <= eps)) / self.samples),
                "certified_accuracy": float(np.sum(radius > eps) / self.samples) if self.covered else None,
            }
            for eps in attack.radii
        ]
        summary = {
            "run": str(self.run.path),
            "attack": attack.model_dump(),
            "norm": attack.norm,
            "units": WASSERSTEIN_UNITS if attack.norm == "wasserstein" else preprocessing.units,
            "certificate": self.run.certifier.norm,
            "certified": self.covered,
            "clipped": preprocessing.bounds is not None and (attack.clip or attack.norm == "wasserstein"),
            "exact_distances": measures_exactly(attack, preprocessing.shape),
            "samples": self.samples,
            "unlabelled": self.unlabelled,
            "fooled": int(fooled.sum()),
            "failed": int((~fooled).sum()),
            "misclassified": self.samples - len(distance),
            "accuracy": len(distance) / self.samples,
            "mean_distance": _statistic(np.mean, distance[fooled]),
            "median_distance": _statistic(np.median, distance[fooled]),
            "mean_radius": _statistic(np.mean, radius[fooled]),
            "median_ratio": _statistic(np.median, distance[bracketed] / radius[bracketed]),
            "curve": curve,
        }
        return Evaluation(summary, radius, distance, self.gallery.items())


def refuse_violations(batch: Samples, certificate: Certificate, distance: Tensor) -> None:
    """`distance` is to each sample's example, in the certificate's norm, and NaN where there is none."""
    for i in (distance < certificate.radius).nonzero().flatten().tolist():
        raise CertificateViolation(
            f"THE CERTIFICATE IS WRONG. Sample '{batch.ids[i]}' changes class at the {certificate.norm} "
            f"distance {float(distance[i])}, inside its radius {float(certificate.radius[i])}. "
            "Do not rely on this model's radii, and please report the bug."
        )


def cells(values: Tensor) -> list[float | None]:
    """Numbers for a CSV column, empty in place of NaN."""
    return [None if math.isnan(value) else value for value in values.tolist()]


def _statistic(function: Any, values: np.ndarray) -> float | None:
    return float(function(values)) if len(values) and not np.isnan(values).any() else None
