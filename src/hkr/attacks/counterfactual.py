"""Counterfactuals x − c·f(x)·∇f(x): a step along the transport direction that a hinge-KR network learns."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hkr.attacks.scores import Classifier, as_logits, margins, per_sample
from hkr.attacks.target import prepare, untouched
from hkr.space import Bounds

# Multiples of the step to the linearised boundary. Twice that step is the sample's mirror image.
_REACHES = (2.0, 3.0, 4.5, 7.0, 10.0)


@dataclass(frozen=True)
class Counterfactuals:
    examples: Tensor
    gradient: Tensor  # ∇f: the direction that strengthens each sample's prediction
    c: Tensor
    prediction: Tensor  # of the examples
    flipped: Tensor


def evidence(model: Classifier, x: Tensor, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """f(x) and ∇f(x), signed so that f > 0 favours the label, which by default is the prediction.

    With several scores f is the label's lead over the best other class, divided by √2 so that it is
    1-Lipschitz when the network is.
    """
    with untouched(model):
        x = x.detach().clone().requires_grad_()
        scores = model(x)
        logits = as_logits(scores)
        lead = margins(logits, logits.argmax(dim=1) if labels is None else labels.clone())
        f = lead / (2 if scores.numel() == len(x) else math.sqrt(2))
        return f.detach(), torch.autograd.grad(f.sum(), x)[0]


def counterfactuals(
    model: Classifier, x: Any, c: float | None = None, bounds: Bounds = None
) -> Counterfactuals:
    """x − c·f(x)·∇f(x), clipped to `bounds`.

    Args:
        model, x, bounds: as for `deepfool_attack`.
        c: the factor. By default each sample gets its own: 2/‖∇f‖², which mirrors it in the linearised
            boundary, raised up to fivefold while the prediction stays the same.

    Returns:
        `examples` and `gradient`, shaped like `x`, and `c`, `prediction` and `flipped`, of shape (N,).

    Example:
        changed = counterfactuals(model, x, bounds=(0, 1)).examples
    """
    model, x, space = prepare(model, x, bounds)
    original = as_logits(model.float64_scores(x)).argmax(dim=1)
    f, gradient = evidence(model, x, original)
    if c is None:
        unit = gradient.flatten(1).square().sum(dim=1).reciprocal().nan_to_num(posinf=0)
        trials = [reach * unit for reach in _REACHES]
    else:
        trials = [torch.full_like(f, c)]
    chosen, flipped = trials[0], torch.zeros_like(original, dtype=torch.bool)
    for trial in trials:
        chosen = torch.where(flipped, chosen, trial)
        examples = space.clip(x - per_sample(chosen * f, x) * gradient)
        prediction = as_logits(model.float64_scores(examples)).argmax(dim=1)
        flipped = prediction != original
        if flipped.all():
            break
    return Counterfactuals(examples, gradient, chosen, prediction, flipped)
