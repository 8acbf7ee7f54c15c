"""From scores to probabilities: one scale and a shift for each class, fitted on held-out rows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Calibration(NamedTuple):
    """The logits are `scale · (scores + shifts)`, with a shift for each output."""

    scale: float
    shifts: Tensor

    def logits(self, scores: Tensor) -> Tensor:
        """(N, classes), from float64 scores (N, outputs)."""
        return class_scores((scores + self.shifts) * self.scale)

    def probabilities(self, scores: Tensor) -> Tensor:
        """(N, classes). Tensor code alone, for exporting."""
        return self.logits(scores).softmax(1)


def class_scores(scores: Tensor) -> Tensor:
    """Scores (N, outputs) with a column for each class: a single score is the second class's lead."""
    return torch.cat([torch.zeros_like(scores), scores], dim=1) if scores.shape[1] == 1 else scores


def calibrate(scores: Tensor, y: Tensor, shares: Tensor) -> Calibration:
    """The least log loss of scores (N, outputs) on labels (N,), whose weights `shares` have a sum of 1.

    As in Platt's method each class gets one doubtful row more, which keeps the scale finite where no
    held-out row is wrong.
    """
    from scipy.optimize import minimize  # slow to import, and only training needs it

    outputs, full = scores.shape[1], class_scores(scores.double())
    classes, means = full.shape[1], shares @ full
    spread = float((shares @ (full - means).var(1)).sqrt()) or 1.0
    values = ((full - means) / spread).numpy().T.copy()
    counts = np.bincount(y, minlength=classes)
    doubt, priors = 1 / (counts[y] + 2), np.bincount(y, shares, classes) + 1 / len(y)
    targets = np.where(np.arange(classes)[:, None] == y.numpy(), 1 - doubt, doubt / (classes - 1))
    weights = shares.numpy()

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = point[0] * values + point[1:, None]
        logits -= logits.max(0)
        odds = np.exp(logits)
        errors = (odds / odds.sum(0) - targets) * weights
        loss = ((np.log(odds.sum(0)) - (targets * logits).sum(0)) * weights).sum()
        return loss, np.r_[(errors * values).sum(), errors.sum(1)]

    # Scores that are of no use keep their direction, and give about the classes' frequencies.
    limits = [(1e-2, None), *[(None, None)] * classes]
    start, stop = np.r_[1.0, np.log(priors)], {"maxiter": 50, "ftol": 1e-7}
    point = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=limits, options=stop).x
    scale = float(point[0]) / spread
    shifts = torch.from_numpy(point[1:]) / scale - means
    return Calibration(scale, shifts.diff() if outputs == 1 else shifts - shifts.mean())
