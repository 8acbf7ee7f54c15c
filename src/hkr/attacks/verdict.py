"""Decide, on the points that an attack returned, which of them fool the model and how far they lie."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from hkr.attacks.scores import Classifier, as_logits, checked_labels, float64_scores, margins

Outcome = Literal["fooled", "misclassified", "failed"]
Distance = Callable[[Tensor, Tensor], Tensor]


def l2(x: Tensor, z: Tensor) -> Tensor:
    return (z.double() - x).flatten(1).norm(dim=1)


def linf(x: Tensor, z: Tensor) -> Tensor:
    return (z.double() - x).flatten(1).abs().amax(dim=1)


@dataclass(frozen=True)
class AttackResult:
    examples: Tensor
    distance: Tensor  # float64; NaN unless fooled, so that no other sample can slip into a mean
    outcome: list[Outcome]

    @classmethod
    def of(cls, examples: Tensor, distance: Tensor, right: Tensor) -> "AttackResult":
        """`right` says which samples the model classified correctly before the attack."""
        outcome: list[Outcome] = [
            "misclassified" if not is_right else "failed" if math.isnan(found) else "fooled"
            for found, is_right in zip(distance.tolist(), right.tolist(), strict=True)
        ]
        return cls(examples, distance, outcome)

    @property
    def fooled(self) -> Tensor:
        return ~self.distance.isnan()


def judge(model: Classifier, x: Tensor, y: Tensor, attacked: Tensor, distance: Distance = l2) -> AttackResult:
    """Sort samples into misclassified before the attack, fooled by it, and failed.

    Scores are computed in float64, and a point exactly on the boundary fools nothing. `distance` is called
    on the fooled samples only.
    """
    scores = float64_scores(model, x)
    labels = checked_labels(y, scores)
    right = as_logits(scores).argmax(dim=1) == labels
    fooled = right & (margins(as_logits(float64_scores(model, attacked)), labels) < 0)
    fooled &= attacked.isfinite().flatten(1).all(dim=1)
    found = scores.new_full((len(x),), torch.nan)
    if fooled.any():
        found[fooled] = torch.as_tensor(distance(x[fooled].detach(), attacked[fooled].detach())).to(found)
    return AttackResult.of(attacked, found, right)
