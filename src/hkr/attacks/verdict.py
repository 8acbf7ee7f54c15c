"""Decide, on the points that an attack returned, which of them fool the model and how far they lie."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from hkr.attacks.scores import Classifier, as_logits, checked_labels, margins
from hkr.attacks.target import Target, as_batch, prepare
from hkr.errors import InputError

Outcome = Literal["fooled", "misclassified", "failed", "no answer"]
Distance = Callable[[Tensor, Tensor], Tensor]


def l2(x: Tensor, z: Tensor) -> Tensor:
    return (z.double() - x).flatten(1).norm(dim=1)


def linf(x: Tensor, z: Tensor) -> Tensor:
    return (z.double() - x).flatten(1).abs().amax(dim=1)


DISTANCES: dict[str, Distance] = {"l2": l2, "linf": linf}


@dataclass(frozen=True)
class AttackResult:
    """What an attack achieved on each sample.

    "failed" is the one outcome that speaks for robustness. "no answer" means that the attack could not work.
    """

    examples: Tensor
    distance: Tensor  # float64; NaN unless fooled, so that no other sample can slip into a mean
    outcome: list[Outcome]

    @classmethod
    def of(cls, examples: Tensor, distance: Tensor, right: Tensor, failed: Tensor) -> "AttackResult":
        """`right` marks the samples classified correctly before the attack, and `failed` those that held."""
        cases = zip(right.tolist(), distance.isnan().tolist(), failed.tolist(), strict=True)
        outcome: list[Outcome] = [
            "misclassified" if not is_right else "fooled" if not stands else "failed" if held else "no answer"
            for is_right, stands, held in cases
        ]
        return cls(examples, distance, outcome)

    @property
    def fooled(self) -> Tensor:
        return ~self.distance.isnan()


def judge(model: Classifier, x: Any, y: Any, attacked: Any, distance: Distance = l2) -> AttackResult:
    """Decide what any attack achieved, from the points that it returned.

    Scores are computed in float64, and a point exactly on the boundary fools nothing.

    Args:
        model, x, y: as for `deepfool_attack`.
        attacked: the attack's points, shaped like `x`.
        distance: maps two batches to N distances. It is called on the fooled samples only.

    Returns:
        For each sample an `outcome`: "misclassified" before the attack, "fooled", "failed", or "no answer"
        where it is not fooled and its gradient is zero or not finite. `distance` is NaN unless fooled.

    Example:
        judge(model, x, y, pgd_attack(model, x, y, eps=0.5)).outcome
    """
    model, x, _ = prepare(model, x)
    attacked = as_batch(model, attacked)
    if attacked.shape != x.shape:
        raise InputError(
            f"The attacked samples have the shape {tuple(attacked.shape)}, not {tuple(x.shape)}."
        )
    scores = model.float64_scores(x)
    labels = checked_labels(y, scores)
    right = as_logits(scores).argmax(dim=1) == labels
    found = fooling_distance(model, x, labels, attacked, distance, among=right)
    failed = model.has_gradient(x, among=right & found.isnan())
    return AttackResult.of(attacked, found, right, failed)


def fooling_distance(
    model: Target,
    x: Tensor,
    labels: Tensor,
    attacked: Tensor,
    distance: Distance = l2,
    among: Tensor | bool = True,
) -> Tensor:
    """The distance to each attacked point that does not get its label, and NaN for the others."""
    margin = margins(as_logits(model.float64_scores(attacked)), labels)
    fooled = (margin < 0) & attacked.isfinite().flatten(1).all(dim=1) & among
    found = torch.full_like(margin, torch.nan)
    if fooled.any():
        found[fooled] = torch.as_tensor(distance(x[fooled], attacked[fooled])).to(found)
    return found
