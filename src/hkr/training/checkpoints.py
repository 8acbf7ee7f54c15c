"""When a checkpoint is saved, and how it is written and read."""

import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from hkr.errors import InputError
from hkr.files import atomic_path
from hkr.training.validation import is_last_epoch


class LastCheckpoint(pl.callbacks.Checkpoint):
    """Saves at the end of an epoch, at most every `seconds`, and at the end of the last one."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds = path, seconds
        self.saved_at = time.time()

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        # Saving involves every process, so one clock decides for all.
        if trainer.strategy.broadcast(time.time() - self.saved_at >= self.seconds) or is_last_epoch(trainer):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved_at = time.time()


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
