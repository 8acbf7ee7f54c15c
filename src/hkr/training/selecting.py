"""`model.select=true`: a search in place of Lightning's loop, with the results that a job expects."""

import logging
import time
from pathlib import Path
from typing import Any

from hkr.config.training import TrainConfig
from hkr.data import Dataset
from hkr.fit.certified import CertifiedSamples
from hkr.fit.deciding import HeldScores
from hkr.fit.selecting import search_for
from hkr.fit.validation import validation_figures, validation_samples
from hkr.training.metrics import Tables, make_metrics


class Selecting:
    """It has the interface of `Training`. The search takes seconds, so it keeps no checkpoint."""

    def __init__(self, config: TrainConfig, dataset: Dataset) -> None:
        self.config, self.dataset, self.metrics = config, dataset, make_metrics(config, dataset)

    def fit(self, checkpoint: Path, logger: Any = None) -> float:
        search: Any = search_for(self.dataset, self.config)
        started = time.perf_counter()
        self.selection = search(self.dataset, self.config)
        seconds = time.perf_counter() - started
        logging.getLogger("hkr").info("%s", self.selection.account())
        self.network = self.selection.network
        held = self.dataset.train.subset(self.selection.held_rows.numpy())
        self.held_scores = HeldScores.of(self.selection.chosen.logits / self.selection.scale, held)
        row: dict[str, float] = {"epoch": 1}
        # The search has not seen the validation split, so these figures can compare a sweep's jobs.
        if (settings := self.config.evaluation).validations:
            samples = validation_samples(self.config, self.dataset)
            certified = CertifiedSamples.of(self.network, self.dataset.preprocessing.shape, samples)
            row |= validation_figures(certified, settings.radii[0] if settings.radii else 0)
            for metric in self.metrics:
                row |= metric.on_validation_certified(certified)
        self.history = [row]
        if logger:
            logger.log_metrics(row)
        return seconds

    def findings(self) -> tuple[dict[str, Any], Tables]:
        """Further entries of metrics.json, and further tables."""
        return {"selection": self.selection.account()}, {"selection": self.selection.table()}
