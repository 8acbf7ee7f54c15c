"""Certificates of a user's samples, with their flags, and the columns in which they are written."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hkr.certificates import Certificate, Certifier
from hkr.data import Samples
from hkr.decisions.calibration import Calibration
from hkr.decisions.sets import PredictionSets
from hkr.tolerances.judge import Decisions, Judge
from hkr.tolerances.tolerance import Tolerance
from hkr.tolerances.writing import Written

_SAMPLES_AT_ONCE = 1024
_MOST_CLASSES_WITH_A_COLUMN = 5


@dataclass(frozen=True)
class FlaggedCertificate(Certificate):
    """`flags` (N,) is text, "" for an ordinary sample, and `outliers` (N,) marks those far out of range.

    An unreadable sample has the prediction -1, and NaN for its score and radius. `decisions` are those
    within `tolerance`. Without one, both are None, as are `verdict` and `counterexamples`.

    `probabilities` (N, classes) are calibrated, and None for a run of format 1. With a coverage,
    `prediction_set` (N, classes) marks the classes in each sample's set.
    """

    flags: np.ndarray
    outliers: np.ndarray
    tolerance: Tolerance | None = None
    decisions: Decisions | None = None
    probabilities: Tensor | None = None
    prediction_set: Tensor | None = None

    @property
    def probability(self) -> Tensor | None:
        """(N,): that the prediction is right."""
        if self.probabilities is None:
            return None
        return self.probabilities.gather(1, self.prediction.clamp_min(0)[:, None])[:, 0]

    @property
    def verdict(self) -> np.ndarray | None:
        """(N,) of "proved", "broken" and "undecided"."""
        return self.decisions.verdict if self.decisions else None

    @property
    def counterexamples(self) -> Written | None:
        """One for each broken sample, in the user's units: a table's columns, or an array."""
        return self.decisions.counterexamples if self.decisions else None

    @classmethod
    def joined(cls, parts: Sequence["FlaggedCertificate"]) -> "FlaggedCertificate":
        flags, outliers = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("flags", "outliers")
        )
        decisions = [part.decisions for part in parts if part.decisions]
        return cls(
            **vars(Certificate.join(parts)),
            flags=flags,
            outliers=outliers,
            tolerance=parts[0].tolerance,
            decisions=Decisions.joined(decisions) if decisions else None,
            probabilities=_joined([part.probabilities for part in parts]),
            prediction_set=_joined([part.prediction_set for part in parts]),
        )


def _joined(parts: list[Any]) -> Tensor | None:
    return None if parts[0] is None else torch.cat(parts)


def certify_samples(
    certifier: Certifier,
    samples: Samples,
    judge: Judge | None = None,
    calibration: Calibration | None = None,
    sets: PredictionSets | None = None,
) -> FlaggedCertificate:
    plain = Certificate.join([certifier(batch) for batch in samples.batches(_SAMPLES_AT_ONCE)])
    unreadable = torch.from_numpy(samples.unreadable)
    plain.prediction[unreadable] = -1
    plain.score[unreadable] = plain.scores[unreadable] = plain.radius[unreadable] = math.nan
    tolerance = judge.tolerance if judge else None
    return FlaggedCertificate(
        **vars(plain),
        flags=samples.flags,
        outliers=samples.outliers,
        tolerance=tolerance,
        decisions=judge(samples) if judge else None,
        probabilities=calibration.probabilities(plain.scores) if calibration else None,
        prediction_set=sets(samples, tolerance) if sets else None,
    )


def certificate_columns(
    samples: Samples, certificate: FlaggedCertificate, classes: Sequence[str]
) -> dict[str, list[Any]]:
    """The columns of `hkr certify`, but for a table's leeways. None is an empty cell."""
    names = np.array([*classes, None], object)
    columns: dict[str, list[Any]] = {"id": list(samples.ids)}
    if samples.labels is not None:
        columns["label"] = (
            names[samples.labels] if samples.label_names is None else samples.label_names
        ).tolist()
    columns["prediction"] = names[certificate.prediction.numpy()].tolist()
    numbers = {"score": certificate.score, "radius": certificate.radius}
    for name, values in (numbers | _probability_columns(certificate, classes)).items():
        columns[name] = np.ma.masked_array(values.numpy(), samples.unreadable).tolist()
    columns["flags"] = samples.flags.tolist()
    if certificate.verdict is not None:
        columns["verdict"] = certificate.verdict.tolist()
    if certificate.decisions and (changes := certificate.decisions.changes) is not None:
        columns["counterexample"] = [json.dumps(new, ensure_ascii=False) if new else None for new in changes]
    if certificate.prediction_set is not None:
        columns["prediction_set"] = [
            None if is_unreadable else json.dumps(names[:-1][members].tolist(), ensure_ascii=False)
            for members, is_unreadable in zip(
                certificate.prediction_set.numpy(), samples.unreadable, strict=True
            )
        ]
    return columns


def _probability_columns(certificate: FlaggedCertificate, classes: Sequence[str]) -> dict[str, Any]:
    if certificate.probabilities is None:
        return {}
    shown = classes if len(classes) <= _MOST_CLASSES_WITH_A_COLUMN else ()
    by_class = {f"probability {name}": certificate.probabilities[:, k] for k, name in enumerate(shown)}
    return {"probability": certificate.probability, **by_class}
