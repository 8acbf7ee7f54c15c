"""The candidates that are networks: trained on all folds at once, and then as a few members on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from hkr.fit.selection.candidates import Candidate, Effort
from hkr.fit.selection.merging import merge
from hkr.fit.selection.networks import Networks
from hkr.fit.selection.problem import Folds, Problem
from hkr.fit.selection.training import train
from hkr.fit.selection.trials import HeldOut, Model, Trial

_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Ensemble:
    """The mean of a few networks of one candidate."""

    candidate: Candidate
    effort: Effort

    def __str__(self) -> str:
        return f"{self.candidate}, width {self.effort.width}, {self.effort.steps} steps"

    def fit(self, problem: Problem, generator: torch.Generator) -> nn.Sequential:
        members = 3 if len(problem.y) < 20_000 else 2  # on much data they differ little
        rows = torch.ones(members, len(problem.y), dtype=torch.bool)
        return merge(train(problem, [self.candidate], rows, self.effort, generator))


def try_networks(
    problem: Problem,
    folds: Folds,
    held: HeldOut,
    candidates: Sequence[Candidate],
    effort: Effort,
    generator: torch.Generator,
) -> list[Trial[Ensemble]]:
    networks, count = train(problem, candidates, folds.trained, effort, generator), len(folds.trained)
    scores = [
        torch.cat([networks(part)[fold::count] for part in x.split(_ROWS_AT_ONCE)], dim=2).mT
        for fold, x in enumerate(held.inputs)
    ]
    alone = partial(_alone, problem, effort, networks)
    places = torch.arange(len(networks.candidates)).split(count)
    by_candidate = zip(candidates, places, networks.slope_rows().split(count), *scores, strict=True)
    return [
        held.trial(Ensemble(candidate, effort), own, rows, map(alone, place.tolist()))
        for candidate, place, rows, *own in by_candidate
    ]


def _alone(problem: Problem, effort: Effort, networks: Networks, index: int) -> Model:
    """One of the networks, from rows to scores (rows, outputs), so that it can have inputs of its own."""
    one = Networks(problem, [networks.candidates[index]], effort, torch.Generator()).requires_grad_(False)
    one.load_state_dict({name: value[index, None] for name, value in networks.state_dict().items()})
    return lambda x: one(x)[0].T
