"""The end of an epoch: its row of the history, and the best weights so far."""

import copy
import math
from typing import Any

import pytorch_lightning as pl

from hkr.data import Dataset
from hkr.training.assessment import Assessment, capped_by_class
from hkr.training.config import TrainConfig
from hkr.training.measurements import Measurement
from hkr.training.schedule import is_last_epoch


class Validation(pl.Callback):
    """Ends each epoch's row of the history. With `model.stop_on`, it keeps the best validated weights."""

    def __init__(self, dataset: Dataset, config: TrainConfig) -> None:
        limit = math.ceil(config.evaluation.validation_samples / len(dataset.classes))
        self.samples = dataset.val.subset(capped_by_class(dataset.val.labels, limit))
        self.shape, self.stop_on = dataset.preprocessing.shape, config.model.stop_on
        self.interval, self.validations = (
            config.trainer.check_val_every_n_epoch,
            config.evaluation.validations,
        )
        self.best: dict[str, Any] = {}

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        row = module.finish_epoch()
        if trainer.is_global_zero and self._is_due(trainer):
            assessment = Assessment.of(module.network, self.shape, self.samples)
            for callback in trainer.callbacks:
                if isinstance(callback, Measurement):
                    row.update(callback.on_validation_assessed(assessment))
            if self.stop_on and row[self.stop_on] >= self.best.get("value", -math.inf):
                self.best = {
                    "value": row[self.stop_on],
                    "weights": copy.deepcopy(module.network.state_dict()),
                }
        for logger in trainer.loggers:
            logger.log_metrics(row, step=trainer.global_step)

    def on_fit_end(self, trainer: Any, module: Any) -> None:
        if self.best:
            module.network.load_state_dict(self.best["weights"])

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict

    def _is_due(self, trainer: Any) -> bool:
        if not (self.interval or self.validations):
            return False
        interval = self.interval or math.ceil(trainer.max_epochs / self.validations)
        return (trainer.current_epoch + 1) % interval == 0 or is_last_epoch(trainer)
