"""The linear candidates: logistic regression along a path of penalties."""

import math
import warnings
from dataclasses import dataclass

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from hkr.fit.selection.merging import linear
from hkr.fit.selection.problem import Folds, Problem
from hkr.fit.selection.trials import HeldOut, Trial

_PENALTIES = (1000.0, 200.0, 50.0, 12.0, 3.0, 0.5, 0.05)
_MOST_WORK = 1 << 23  # rows times columns; more rows would hardly move so few weights


@dataclass(frozen=True)
class Linear:
    """Logistic regression with `penalty`·‖w‖²/2 added to the sum of its losses."""

    penalty: float

    def __str__(self) -> str:
        return f"logistic regression, penalty {self.penalty:g}"

    def fit(self, problem: Problem, generator: torch.Generator) -> nn.Sequential:
        return nn.Sequential(_Regression(problem, torch.ones_like(problem.y, dtype=torch.bool)).fit(self))


def try_linear(problem: Problem, folds: Folds, held: HeldOut) -> list[Trial[Linear]]:
    """From the strongest penalty down, until a weaker one does worse."""
    regressions = [_Regression(problem, rows) for rows in folds.trained]
    trials: list[Trial[Linear]] = []
    for recipe in map(Linear, _PENALTIES):
        layers = [regression.fit(recipe).requires_grad_(False) for regression in regressions]
        scores = [layer(x) for layer, x in zip(layers, held.inputs, strict=True)]
        trials.append(held.trial(recipe, scores, [layer.weight for layer in layers], layers))
        if len(trials) > 2 and trials[-1].log_loss > trials[-2].log_loss - 1e-4:
            break
    return trials


class _Regression:
    """Fits on the rows of one mask, each from the weights of the last."""

    def __init__(self, problem: Problem, mask: Tensor) -> None:
        rows, self.scale = mask.nonzero()[:, 0], problem.column_scale
        y, weights = problem.y[rows], problem.shares[rows] * len(mask)
        # Large classes are thinned evenly, and their remaining rows count for more.
        most = max(500, _MOST_WORK // (problem.x.shape[1] * problem.classes))
        strides = [math.ceil(count / most) for count in torch.bincount(y).tolist()]
        kept = torch.cat([(y == label).nonzero()[::stride, 0] for label, stride in enumerate(strides)])
        x = problem.x[rows[kept]]
        self.centre = x.mean(0)
        self.data = (x - self.centre) / self.scale, y[kept], (weights * torch.tensor(strides)[y])[kept]
        self.model = LogisticRegression(warm_start=True, max_iter=60)

    def fit(self, recipe: Linear) -> nn.Linear:
        x, y, weights = (each.numpy() for each in self.data)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # The weights carry the penalty, whose argument has two names across scikit-learn's versions.
            self.model.fit(x, y, weights / recipe.penalty)
        weight = torch.from_numpy(self.model.coef_).float() / self.scale
        return linear(weight, torch.from_numpy(self.model.intercept_) - weight @ self.centre)
