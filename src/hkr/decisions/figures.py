"""The figures by which a classifier is judged, each with its interval."""

from typing import Any

import numpy as np
import torch

from hkr.decisions.estimates import Estimate, ranking
from hkr.decisions.sets import holds_label
from hkr.runs.certifying import FlaggedCertificate

_MOST_CLASSES_IN_A_MATRIX = 100
_RARE = 0.4


def positive_class(labels: np.ndarray) -> int:
    """Of two classes, the one whose precision and recall matter: the second, unless the first is rare."""
    return int(np.mean(labels[labels >= 0] == 0) >= _RARE)


def figures(
    labels: np.ndarray,
    certificate: FlaggedCertificate,
    groups: np.ndarray | None = None,
    positive: int | None = None,
) -> dict[str, Any]:
    """Plain data for JSON: each figure that the samples define, and under "intervals" its 95 % interval.

    Args:
        labels: (N,) class indices, of which at least one is known. -1 leaves a sample out.
        certificate: Of the same samples. An unreadable one counts as wrong, and is in no ranking.
        groups: (N,) numbers. Samples with the same one are not taken to be independent.
        positive: Of two classes, the one that precision, recall and average precision are about. With
            more classes these and the AUC are means over the classes, each against the rest.

    Example:
        >>> found = figures(test.labels, run.certify_samples(test), test.groups)
        >>> found["auc"], found["intervals"]["auc"], found["confusion_matrix"]  # a row for each label
    """
    known, classes = labels >= 0, max(2, certificate.scores.shape[1])
    prediction, groups = certificate.prediction.numpy()[known], None if groups is None else groups[known]
    labels, everyone = labels[known], np.ones(known.sum(), bool)
    is_right, present = (prediction == labels).astype(float), np.unique(labels).tolist()
    found: dict[str, Any] = {}
    if classes == 2:
        found["positive_class"] = positive_class(labels) if positive is None else positive
    judged = [k for k in present if k == found.get("positive_class", k)]
    by_class = {
        "accuracy": [Estimate.of_mean(is_right, everyone)],
        "balanced_accuracy": [Estimate.of_mean(is_right, labels == k) for k in present],
        "majority_rate": [Estimate.of_mean(1.0 * (labels == np.bincount(labels).argmax()), everyone)],
        **_rankings(certificate, known, labels, judged),
        "precision": [
            Estimate.of_mean(is_right, prediction == k) for k in judged if classes > 2 or k in prediction
        ],
        "recall": [Estimate.of_mean(is_right, labels == k) for k in judged],
    }
    if certificate.prediction_set is not None:
        sets = certificate.prediction_set[torch.from_numpy(known)]
        by_class["set_coverage"] = [Estimate.of_mean(1.0 * holds_label(sets, labels), everyone)]
        by_class["abstention_rate"] = [Estimate.of_mean(1.0 * (sets.sum(1) != 1).numpy(), everyone)]
        found["mean_set_size"] = float(sets.sum() / len(labels))
    intervals = {name: Estimate.averaged(each).as_share(groups) for name, each in by_class.items() if each}
    if (ordinary := ~certificate.outliers[known] & (prediction >= 0)).any():
        radii = np.nan_to_num(certificate.radius.numpy()[known]) * is_right
        intervals["mean_radius"] = Estimate.of_mean(radii, ordinary).as_amount(groups)
    if certificate.probabilities is not None and (prediction >= 0).any():
        own = certificate.probabilities.numpy()[known][np.arange(len(labels)), labels][prediction >= 0]
        found["log_loss"] = float(-np.log(own.clip(min=np.finfo(float).eps)).mean())
    if classes <= _MOST_CLASSES_IN_A_MATRIX:
        cells = np.bincount((labels * classes + prediction)[prediction >= 0], minlength=classes**2)
        found["confusion_matrix"] = cells.reshape(classes, classes).tolist()
    values = {name: interval.value for name, interval in intervals.items()}
    return {**values, **found, "intervals": {name: [low, high] for name, (_, low, high) in intervals.items()}}


def _rankings(
    certificate: FlaggedCertificate, known: np.ndarray, labels: np.ndarray, judged: list[int]
) -> dict[str, list[Estimate]]:
    scores, is_read = certificate.scores.numpy(), certificate.prediction.numpy()[known] >= 0
    if scores.shape[1] <= 2:  # the lead itself, since probabilities near 1 would tie
        lead = scores[:, -1] - scores[:, :-1].sum(1)
        scores = np.stack([-lead, lead], 1)
    elif certificate.probabilities is not None:
        scores = certificate.probabilities.numpy()
    sides = [(k, is_read & (labels == k), is_read & (labels != k)) for k in judged]
    ranked = [ranking(scores[known, k], own, other) for k, own, other in sides if own.any() and other.any()]
    return {"auc": [auc for auc, _ in ranked], "average_precision": [precision for _, precision in ranked]}
