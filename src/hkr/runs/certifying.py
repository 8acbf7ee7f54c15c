"""Certificates of a user's samples, with their flags, and the columns in which they are written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from hkr.certificates import Certificate, Certifier
from hkr.data import Samples
from hkr.tolerances.judge import Decisions, Judge
from hkr.tolerances.tolerance import Tolerance
from hkr.tolerances.writing import Written

_SAMPLES_AT_ONCE = 1024


@dataclass(frozen=True)
class FlaggedCertificate(Certificate):
    """`flags` (N,) is text, "" for an ordinary sample, and `outliers` (N,) marks those far out of range.

    An unreadable sample has the prediction -1, and NaN for its score and radius. `decisions` are those
    within `tolerance`. Without one, both are None, as are `verdict` and `counterexamples`.
    """

    flags: np.ndarray
    outliers: np.ndarray
    tolerance: Tolerance | None = None
    decisions: Decisions | None = None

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
        )


def certify_samples(certifier: Certifier, samples: Samples, judge: Judge | None = None) -> FlaggedCertificate:
    plain = Certificate.join([certifier(batch) for batch in samples.batches(_SAMPLES_AT_ONCE)])
    unreadable = torch.from_numpy(samples.unreadable)
    plain.prediction[unreadable] = -1
    plain.score[unreadable] = plain.radius[unreadable] = math.nan
    return FlaggedCertificate(
        **vars(plain),
        flags=samples.flags,
        outliers=samples.outliers,
        tolerance=judge.tolerance if judge else None,
        decisions=judge(samples) if judge else None,
    )


def certificate_columns(
    samples: Samples, certificate: Certificate, classes: Sequence[str]
) -> dict[str, list[Any]]:
    """id, label (if known), prediction, score, radius, flags and verdict (if any). None is an empty cell."""
    names = np.array([*classes, None], object)
    columns: dict[str, list[Any]] = {"id": list(samples.ids)}
    if samples.labels is not None:
        columns["label"] = (
            names[samples.labels] if samples.label_names is None else samples.label_names
        ).tolist()
    columns["prediction"] = names[certificate.prediction.numpy()].tolist()
    for name, values in (("score", certificate.score), ("radius", certificate.radius)):
        columns[name] = np.ma.masked_array(values.numpy(), samples.unreadable).tolist()
    columns["flags"] = samples.flags.tolist()
    if isinstance(certificate, FlaggedCertificate) and certificate.verdict is not None:
        columns["verdict"] = certificate.verdict.tolist()
    return columns
