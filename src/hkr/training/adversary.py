"""Adversarial training: each batch is replaced by its attacked version."""

from collections.abc import Callable

from torch import Tensor, nn

from hkr import attacks
from hkr.attacks.scores import Bounds
from hkr.attacks.wasserstein import training_attack
from hkr.cuda_graph import CudaGraph
from hkr.training.config import AdversaryConfig


def make_adversary(
    network: nn.Module, settings: AdversaryConfig, bounds: Bounds | None, replayed: bool
) -> Callable[[Tensor, Tensor, float], Tensor]:
    """A function from inputs, labels and a radius to the attacked inputs."""
    if settings.name == "none":
        return lambda x, y, eps: x
    if settings.name != "wasserstein":
        return lambda x, y, eps: attacks.pgd_attack(network, x, y, eps, settings.name, bounds, settings.steps)

    def move_mass(x: Tensor, y: Tensor, eps: Tensor | float) -> Tensor:
        assert bounds is not None
        return training_attack(
            network, x, y, eps, bounds, settings.window, settings.steps, settings.step_size
        )

    return CudaGraph(move_mass) if replayed else move_mass
