"""The five attacks by name, each run over a list of radii that keeps every sample's worst case."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import torch
from torch import Tensor

from hkr import attacks, transport
from hkr.accuracy import round_radii, withstands
from hkr.attacks.counterfactual import evidence
from hkr.attacks.scores import Classifier, as_logits, checked_labels
from hkr.attacks.target import prepare
from hkr.attacks.verdict import DISTANCES, AttackResult, Distance, fooling_distance
from hkr.errors import InputError
from hkr.schema import OddSize, Record
from hkr.space import Bounds, InputSpace, Norm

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
    """An attack by `name`, and its settings.

    Args:
        eps: one radius or several. None leaves them to `with_eps`.
        steps: for each radius. None leaves them to the attack.
        clip: whether DeepFool and PGD keep to the bounds. The Wasserstein attacks always do. None
            is False, but lets `hkr attack` keep to a table's valid rows and to a tolerance.
        window: the odd size of the square within which mass moves. None lets it grow with the radius.

    Example:
        Attack(name="pgd_linf", eps=[2 / 255, 8 / 255], steps=100)
    """

    name: Literal["deepfool", "pgd_l2", "pgd_linf", "wasserstein", "sinkhorn"]
    eps: Annotated[list[pydantic.NonNegativeFloat], pydantic.Field(min_length=1)] | None = None
    steps: pydantic.PositiveInt | None = None
    clip: bool | None = True
    window: OddSize | None = None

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

    def searched(self, space: InputSpace) -> InputSpace:
        """The part of `space` in which this attack looks for examples, in the attack's norm."""
        space = space.measured_in(self.norm)
        return space if self.clip or self.norm == "wasserstein" else space.unbounded()

    def check_fits(self, shape: Sequence[int], space: InputSpace) -> None:
        if self.norm == "wasserstein" and not (space.is_bounded and len(shape) == 3):
            raise InputError(
                f"attack={self.name} moves pixel mass, so it needs a model of images with bounds."
            )

    def with_eps(self, model: Classifier, x: Any, bounds: Bounds = None) -> "Attack":
        """Unless given, six round radii that reach about twice the median first-order distance of `x`."""
        if self.eps is not None:
            return self
        if self.norm == "wasserstein":
            return self.model_copy(update={"eps": list(_WASSERSTEIN_EPS)})
        model, x, space = prepare(model, x, bounds)
        f, gradient = evidence(model, x)
        space = self.searched(space)
        gradient = gradient * torch.where(gradient > 0, x > space.low, x < space.high)
        reach = f / gradient.flatten(1).norm(p=2 if self.norm == "l2" else 1, dim=1)
        middle = float(reach[reach.isfinite() & (reach > 0)].median().nan_to_num(1.0))
        return self.model_copy(update={"eps": round_radii(middle)})


def run_attack(model: Classifier, x: Any, y: Any, attack: Attack, bounds: Bounds = None) -> AttackResult:
    """Find each sample's nearest example, as `hkr attack` does.

    An attack with a budget tries the radii from the smallest up, on the samples that still stand, and each
    example is then pulled back toward its source.

    Args:
        model, x, y, bounds: as for `deepfool_attack`.
        attack: which attack, and its radii.

    Returns:
        As `judge` does, with distances in the attack's norm, and a sample that was not fooled unchanged.
        DeepFool has no budget to run out of, so where it finds nothing the outcome is "no answer".

    Example:
        result = run_attack(model, x, y, Attack(name="pgd_l2", eps=[0.5, 1]), bounds=(0, 1))
    """
    model, x, _ = prepare(model, x)
    space = attack.searched(InputSpace.of(bounds, x))
    attack.check_fits(x.shape[1:], space)
    scores = model.float64_scores(x)
    labels = checked_labels(y, scores)
    right = as_logits(scores).argmax(dim=1) == labels
    examples, found = x.clone(), scores.new_full((len(x),), torch.nan)
    for eps in [math.inf] if attack.name == "deepfool" else attack.with_eps(model, x, space).radii:
        rows = (right & found.isnan()).nonzero().squeeze(1)
        if eps == 0 or not len(rows):
            continue
        attacked = _attack_once(model, x[rows], labels[rows], attack, eps, space)
        distance = fooling_distance(model, x[rows], labels[rows], attacked, _distance(attack, x, eps, space))
        fooled = ~distance.isnan()
        examples[rows[fooled]], found[rows] = attacked[fooled], distance
    failed = model.has_gradient(x, among=right & found.isnan() & (attack.name != "deepfool"))
    return AttackResult.of(examples, found, right, failed)


def accuracy_at(result: AttackResult, radii: Sequence[float]) -> list[float]:
    """For each radius, the share of samples that are classified right and withstood the attack that far.

    A sample with the outcome "no answer" has withstood nothing, and counts only at the radius 0.

    Example:
        accuracy_at(run_attack(model, x, y, Attack(name="pgd_l2", eps=[0.5, 1])), [0.5, 1])
    """
    outcome, distance = np.array(result.outcome), result.distance.cpu().numpy()
    return [float(withstands(outcome, distance, eps).mean()) for eps in radii]


def measures_exactly(attack: Attack, shape: Sequence[int]) -> bool:
    return attack.norm != "wasserstein" or math.prod(shape[-2:]) <= EXACT_WASSERSTEIN_PIXELS


def _attack_once(
    model: Classifier, x: Tensor, labels: Tensor, attack: Attack, eps: float, space: InputSpace
) -> Tensor:
    keys: dict[str, Any] = {} if attack.steps is None else {"steps": attack.steps}
    keys["bounds"] = space
    if attack.name == "deepfool":
        return attacks.deepfool_attack(model, x, labels, **keys)
    if attack.norm == "wasserstein":
        move_mass = attacks.wasserstein_attack if attack.name == "wasserstein" else attacks.sinkhorn_attack
        attacked = move_mass(model, x, labels, eps, window=attack.window, **keys)
    else:
        # Without a random start, a sample's result does not depend on its batch.
        attacked = attacks.pgd_attack(model, x, labels, eps, attack.norm, random_start=False, **keys)
    return attacks.pull_back(model, x, labels, attacked)


def _distance(attack: Attack, x: Tensor, eps: float, space: InputSpace) -> Distance:
    if attack.norm != "wasserstein":
        return DISTANCES[attack.norm]
    if measures_exactly(attack, x.shape):
        return partial(transport.image_distance, bounds=space)
    return lambda source, _: torch.full((len(source),), eps, dtype=torch.float64)
