"""Adversarial training: each batch is replaced by its attacked version."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from hkr import attacks
from hkr.attacks.target import Target
from hkr.attacks.wasserstein import default_step_size
from hkr.attacks.wasserstein_search import ascend
from hkr.fit.config import AdversaryConfig
from hkr.space import Bounds
from hkr.transport.ball import Ball
from hkr.transport.images import unchecked_mass
from hkr.transport.mirror import mirror_step


def make_adversary(
    network: nn.Module,
    settings: AdversaryConfig,
    bounds: Bounds,
    examples: Tensor,
    replay: Callable[..., Any] | None,
) -> Callable[[Tensor, Tensor, float], Tensor]:
    """A function from inputs, labels and a radius to the attacked inputs."""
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
