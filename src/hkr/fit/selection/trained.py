"""Candidates for signals and images that the plain loop trains, one fold after the other."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from hkr.data import Dataset, Samples
from hkr.decisions.calibration import class_scores
from hkr.fit.config import FitConfig
from hkr.fit.loop import fit
from hkr.fit.selection.merging import linear
from hkr.fit.selection.problem import Folds
from hkr.fit.selection.trials import HeldOut, Trial

_BATCH_SIZE = 32
_POSITIONS_A_BATCH = 1 << 14  # long signals come in smaller batches, which take no longer
_HOPELESS = 1.5  # standard errors behind the rival


@dataclass(frozen=True)
class Trained:
    """The network that the keys `model` and `augment` describe. Without `steps`, the epochs are `auto`."""

    name: str
    dataset: Dataset
    config: FitConfig
    model: dict[str, Any]
    augment: dict[str, Any]
    steps: int | None = None

    def __str__(self) -> str:
        return self.name

    @classmethod
    def usual(cls, dataset: Dataset, config: FitConfig) -> "Trained":
        model = {"family": "cnn"}
        return cls("the CNN of layers=auto", dataset, config, model, {})

    @classmethod
    def pooled(cls, dataset: Dataset, config: FitConfig, margin: float, steps: int) -> "Trained":
        """`hkr.models.pooled_network` under a soft hinge, on shifted samples, and mirrored ones of images."""
        margin, (_, *sides) = float(f"{margin:.3g}"), dataset.preprocessing.shape
        batch_size = min(_BATCH_SIZE, max(1, _POSITIONS_A_BATCH // sides[0]))
        model = {
            "network": "hkr.models.pooled_network",
            "batch_size": batch_size,
            **{"lam": math.inf, "margin": margin, "temperature": margin},
        }
        augment = {"shift": min(4, max(sides) // 16), "flip": len(sides) == 2}
        return cls(f"pooled network, margin {margin:g}", dataset, config, model, augment, steps)

    def fit(self, samples: Samples, weights: Tensor | None = None) -> nn.Sequential:
        """With a plain head, into which the calibration can go. `model.balance` stands for the weights."""
        steps_per_epoch = max(1, len(samples) // self.model.get("batch_size", 1))
        epochs = math.ceil(self.steps / steps_per_epoch) if self.steps else "auto"
        config = FitConfig.model_validate(
            {
                "seed": self.config.seed,
                "tolerance": self.config.tolerance,
                "model": {**self.model, "select": False, "balance": self.config.model.balance},
                "augment": self.augment,
                "trainer": {"max_epochs": epochs},
                "evaluation": {"validations": 0},
            }
        )
        network: Any = fit(replace(self.dataset, train=samples), config).network
        head = network[-1].frozen_copy()
        network[-1] = linear(head.weight, torch.zeros(len(head.weight)) if head.bias is None else head.bias)
        return network.requires_grad_(False)


def try_trained(
    recipe: Trained, samples: Samples, folds: Folds, held: HeldOut, rival: Trial[Any]
) -> Trial[Trained] | None:
    """None if it falls far behind the `rival` before the last fold. `samples` are the problem's rows."""
    scores: list[Tensor] = []
    heads: list[Tensor] = []
    for rows, x in zip(folds.trained, held.inputs, strict=True):
        if scores and _is_hopeless(torch.cat(scores), rival.logits, held):
            return None
        network: Any = recipe.fit(samples.subset(rows.numpy()))
        scores.append(torch.cat([network(part) for part in x.split(_BATCH_SIZE)]))
        heads.append(network[-1].weight)
    return held.trial(recipe, scores, heads)


def _is_hopeless(scores: Tensor, rival_scores: Tensor, held: HeldOut) -> bool:
    """On the held-out rows so far."""
    seen = slice(len(scores))
    own, rivals = (
        (class_scores(each[seen]).argmax(1) == held.y[seen]).double() for each in (scores, rival_scores)
    )
    lags = held.shares[seen] * (rivals - own)
    return bool(lags.sum() > _HOPELESS * lags.norm())
