"""Training a batch of networks, each on its own rows and with its own candidate's loss."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from hkr.fit.selection.candidates import Candidate, Effort
from hkr.fit.selection.loss import Loss
from hkr.fit.selection.networks import Networks
from hkr.fit.selection.optimizer import Optimizer
from hkr.fit.selection.problem import Problem


def train(
    problem: Problem,
    candidates: Sequence[Candidate],
    rows: Tensor,
    effort: Effort,
    generator: torch.Generator,
) -> Networks:
    """A network for each candidate and each mask in `rows` (masks, N), with the masks varying fastest."""
    networks = Networks(problem, [each for each in candidates for _ in rows], effort, generator)
    loss, batch_size = Loss(networks), min(effort.batch_size, len(problem.y))
    optimizer = Optimizer(networks, noise=math.sqrt(batch_size / (batch_size + len(problem.y))))
    # Rare classes are drawn more often, halfway to balance. Calibration undoes what that shifts.
    chances = (problem.shares / problem.class_shares[problem.y].sqrt()).cumsum(0)
    draws = torch.rand(effort.steps, batch_size, generator=generator, dtype=torch.float64)
    with torch.no_grad():
        priors = problem.class_shares.log() / 2
        start = priors.diff() if problem.outputs == 1 else priors - priors.mean()
        networks.offsets.add_(start[:, None] * networks.temperatures)
    for step, batch in enumerate(torch.searchsorted(chances, draws * chances[-1])):
        x, y = problem.x[batch], problem.y[batch]
        if problem.reach:
            x = problem.reach.worst(x, partial(loss, y=y), generator)  # one point for all the networks
        with torch.enable_grad():
            losses = loss(x, y)
            optimizer.step(
                (losses.view(-1, *rows[:, batch].shape) * rows[:, batch]).sum(), step / effort.steps
            )
    return networks.requires_grad_(False)
