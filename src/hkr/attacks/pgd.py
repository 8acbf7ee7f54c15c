"""Projected gradient descent (Madry and others, 2018) in the L2 or ℓ∞ ball, through foolbox."""

from collections.abc import Callable
from typing import Any

import eagerpy
import torch
from foolbox.attacks import L2PGD, LinfPGD
from torch import Tensor

from hkr.attacks.adapter import FoolboxModel
from hkr.attacks.scores import Classifier, as_logits, checked_labels, margins, per_sample
from hkr.attacks.target import prepare, untouched
from hkr.errors import InputError
from hkr.space import Bounds, InputSpace

_ATTACKS = {"l2": L2PGD, "linf": LinfPGD}
_LARGEST_EPS = 1e15  # Far past it a float32 norm overflows, and the attack would seem to fail.
_PATH_LENGTH = 2.5  # in radii, over all steps: enough to cross the ball from any start


def pgd_attack(
    model: Classifier,
    x: Any,
    y: Any,
    eps: float,
    norm: str = "l2",
    bounds: Bounds = None,
    steps: int = 40,
    random_start: bool = True,
) -> Tensor:
    """The point of lowest margin that the descent visits within `eps` of each sample, and within `bounds`.

    It descends the margin, not the cross-entropy, whose gradient underflows on a confident model.

    Args:
        model, x, y, bounds: as for `deepfool_attack`.
        eps: the radius of the ball, in the units of `x`.
        norm: "l2" or "linf".
        steps: model gradients.
        random_start: whether to start at a point of the ball drawn from torch's global generator.

    Returns:
        A tensor shaped like `x`.

    Example:
        attacked = pgd_attack(model, x, y, eps=8 / 255, norm="linf", bounds=(0, 1))
    """
    if norm not in _ATTACKS:
        raise InputError(f"norm must be 'l2' or 'linf', not '{norm}'.")
    if not 0 <= eps <= _LARGEST_EPS or steps < 1:
        raise InputError(f"eps must be from 0 to {_LARGEST_EPS:g} and steps positive, not {eps} and {steps}.")
    model, x, space = prepare(model, x, bounds)
    with untouched(model):
        x = x.detach().clone()
        if eps == 0 or not len(x):
            return x
        loss = _MarginLoss(model, x, y)
        attack: Any = _ATTACKS[norm](
            rel_stepsize=_PATH_LENGTH / steps, steps=steps, random_start=random_start
        )
        attack.get_loss_fn = lambda *_: loss
        for name in ("get_random_start", "project"):
            setattr(attack, name, _then_clipped(getattr(attack, name), space))
        last = attack.run(FoolboxModel(model), x, loss.labels, epsilon=eps)
        loss(eagerpy.astensor(last))
        return _inside_ball(x, loss.best, eps, norm)


def _then_clipped(move: Callable[..., Any], space: InputSpace) -> Callable[..., Any]:
    return lambda *arguments: eagerpy.astensor(space.clip(move(*arguments).raw))


class _MarginLoss:
    """The loss that foolbox ascends. It keeps each sample's best point, since foolbox returns the last."""

    def __init__(self, model: Classifier, x: Tensor, y: Tensor) -> None:
        scores = model(x)
        self.model, self.labels = model, checked_labels(y, scores)
        self.best, self.lowest = x, margins(as_logits(scores), self.labels)

    def __call__(self, inputs: Any) -> Any:
        margin = margins(as_logits(self.model(inputs.raw)), self.labels)
        better = margin < self.lowest
        self.lowest = torch.where(better, margin.detach(), self.lowest)
        self.best = torch.where(per_sample(better, self.best), inputs.raw.detach(), self.best)
        return eagerpy.astensor(-margin.sum())


def _inside_ball(x: Tensor, attacked: Tensor, eps: float, norm: str) -> Tensor:
    """Undo the rounding that leaves foolbox's projection just outside the ball."""
    eps *= 1 - 1e-9
    change = attacked.double() - x
    if norm == "linf":
        change = change.clamp(-eps, eps)
    else:
        change *= per_sample((eps / change.flatten(1).norm(dim=1)).clamp(max=1), x)
    rounded = (x + change).to(x.dtype)
    return torch.where((rounded.double() - x).abs() > change.abs(), rounded.nextafter(x), rounded)
