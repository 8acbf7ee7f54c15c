"""Adversarial training: each batch is replaced by its attacked version."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from hkr import attacks
from hkr.attacks.scores import as_logits, margins
from hkr.attacks.target import Target, untouched
from hkr.attacks.wasserstein import default_step_size
from hkr.attacks.wasserstein_search import ascend
from hkr.fit.config import FitConfig
from hkr.fit.margin import margin_covers_box
from hkr.fit.reach import Reach
from hkr.space import Bounds
from hkr.transport.ball import Ball
from hkr.transport.images import unchecked_mass
from hkr.transport.mirror import mirror_step


def make_adversary(
    network: nn.Module,
    config: FitConfig,
    bounds: Bounds,
    examples: Tensor,
    replay: Callable[..., Any] | None,
    reach: Reach | None,
) -> Callable[[Tensor, Tensor, float], Tensor]:
    """A function from inputs, labels and a radius to the attacked inputs.

    Without an adversary, a run with a tolerance trains on a bad point of each box of its `reach`, or
    on the box's centre where the margin covers the rest.
    """
    settings = config.adversary
    if settings.name == "none" and reach:
        box = reach.to(examples.device)
        if margin_covers_box(config, examples.shape[1:]):
            return lambda x, y, eps: box.centres(x)
        return partial(_worst_points, network, box)
    if settings.name == "none":
        return lambda x, y, eps: x
    if settings.name != "wasserstein":
        target = Target(network, examples)  # probed once, not at every step
        return lambda x, y, eps: attacks.pgd_attack(target, x, y, eps, settings.name, bounds, settings.steps)
    step_size = settings.step_size or default_step_size(settings.steps)

    def move_mass(x: Tensor, y: Tensor, eps: Tensor | float) -> Tensor:
        """`wasserstein_attack` without its checks, each of which waits for a GPU."""
        assert bounds is not None
        ball = Ball.of(x, unchecked_mass(x, bounds).clamp_(0, 1), eps, bounds, settings.window)
        return ascend(mirror_step, network, ball, y, settings.steps, early_stop=False, step_size=step_size)

    return replay(move_mass) if replay else move_mass


def _worst_points(network: nn.Module, reach: Reach, x: Tensor, y: Tensor, _: float) -> Tensor:
    with untouched(network):
        return reach.worst(x, lambda points: -margins(as_logits(network(points)), y))
