"""The attack of Wong, Schmidt and Kolter (2019): PGD with projected Sinkhorn iterations."""

from functools import partial
from typing import Any

from torch import Tensor

from hkr.attacks.scores import Classifier
from hkr.attacks.wasserstein_search import search
from hkr.space import Bounds
from hkr.transport.sinkhorn import sinkhorn_step


def sinkhorn_attack(
    model: Classifier,
    x: Any,
    y: Any,
    eps: float | Tensor = 0.1,
    bounds: Bounds = (0, 1),
    window: int | None = None,
    steps: int = 30,
    early_stop: bool = True,
    step_size: float = 0.02,
    regularization: float = 3000,
    iterations: int = 10,
) -> Tensor:
    """Like `wasserstein_attack`, with the same arguments and guarantees, but slower and weaker.

    A step adds at most `step_size` of the image's mass to a pixel, then projects with at most
    `iterations` warm-started Sinkhorn iterations at λ = `regularization`.

    Example:
        attacked = sinkhorn_attack(model, x, y, eps=0.1)
    """
    step = partial(sinkhorn_step, regularization=regularization, iterations=iterations)
    return search(step, model, x, y, eps, bounds, window, steps, early_stop, step_size)
