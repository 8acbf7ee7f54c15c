"""The nearest flip among the points that are allowed: inside a box, and on whole steps.

Like the fast adaptive boundary attack (Croce and Hein, 2020), it projects the sample again and again on the
part of a linearised boundary that lies in the box.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hkr.attacks.nearest import CLEARANCE, pull_back
from hkr.attacks.scores import as_logits, margins, per_sample
from hkr.attacks.target import Target, untouched
from hkr.attacks.verdict import DISTANCES

STEPS = 20
_RIVALS = 3
_BISECTIONS = 16
_OCTAVES = -10.0, 30.0  # the range of a step's length, around the one that no limit hinders


@dataclass(frozen=True)
class Limits:
    """Values from `lower` to `upper` which, where `step` is positive, are whole steps from `lower`.

    All three are shaped like the batch.
    """

    lower: Tensor
    upper: Tensor
    step: Tensor

    def __getitem__(self, rows: Any) -> "Limits":
        return Limits(self.lower[rows], self.upper[rows], self.step[rows])

    def nearest(self, x: Tensor) -> Tensor:
        if self.step.any():
            x = (self.lower + ((x - self.lower) / self.step).round() * self.step).where(self.step > 0, x)
        return x.clamp(self.lower, self.upper)


def nearest_within(
    model: Target, x: Tensor, labels: Tensor, limits: Limits, norm: str = "l2", steps: int = STEPS
) -> Tensor:
    """The nearest point found within the `limits` that is not given the label, or else the sample itself."""
    best, shortest = x, torch.full((len(x),), math.inf, dtype=torch.float64)
    with untouched(model):
        logits = as_logits(model(x))
        clearance = CLEARANCE * margins(logits, labels)
        others = logits.scatter(1, labels[:, None], -math.inf)
        for rival in others.topk(min(_RIVALS, logits.shape[1] - 1)).indices.unbind(1):
            point, overshoot = x, 2 * clearance
            height, normal, _ = _tangent(model, x, x, labels, rival)
            for step in range(steps):
                point = _projected(x, height + overshoot, normal, limits, norm)
                new_height, new_normal, lead = _tangent(model, x, point, labels, rival)
                has_crossed, distance = lead < -clearance, DISTANCES[norm](x, point)
                is_best = has_crossed & (distance < shortest)
                best, shortest = point.where(per_sample(is_best, x), best), distance.where(is_best, shortest)
                overshoot = (overshoot * torch.where(has_crossed, 0.5, 2)).maximum(2 * clearance)
                # A mean of tangents settles where the last alone would swing across a bend.
                weight = 2 / (3 + step % (STEPS // 2))
                height, normal = height.lerp(new_height, weight), normal.lerp(new_normal, weight)
    return pull_back(model, x, labels, best, limits.nearest)


def _tangent(
    model: Target, x: Tensor, point: Tensor, labels: Tensor, rival: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Of the label's lead over the rival at `point`: its tangent's height at `x`, its slopes, and itself."""
    point = point.detach().clone().requires_grad_()
    logits = as_logits(model(point))
    lead = (logits.gather(1, labels[:, None]) - logits.gather(1, rival[:, None]))[:, 0]
    normal = torch.autograd.grad(lead.sum(), point)[0].nan_to_num(0, 0, 0)
    return (lead + _dot(normal, x - point)).detach(), normal, lead.detach()


def _projected(x: Tensor, height: Tensor, normal: Tensor, limits: Limits, norm: str) -> Tensor:
    """The nearest allowed point at which the plane is below 0, or else the one at which it is lowest."""
    direction = (normal if norm == "l2" else normal.sign()) * (limits.lower < limits.upper)
    unhindered = direction * per_sample(
        (height.clamp(min=0) / _dot(direction, normal)).nan_to_num(0, 0, 0), x
    )
    near, far = (torch.full_like(height, octave) for octave in _OCTAVES)

    def at(octave: Tensor) -> Tensor:
        return limits.nearest(x - per_sample(2**octave, x) * unhindered)

    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        is_below = height + _dot(normal, at(middle) - x) < 0
        near, far = near.where(is_below, middle), middle.where(is_below, far)
    return at(far)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).flatten(1).sum(dim=1)
