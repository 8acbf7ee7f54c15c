"""Counterfactuals x − c·f(x)·∇f(x): a step along the transport direction that a hinge-KR network learns."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hkr.attacks.scores import (
    Bounds,
    Classifier,
    as_logits,
    check_inputs,
    float64_scores,
    margins,
    per_sample,
    untouched,
)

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
    model: Classifier, x: Tensor, c: float | None = None, bounds: Bounds | None = None
) -> Counterfactuals:
    """x − c·f(x)·∇f(x), clipped to `bounds`.

    By default each sample gets its own c: 2/‖∇f‖², which mirrors it in the linearised boundary, raised up to
    fivefold while the prediction stays the same.
    """
    check_inputs(x, bounds)
    x = x.detach()
    original = as_logits(float64_scores(model, x)).argmax(dim=1)
    f, gradient = evidence(model, x, original)
    if c is None:
        unit = gradient.flatten(1).square().sum(dim=1).reciprocal().nan_to_num(posinf=0)
        trials = [reach * unit for reach in _REACHES]
    else:
        trials = [torch.full_like(f, c)]
    chosen, flipped = trials[0], torch.zeros_like(original, dtype=torch.bool)
    for trial in trials:
        chosen = torch.where(flipped, chosen, trial)
        examples = (x - per_sample(chosen * f, x) * gradient).clamp(*(bounds or (-torch.inf, torch.inf)))
        prediction = as_logits(float64_scores(model, examples)).argmax(dim=1)
        flipped = prediction != original
        if flipped.all():
            break
    return Counterfactuals(examples, gradient, chosen, prediction, flipped)
