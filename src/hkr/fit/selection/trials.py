"""How a candidate did on held-out rows, and the choice among candidates."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr.decisions.calibration import Calibration, calibrate, class_scores
from hkr.fit.selection.problem import Folds, Problem
from hkr.losses import signed_margins

Recipe = TypeVar("Recipe")
Model = Callable[[Tensor], Tensor]

# Accuracy is coarser than the AUC, so its slack is larger by this much.
_SLIGHT_ACCURACY = 0.013
# On few rows a standard error is more AUC than a user would give away.
_MOST_AUC_ERROR = 0.005
# Among equals, each point of accuracy given up must buy a tenth more radius.
_PRICE_OF_ACCURACY = 10
# A constant answer is perfectly stable, so within a tolerance the AUC counts too, by this much.
_WORTH_OF_AUC = 0.5
_CORNERS = 3


@dataclass(frozen=True)
class Estimate:
    """A figure, and each row's part in its error. Two figures' parts give the error of their difference."""

    value: float
    parts: Tensor

    def reaches(self, other: "Estimate", slight: float, most_error: float = math.inf) -> bool:
        error = min(float((self.parts - other.parts).norm()), most_error)
        return other.value - self.value <= max(slight, error)


@dataclass(frozen=True)
class Trial(Generic[Recipe]):
    """A recipe's calibrated `logits` for the held-out rows, and its figures. A wrong row has the radius 0.

    `stable` is the share of rows that stay right within the problem's reach, if it has one.
    """

    recipe: Recipe
    calibration: Calibration
    logits: Tensor
    auc: Estimate
    accuracy: Estimate
    log_loss: float
    radius: float
    stable: float | None = None


class HeldOut:
    """The held-out `rows` of all folds, one fold after the other, on which candidates are measured."""

    def __init__(self, problem: Problem, folds: Folds) -> None:
        by_fold = [held.nonzero()[:, 0] for held in folds.held]
        self.rows, self.inputs = torch.cat(by_fold), [problem.x[rows] for rows in by_fold]
        self.y, self.shares = problem.y[self.rows], F.normalize(problem.shares[self.rows], p=1, dim=0)
        self.reach, self.slack = problem.reach, problem.slack

    def trial(
        self,
        recipe: Recipe,
        scores: Sequence[Tensor],
        slope_rows: Sequence[Tensor],
        models: Iterable[Model] = (),
    ) -> Trial[Recipe]:
        """From each fold's scores (rows, outputs), and the rows (outputs, K) that bound their slopes.

        Within a reach, each fold's entry of `models` is attacked. Without them, the radii must cover it.
        """
        calibration = calibrate(torch.cat([*scores]), self.y, self.shares)
        shifted, margins = [each.double() + calibration.shifts for each in scores], []
        for each, y, rows in zip(shifted, self.y.split([*map(len, scores)]), slope_rows, strict=True):
            slope = rows.norm().clamp_min(1e-12) if len(rows) == 1 else 1
            margins.append(signed_margins(each, y, rows.double()) / slope)
        logits, radii = calibration.scale * torch.cat(shifted), torch.cat(margins).clamp_min(0)
        log_chances, is_right = class_scores(logits).log_softmax(1), (radii > 0).double()
        accuracy = float(self.shares @ is_right)
        return Trial(
            recipe,
            calibration,
            logits.float(),
            self._auc(log_chances),
            Estimate(accuracy, self.shares * (is_right - accuracy)),
            float(self.shares @ F.nll_loss(log_chances, self.y, reduction="none")),
            float(self.shares @ radii),
            self._stable(radii, calibration, models),
        )

    def _stable(self, radii: Tensor, calibration: Calibration, models: Iterable[Model]) -> float | None:
        if self.reach is None:
            return None
        folds = zip(models, self.inputs, self.y.split([*map(len, self.inputs)]), strict=False)
        shifts = calibration.shifts.float()
        worst = [self.reach.worst_scores(partial(_shifted, f, shifts), x, y, _CORNERS) for f, x, y in folds]
        if worst:
            return float(self.shares @ (class_scores(torch.cat(worst)).argmax(1) == self.y).double())
        return float(self.shares @ (radii > torch.cat([*map(self.reach.radius, self.inputs)])).double())

    def _auc(self, log_chances: Tensor) -> Estimate:
        """Each class against the rest, with DeLong's error. A class counts as the root of its size."""
        own = (torch.arange(log_chances.shape[1])[:, None] == self.y) * self.shares
        own, rest = (F.normalize(each, p=1, dim=1) for each in (own, self.shares - own))
        ordered, order = log_chances.T.contiguous().sort(dim=1)
        sides = [
            torch.searchsorted(ordered, log_chances.T.contiguous(), right=side) for side in (False, True)
        ]

        def below(weights: Tensor) -> Tensor:
            sums = F.pad(weights.gather(1, order).cumsum(1), (1, 0))
            return (sums.gather(1, sides[0]) + sums.gather(1, sides[1])) / 2

        passed, passing = below(rest), 1 - below(own)
        aucs = (own * passed).sum(1, keepdim=True)
        counts = F.normalize(torch.bincount(self.y, self.shares, len(own)).sqrt(), p=1, dim=0)
        return Estimate(float(counts @ aucs), counts @ (own * (passed - aucs) + rest * (passing - aucs)))

    def choose(self, trials: Sequence[Trial[Recipe]]) -> Trial[Recipe]:
        """The most robust of the trials within a standard error or the slack of the best AUC and accuracy.

        Within a reach, it is the trial that keeps the most rows right and still tells the classes apart.
        """
        if self.reach:
            return max(trials, key=lambda trial: (trial.stable or 0) + _WORTH_OF_AUC * trial.auc.value)
        best = most_accurate(trials)
        equals = [
            trial
            for trial in trials
            if trial.auc.reaches(best.auc, self.slack, _MOST_AUC_ERROR)
            and trial.accuracy.reaches(best.accuracy, self.slack + _SLIGHT_ACCURACY)
        ]
        return max(
            equals, key=lambda trial: trial.radius * math.exp(_PRICE_OF_ACCURACY * trial.accuracy.value)
        )


def _shifted(model: Model, shifts: Tensor, x: Tensor) -> Tensor:
    return model(x) + shifts


def most_accurate(trials: Sequence[Trial[Recipe]]) -> Trial[Recipe]:
    return max(trials, key=lambda trial: (round(trial.auc.value, 9), -trial.log_loss))
