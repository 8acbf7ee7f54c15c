"""Callbacks that run the training: validation, checkpoints and the progress bar."""

import copy
import math
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO
from tqdm import tqdm

from hkr.data import Dataset
from hkr.errors import InputError
from hkr.files import atomic_path
from hkr.training.assessment import Assessment, capped_by_class
from hkr.training.config import TrainConfig
from hkr.training.measurements import Measurement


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
        return (trainer.current_epoch + 1) % interval == 0 or _is_last_epoch(trainer)


class LastCheckpoint(pl.callbacks.Checkpoint):
    """Saves at the end of an epoch, at most every `seconds`, and at the end of the last one.

    `fingerprint` stands for the data, so that a run is not resumed on other samples.
    """

    def __init__(self, path: Path, seconds: float, fingerprint: str) -> None:
        self.path, self.seconds, self.fingerprint = path, seconds, fingerprint
        self.saved_at = time.time()

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        # Saving involves every process, so one clock decides for all.
        if trainer.strategy.broadcast(time.time() - self.saved_at >= self.seconds) or _is_last_epoch(trainer):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved_at = time.time()

    def state_dict(self) -> dict[str, Any]:
        return {"fingerprint": self.fingerprint}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["fingerprint"] != self.fingerprint:
            raise InputError(
                f"The data has changed since {self.path} was saved. Start anew with overwrite=true."
            )


class WholeCheckpoints(TorchCheckpointIO):
    """Writes a checkpoint whole or not at all, and reads one without running code from it."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic_path(Path(path)) as partial, partial.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch hides a full disk behind its own error
                raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except Exception:
            raise InputError(
                f"{path} is damaged, or is not a checkpoint. Start anew with overwrite=true."
            ) from None


class ProgressBar(pl.callbacks.ProgressBar):
    """One bar for the whole run: an epoch of a small table is a single step."""

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self.bar = tqdm(
            desc="Training",
            total=trainer.estimated_stepping_batches,
            initial=trainer.global_step,
            unit="step",
            mininterval=0.5,
            disable=not trainer.is_global_zero,
        )

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        self.bar.update(trainer.global_step - self.bar.n)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        row = module.history[-1]
        if "val_radius" in row:
            self.bar.set_postfix_str(f"validation accuracy {row['val_balanced_accuracy']:.2%}", refresh=False)

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    def enable(self) -> None:
        """Whether the bar shows is decided by the rank, when training starts."""

    disable = enable


def _is_last_epoch(trainer: Any) -> bool:
    return trainer.should_stop or trainer.global_step >= trainer.estimated_stepping_batches
