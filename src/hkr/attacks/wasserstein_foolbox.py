"""The two Wasserstein attacks, for models and criteria in foolbox's terms."""

from collections.abc import Callable, Iterable
from typing import Any

import eagerpy as ep
import torch
from foolbox.attacks.base import AttackWithDistance, get_criterion, raise_if_kwargs
from foolbox.criteria import Misclassification
from foolbox.distances import Distance
from foolbox.models import Model
from torch import Tensor

from hkr.attacks.scores import as_logits, checked_labels, per_sample
from hkr.attacks.sinkhorn import sinkhorn_attack
from hkr.attacks.target import prepare
from hkr.attacks.wasserstein import wasserstein_attack
from hkr.errors import InputError
from hkr.space import Bounds
from hkr.transport.images import image_distance


class WassersteinDistance(Distance):
    """`hkr.transport.image_distance` as a foolbox distance."""

    def __init__(self, bounds: Bounds = (0, 1)) -> None:
        self.bounds = bounds

    def __call__(self, reference: Any, perturbed: Any) -> Any:
        (x, z), restore_type = ep.astensors_(reference, perturbed)
        return restore_type(ep.astensor(image_distance(x.raw, z.raw, self.bounds).to(x.raw.device)))

    def clip_perturbation(self, references: Any, perturbed: Any, epsilon: float) -> Any:
        """Between images of equal mass, W1 is a norm of their difference, so scaling that down clips it."""
        (x, z), restore_type = ep.astensors_(references, perturbed)
        distance = per_sample(self(x.raw, z.raw), x.raw)
        kept = torch.where(distance > epsilon, epsilon / distance, 1.0)
        return restore_type(ep.astensor(torch.lerp(x.raw, z.raw, kept.to(x.raw.dtype))))


class _BallAttack(AttackWithDistance):
    """A fixed-ε attack. foolbox's base class for those clips each result, which here would solve an
    exact transport problem for an image that is already in the ball, and it refuses a single score.
    """

    attack: Callable[..., Tensor]

    def __init__(self, **options: Any) -> None:
        self.options = options
        self._distance = WassersteinDistance()

    @property
    def distance(self) -> Distance:
        """The distance for the pixel range of the model that was last attacked."""
        return self._distance

    def run(self, model: Model, inputs: Any, criterion: Any, *, epsilon: float, **kwargs: Any) -> Any:
        raise_if_kwargs(kwargs)
        if epsilon is None:
            raise InputError(f"{type(self).__name__} needs a number for each of its epsilons, not None.")
        x, restore_type = ep.astensor_(inputs)
        bounds = (model.bounds.lower, model.bounds.upper)
        self._distance = WassersteinDistance(bounds)
        attacked = self.attack(model, x.raw, _labels(criterion), epsilon, bounds, **self.options)
        return restore_type(ep.astensor(attacked))

    def __call__(self, model: Model, inputs: Any, criterion: Any, *, epsilons: Any, **kwargs: Any) -> Any:
        """foolbox's (raw, clipped, success). The raw images need no clipping, so the two are the same."""
        x, restore_type = ep.astensor_(inputs)
        several = isinstance(epsilons, Iterable)
        images, successes = [], []
        for epsilon in epsilons if several else [epsilons]:
            attacked = self.run(model, x, criterion, epsilon=epsilon, **kwargs)
            scores = prepare(model, x.raw)[0].float64_scores(attacked.raw)
            images.append(restore_type(attacked))
            successes.append(as_logits(scores).argmax(1) != checked_labels(_labels(criterion), scores))
        if several:
            return images, list(images), restore_type(ep.astensor(torch.stack(successes)))
        return images[0], images[0], restore_type(ep.astensor(successes[0]))


class WassersteinAttack(_BallAttack):
    """`wasserstein_attack` for foolbox. It takes that function's options, such as `steps` and `window`.

    _, attacked, fooled = WassersteinAttack(steps=50)(foolbox_model, x, y, epsilons=[0.1, 0.2])
    """

    attack = staticmethod(wasserstein_attack)


class SinkhornAttack(_BallAttack):
    """`sinkhorn_attack` for foolbox. It takes that function's options."""

    attack = staticmethod(sinkhorn_attack)


def _labels(criterion: Any) -> Tensor:
    criterion = get_criterion(criterion)
    if type(criterion) is not Misclassification:
        raise InputError(f"A Wasserstein attack takes labels or Misclassification, not {criterion!r:.40}.")
    return criterion.labels.raw
