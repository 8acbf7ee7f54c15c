"""From a config and its data to trained weights."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from hkr.config.training import TrainConfig
from hkr.data import Dataset
from hkr.fit.batches import Batches
from hkr.fit.objectives import make_learner
from hkr.fit.precision import gains_from_bfloat16_on_cpu
from hkr.fit.validation import Validation
from hkr.training.checkpoints import LastCheckpoint
from hkr.training.metrics import Tables, make_metrics
from hkr.training.modules import make_module
from hkr.training.trainer import make_trainer
from hkr.training.validation import EpochEnd


class Training:
    """One job's module and callbacks. Building it checks the settings and writes nothing."""

    held_scores = None  # the validation split calibrates its probabilities

    def __init__(self, config: TrainConfig, dataset: Dataset) -> None:
        self.config, self.dataset, self.batches = config, dataset, Batches(dataset, config)
        torch.manual_seed(config.seed)
        self.module = make_module(make_learner(config, dataset, self.batches), self.batches, config)
        self.metrics = make_metrics(config, dataset)
        self.checkpoint = LastCheckpoint(Path(), config.checkpoint_seconds)
        callbacks = [EpochEnd(Validation(config, dataset)), *self.metrics, self.checkpoint]
        with _quiet_lightning():
            self.trainer = make_trainer(
                config.trainer,
                callbacks,
                lambda: gains_from_bfloat16_on_cpu(self.module.network, dataset.train.inputs(slice(1))),
            )

    def fit(self, checkpoint: Path, logger: Any = None) -> float:
        """Train, from `checkpoint` if the config says to resume, and return the seconds that it took."""
        self.checkpoint.path, self.trainer.logger = checkpoint, logger
        resumed = checkpoint if self.config.resume and checkpoint.is_file() else None
        started = time.perf_counter()
        with _quiet_lightning():
            self.trainer.fit(self.module, ckpt_path=resumed, weights_only=True)
        seconds = time.perf_counter() - started
        self.module.learner.finish(self.dataset)
        self.network, self.history = self.module.network, self.module.learner.history
        return seconds

    def findings(self) -> tuple[dict[str, Any], Tables]:
        return {}, {}


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Lightning's banners and tips would bury the one line that a mistake should give."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(LeafSpec|available but not used|with capturable=True)")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
