"""Validation of the frozen model between epochs, and the best weights so far."""

import copy
import math
from typing import Any

from torch import nn

from hkr.data import Dataset, Samples
from hkr.fit.batches import Batches
from hkr.fit.certified import CertifiedSamples, capped_by_class
from hkr.fit.config import FitConfig
from hkr.nn import recompute_means


class Validation:
    """Certifies a fixed part of the validation split. With `model.keep_best`, it keeps the best weights."""

    def __init__(self, config: FitConfig, dataset: Dataset) -> None:
        settings = config.evaluation
        self.samples = validation_samples(config, dataset)
        self.shape, self.keep_best = dataset.preprocessing.shape, config.model.keep_best
        self.radius = settings.radii[0] if settings.radii else float(config.model.margin)
        self.interval = config.trainer.check_val_every_n_epoch or (
            settings.validations and math.ceil(int(config.trainer.max_epochs) / settings.validations)
        )
        self.batches = Batches(dataset, config)
        self.best: dict[str, Any] = {}

    def is_due(self, epochs_done: int, is_last: bool) -> bool:
        return bool(self.interval) and (is_last or epochs_done % self.interval == 0)

    def validate(self, network: nn.Module, row: dict[str, float]) -> CertifiedSamples:
        """Add the validation figures to an epoch's row of the history."""
        recompute_means(network, self.batches.first_inputs(next(network.parameters()).device))
        certified = CertifiedSamples.of(network, self.shape, self.samples)
        row.update(validation_figures(certified, self.radius))
        if self.keep_best and row[self.keep_best] >= self.best.get("value", -math.inf):
            self.best = {"value": row[self.keep_best], "weights": copy.deepcopy(network.state_dict())}
        return certified

    def restore_best(self, network: nn.Module) -> None:
        if self.best:
            network.load_state_dict(self.best["weights"])


def validation_samples(config: FitConfig, dataset: Dataset) -> Samples:
    limit = math.ceil(config.evaluation.validation_samples / len(dataset.classes))
    return dataset.val.subset(capped_by_class(dataset.val.labels, limit))


def validation_figures(certified: CertifiedSamples, radius: float) -> dict[str, float]:
    summary = certified.summary()
    return {
        "val_accuracy": summary["accuracy"],
        "val_balanced_accuracy": summary["balanced_accuracy"],
        "val_radius": summary["balanced_radius"],
        "val_certified_accuracy": certified.balanced(certified.holds_at(radius)),
    }
