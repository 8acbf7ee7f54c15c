"""Bring a point that fools the model closer to its source."""

from collections.abc import Callable

import torch
from torch import Tensor

from hkr.attacks.counterfactual import evidence
from hkr.attacks.deepfool import deepfool_attack
from hkr.attacks.scores import Classifier, as_logits, margins, per_sample
from hkr.attacks.target import prepare, untouched
from hkr.attacks.verdict import fooling_distance

CLEARANCE = 1e-3  # Points stay this share of the clean margin past the boundary.
_BISECTIONS = 10
_RESTARTS = 4


def pull_back(
    model: Classifier,
    x: Tensor,
    labels: Tensor,
    attacked: Tensor,
    allowed: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Bisect the segment from each sample to its attacked version for an earlier crossing of the boundary.

    Balls and pixel ranges are convex, so the result obeys whatever limits both ends obey. `x` and
    `attacked` have the shape (N, ...), like the result, and `labels` holds N class indices. Under other
    limits, `allowed` maps a point of the segment to the nearest that obeys them.
    """
    model, x, _ = prepare(model, x)
    with untouched(model), torch.no_grad():
        wanted = -CLEARANCE * margins(as_logits(model(x)), labels)
        near, far, best = x, attacked, attacked
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            point = allowed(middle) if allowed else middle
            crossed = per_sample(margins(as_logits(model(point)), labels) < wanted, x)
            best = point.where(crossed, best)
            near, far = near.where(crossed, middle), middle.where(crossed, far)
    return best


def nearest_flip(model: Classifier, x: Tensor, labels: Tensor, free: Tensor) -> Tensor:
    """The nearest point found that differs from `x` only where `free` and is not given the label.

    DeepFool's path bends on a curved boundary. It restarts from the sample's projection on the boundary's
    tangent at the point last reached. A sample for which nothing is found comes back unchanged.
    """
    model, x, _ = prepare(model, x)
    best, distance = x, torch.full((len(x),), torch.inf, dtype=torch.float64)
    start = x
    for _ in range(_RESTARTS):
        # DeepFool may stop a hair past the boundary: go on a little, then bisect back to a safe clearance.
        past = x.lerp(deepfool_attack(model, start, labels, free=free), 1.02)
        reached = pull_back(model, x, labels, past)
        found = fooling_distance(model, x, labels, reached)
        best, distance = reached.where(per_sample(found < distance, x), best), distance.fmin(found)
        f, gradient = evidence(model, reached, labels)
        normal = gradient * free
        height = f + (normal * (x - reached)).flatten(1).sum(dim=1)
        step = (1.02 * height / normal.flatten(1).square().sum(dim=1)).nan_to_num(posinf=0, neginf=0)
        start = x - per_sample(step, x) * normal
    return best.where(free, x)
