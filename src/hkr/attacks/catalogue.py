"""The five attacks by name, each run over a list of radii that keeps every sample's worst case."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

import pydantic
import torch
from torch import Tensor

from hkr import attacks, transport
from hkr.attacks.counterfactual import evidence
from hkr.attacks.scores import Bounds, Classifier, as_logits, checked_labels, float64_scores
from hkr.attacks.verdict import AttackResult, Distance, judge, l2, linf
from hkr.errors import InputError
from hkr.schema import OddSize, Record

Norm = Literal["l2", "linf", "wasserstein"]

# On larger images the exact W1 takes seconds each, so the attack's own radius stands in as an upper bound.
EXACT_WASSERSTEIN_PIXELS = 32 * 32

_NORMS: dict[str, Norm] = {
    "deepfool": "l2",
    "pgd_l2": "l2",
    "pgd_linf": "linf",
    "wasserstein": "wasserstein",
    "sinkhorn": "wasserstein",
}
_WASSERSTEIN_EPS = (0.05, 0.1, 0.2, 0.3, 0.5, 1.0)


class Attack(Record):
    """An attack and its settings. `None` leaves `eps` to `with_eps` and `steps` to the attack itself."""

    name: Literal["deepfool", "pgd_l2", "pgd_linf", "wasserstein", "sinkhorn"]
    eps: Annotated[list[pydantic.NonNegativeFloat], pydantic.Field(min_length=1)] | None = None
    steps: pydantic.PositiveInt | None = None
    clip: bool = True  # to the pixel range; the Wasserstein attacks always stay in it
    window: OddSize = 5

    @pydantic.field_validator("eps", mode="before")
    @classmethod
    def _one_or_many(cls, eps: Any) -> Any:
        return [eps] if isinstance(eps, int | float | str) else eps

    @property
    def norm(self) -> Norm:
        return _NORMS[self.name]

    @property
    def radii(self) -> list[float]:
        return sorted(set(self.eps or ()))

    def check_fits(self, shape: Sequence[int], bounds: Bounds | None) -> None:
        if self.norm == "wasserstein" and (bounds is None or len(shape) != 3):
            raise InputError(f"attack={self.name} moves pixel mass, so it needs a model of images.")

    def with_eps(self, model: Classifier, x: Tensor, bounds: Bounds | None) -> "Attack":
        """Unless given, six round radii that reach about twice the median first-order distance of `x`."""
        if self.eps is not None:
            return self
        if self.norm == "wasserstein":
            return self.model_copy(update={"eps": list(_WASSERSTEIN_EPS)})
        f, gradient = evidence(model, x)
        if bounds is not None and self.clip:
            gradient = gradient * torch.where(gradient > 0, x > bounds[0], x < bounds[1])
        reach = f / gradient.flatten(1).norm(p=2 if self.norm == "l2" else 1, dim=1)
        third = float(reach[reach.isfinite() & (reach > 0)].median().nan_to_num(1.0)) / 3
        decade = 10.0 ** math.floor(math.log10(third))
        step = min((k * decade for k in (1, 2, 2.5, 5, 10)), key=lambda s: abs(math.log(s / third)))
        return self.model_copy(update={"eps": [float(f"{k * step:.3g}") for k in range(1, 7)]})


def run_attack(
    model: Classifier, x: Tensor, y: Tensor, attack: Attack, bounds: Bounds | None = None
) -> AttackResult:
    """Attack one batch. A sample that was not fooled comes back unchanged.

    An attack with a budget tries the radii from the smallest up, on the samples that still stand, and each
    example is then pulled back toward its source. Distances are in the attack's norm.
    """
    scores = float64_scores(model, x)
    labels = checked_labels(y, scores)
    attack.check_fits(x.shape[1:], bounds)
    standing = as_logits(scores).argmax(dim=1) == labels
    examples, found = x.clone(), scores.new_full((len(x),), torch.nan)
    for eps in [math.inf] if attack.name == "deepfool" else attack.with_eps(model, x, bounds).radii:
        rows = standing.nonzero().squeeze(1)
        if eps == 0 or not len(rows):
            continue
        attacked = _attack_once(model, x[rows], labels[rows], attack, eps, bounds)
        result = judge(model, x[rows], labels[rows], attacked, _distance(attack, x, eps, bounds))
        fallen = rows[result.fooled]
        examples[fallen], found[fallen] = attacked[result.fooled], result.distance[result.fooled]
        standing[fallen] = False
    return AttackResult.of(examples, found, right=standing | ~found.isnan())


def accuracy_at(result: AttackResult, radii: Sequence[float]) -> list[float]:
    """For each radius, the share of samples that are classified right and have no example that near."""
    right = torch.tensor([outcome != "misclassified" for outcome in result.outcome])
    return [float((right & ~(result.distance.cpu() <= eps)).double().mean()) for eps in radii]


def measures_exactly(attack: Attack, shape: Sequence[int]) -> bool:
    return attack.norm != "wasserstein" or math.prod(shape[-2:]) <= EXACT_WASSERSTEIN_PIXELS


def _attack_once(
    model: Classifier, x: Tensor, labels: Tensor, attack: Attack, eps: float, bounds: Bounds | None
) -> Tensor:
    keys: dict[str, Any] = {} if attack.steps is None else {"steps": attack.steps}
    keys["bounds"] = bounds if attack.clip or attack.norm == "wasserstein" else None
    if attack.name == "deepfool":
        return attacks.deepfool_attack(model, x, labels, **keys)
    if attack.norm == "wasserstein":
        move_mass = attacks.wasserstein_attack if attack.name == "wasserstein" else attacks.sinkhorn_attack
        attacked = move_mass(model, x, labels, eps, window=attack.window, **keys)
    else:
        # Without a random start, a sample's result does not depend on its batch.
        attacked = attacks.pgd_attack(model, x, labels, eps, attack.norm, random_start=False, **keys)
    return attacks.pull_back(model, x, labels, attacked)


def _distance(attack: Attack, x: Tensor, eps: float, bounds: Bounds | None) -> Distance:
    if attack.norm != "wasserstein":
        return l2 if attack.norm == "l2" else linf
    if measures_exactly(attack, x.shape):
        return partial(transport.image_distance, bounds=bounds)
    return lambda source, _: torch.full((len(source),), eps, dtype=torch.float64)
