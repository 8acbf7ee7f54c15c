"""The end of an epoch: its row of the history, with the figures of every metric when validation is due."""

from typing import Any

import pytorch_lightning as pl

from hkr.fit.validation import Validation
from hkr.training.metrics import Metric


class EpochEnd(pl.Callback):
    def __init__(self, validation: Validation) -> None:
        self.validation = validation

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        row = module.learner.finish_epoch(trainer.strategy.reduce)
        if trainer.is_global_zero and self.validation.is_due(row["epoch"], is_last_epoch(trainer)):
            certified = self.validation.validate(module.network, row)
            for callback in trainer.callbacks:
                if isinstance(callback, Metric):
                    row.update(callback.on_validation_certified(certified))
        for logger in trainer.loggers:
            logger.log_metrics(row, step=trainer.global_step)

    def on_fit_end(self, trainer: Any, module: Any) -> None:
        self.validation.restore_best(module.network)

    def state_dict(self) -> dict[str, Any]:
        return self.validation.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.validation.best = state_dict


def is_last_epoch(trainer: Any) -> bool:
    return trainer.should_stop or trainer.global_step >= trainer.estimated_stepping_batches
