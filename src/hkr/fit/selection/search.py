"""The search: try all candidates on the folds, train the best for longer, and fit the winner on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hkr.fit.selection.candidates import CANDIDATES, Effort
from hkr.fit.selection.ensembles import try_networks
from hkr.fit.selection.linear import try_linear
from hkr.fit.selection.problem import Folds, Problem
from hkr.fit.selection.trials import HeldOut, Trial, most_accurate


@dataclass(frozen=True)
class Selection:
    """A chosen model, and the evidence for it.

    Attributes:
        network: From inputs to scores, with a bound of 1. It predicts the most probable class.
        scale: The scores times this are the logits of calibrated probabilities.
        chosen: The winner among `trials`. Its `logits` are those of the problem's rows `held_rows`,
            each from a model that had not seen the row.
    """

    network: nn.Sequential
    scale: float
    chosen: Trial[Any]
    trials: Sequence[Trial[Any]]
    held_rows: Tensor

    @classmethod
    def of(
        cls, network: nn.Sequential, chosen: Trial[Any], trials: Sequence[Trial[Any]], held: HeldOut
    ) -> "Selection":
        """For the winner's `network`, whose Linear head takes in the calibration and gets the norm 1."""
        head: Any = network[-1]
        with torch.no_grad():
            norm = float(torch.linalg.matrix_norm(head.weight, 2)) or 1.0
            head.weight.div_(norm)
            head.bias.add_(chosen.calibration.shifts).div_(norm)
        return cls(network.eval(), chosen.calibration.scale * norm, chosen, trials, held.rows)

    def account(self) -> str:
        """A sentence for the user."""
        return (
            f"Chosen among {len(self.trials)} candidates, on {len(self.held_rows):,} held-out training "
            f"samples: {self.chosen.recipe}."
        )

    def table(self) -> dict[str, list[Any]]:
        """The held-out figures of every trial, by column."""
        stable = {"right_and_stable": [trial.stable for trial in self.trials]}
        return {
            "candidate": [str(trial.recipe) for trial in self.trials],
            "auc": [trial.auc.value for trial in self.trials],
            "accuracy": [trial.accuracy.value for trial in self.trials],
            "log_loss": [trial.log_loss for trial in self.trials],
            "mean_radius": [trial.radius for trial in self.trials],
            **({} if self.chosen.stable is None else stable),
            "chosen": ["yes" if trial is self.chosen else "no" for trial in self.trials],
        }


def select(problem: Problem, folds: Folds, seed: int = 0) -> Selection:
    """The most robust of the models that are most accurate on held-out rows, fitted on all rows.

    Args:
        problem: The rows (N, D), their labels and weights.
        folds: As from `make_folds`.
        seed: Of a private generator. Those of torch and NumPy are neither read nor seeded.

    Example:
        >>> selection = select(Problem(x, y), make_folds(y.numpy()))
        >>> hkr.certify(selection.network, x).radius  # (N,)
    """
    generator, held, effort = (
        torch.Generator().manual_seed(seed),
        HeldOut(problem, folds),
        Effort.first(problem),
    )
    try_on_folds = partial(try_networks, problem, folds, held, generator=generator)
    first = try_on_folds(CANDIDATES[: effort.affordable(problem, len(folds.held))], effort)
    leaders = dict.fromkeys(trial.recipe.candidate for trial in (most_accurate(first), held.choose(first)))
    trials: list[Trial[Any]] = [
        *try_linear(problem, folds, held),
        *first,
        *try_on_folds([*leaders], effort.longer()),
    ]
    chosen = held.choose(trials)
    return Selection.of(chosen.recipe.fit(problem, generator), chosen, trials, held)
