"""The progress bar."""

from typing import Any

import pytorch_lightning as pl
from tqdm import tqdm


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
        row = module.learner.history[-1]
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
