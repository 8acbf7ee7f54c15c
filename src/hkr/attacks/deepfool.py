"""DeepFool (Moosavi-Dezfooli, Fawzi and Frossard, 2016) through foolbox."""

from typing import Any

import torch
from foolbox.attacks import L2DeepFoolAttack
from torch import Tensor

from hkr.attacks.adapter import FoolboxModel
from hkr.attacks.scores import Classifier, as_logits, checked_labels, margins
from hkr.attacks.target import prepare, untouched
from hkr.space import Bounds

# The attack aims this share of the clean margin past the boundary, so that rounding cannot undo it.
_CLEARANCE = 1e-4
_RIVALS_WEIGHED = 9
_RIVALS_FOLLOWED = 2


def deepfool_attack(
    model: Classifier,
    x: Any,
    y: Any,
    bounds: Bounds = None,
    steps: int = 50,
    free: Tensor | None = None,
) -> Tensor:
    """Step to the nearest linearised boundary until the prediction changes, and return the points reached.

    Args:
        model: maps (N, ...) to scores or probabilities, of shape (N,), (N, 1) or (N, classes).
        x: the samples, (N, ...), as a tensor, an array or a data frame.
        y: their class indices, (N,), or ±1 for one score.
        bounds: (low, high), each a number or one for each channel. Without them nothing is clipped, which
            is how to judge the tightness of an L2 radius.
        steps: the most for one sample.
        free: a mask shaped like `x`, of the values that may move.

    Returns:
        A tensor shaped like `x`. A misclassified sample comes back unchanged, and the attack can fail:
        `judge` tells the cases apart.

    Example:
        distance = judge(model, x, y, deepfool_attack(model, x, y)).distance
    """
    model, x, space = prepare(model, x, bounds)
    with untouched(model):
        examples = x.detach().clone()
        scores = model(examples).detach()
        labels, logits = checked_labels(y, scores), as_logits(scores)
        active = (logits.argmax(dim=1) == labels).nonzero().squeeze(1)
        candidates = torch.cat([labels[:, None], _nearest_rivals(model, examples, logits, labels, free)], 1)
        lead = torch.zeros_like(candidates, dtype=logits.dtype)
        lead[:, 0] = _CLEARANCE * margins(logits, labels)

        def with_clearance(points: Tensor) -> Tensor:
            if free is not None:
                points = points.where(free[active], points.detach())
            return as_logits(model(points)).gather(1, candidates[active]) + lead[active]

        # foolbox would work on the whole batch until its last sample is fooled. One step at a time, only
        # the unfinished samples cost anything.
        step = L2DeepFoolAttack(steps=1, candidates=None)
        for _ in range(steps):
            if not len(active):
                break
            start = examples[active]
            moved = space.clip(step.run(FoolboxModel(with_clearance), start, torch.zeros_like(active)))
            usable = moved.isfinite().flatten(1).all(dim=1) & (moved != start).flatten(1).any(dim=1)
            examples[active[usable]] = moved[usable]
            active = active[usable & (with_clearance(moved).argmax(dim=1) == 0)]
    return examples


def _nearest_rivals(
    model: Classifier, x: Tensor, logits: Tensor, labels: Tensor, free: Tensor | None
) -> Tensor:
    """Of the strongest other classes, the few whose linearised boundaries are nearest.

    Each rival costs foolbox a forward and a backward pass at every step, and a far one hardly ever wins.
    """
    others = logits.scatter(1, labels[:, None], -torch.inf)
    rivals = others.topk(min(_RIVALS_WEIGHED, logits.shape[1] - 1)).indices
    if rivals.shape[1] <= _RIVALS_FOLLOWED:
        return rivals
    x = x.detach().requires_grad_()
    logits = model(x)
    gaps, slopes = logits.gather(1, labels[:, None]) - logits.gather(1, rivals), []
    for gap in gaps.unbind(1):
        (gradient,) = torch.autograd.grad(gap.sum(), x, retain_graph=True)
        slopes.append((gradient if free is None else gradient * free).flatten(1).norm(dim=1))
    distances = gaps.detach() / (torch.stack(slopes, 1) + 1e-30)
    return rivals.gather(1, distances.topk(_RIVALS_FOLLOWED, largest=False).indices)
