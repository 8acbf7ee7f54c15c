"""Adversarial training: each batch is replaced by its attacked version."""

import torch
from torch import Tensor, nn

from hkr import attacks
from hkr.attacks.scores import Bounds
from hkr.training.config import AdversaryConfig


def attack_batch(
    network: nn.Module,
    x: Tensor,
    y: Tensor,
    adversary: AdversaryConfig,
    bounds: Bounds | None,
    progress: float,
    seed: int,
) -> Tensor:
    """`progress` is the part of training that is done: the radius grows over the first `warmup` of it."""
    eps = adversary.eps * min(1.0, progress / adversary.warmup) if adversary.warmup else adversary.eps
    if adversary.name == "wasserstein":
        assert bounds is not None
        return attacks.wasserstein_attack(
            network,
            x,
            y,
            eps,
            bounds,
            adversary.window,
            adversary.steps,
            early_stop=False,
            step_size=adversary.step_size,
        )
    torch.manual_seed(seed)  # The random start must not depend on where a run was resumed.
    return attacks.pgd_attack(network, x, y, eps, adversary.name, bounds, adversary.steps)
