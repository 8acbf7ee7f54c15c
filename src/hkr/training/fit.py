"""From a config and its data to trained weights."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hkr.data import Dataset
from hkr.losses import centre_on_scores
from hkr.training.checkpoints import LastCheckpoint, fingerprint
from hkr.training.config import TrainConfig
from hkr.training.datamodule import TrainingBatches
from hkr.training.initialisation import fit_to_data, input_spread
from hkr.training.measurements import (
    CertifiedAccuracy,
    Measurement,
    RobustnessAgainstOutput,
    WassersteinEstimate,
)
from hkr.training.modules import MODULES
from hkr.training.network import make_network
from hkr.training.precision import gains_from_bfloat16_on_cpu
from hkr.training.trainer import make_trainer
from hkr.training.validation import Validation


class Training:
    """One job's module, data and callbacks. Building it checks the settings and writes nothing."""

    def __init__(self, config: TrainConfig, dataset: Dataset) -> None:
        self.config, self.dataset = config, dataset
        torch.manual_seed(config.seed)
        network = make_network(config.model, dataset)
        self.batches = TrainingBatches(dataset, config)
        examples = self.batches.batch(epoch=0, step=0).inputs
        if (
            config.model.init == "data"
            and config.model.network is None
            and isinstance(network, nn.Sequential)
        ):
            fit_to_data(network, examples)
        spread = input_spread(network, examples)
        self.module = MODULES[config.model.loss](network, config, dataset, spread)
        self.measurements = _measurements(config, dataset)
        self.checkpoint = LastCheckpoint(Path(), config.checkpoint_seconds, fingerprint(dataset))
        callbacks = [Validation(dataset, config), *self.measurements, self.checkpoint]
        with _quiet_lightning():
            self.trainer = make_trainer(
                config.trainer, callbacks, lambda: gains_from_bfloat16_on_cpu(network, examples)
            )

    def fit(self, checkpoint: Path, logger: Any = None) -> float:
        """Train, from `checkpoint` if the config says to resume, and return the seconds that it took."""
        self.checkpoint.path, self.trainer.logger = checkpoint, logger
        resumed = checkpoint if self.config.resume and checkpoint.is_file() else None
        started = time.perf_counter()
        with _quiet_lightning():
            self.trainer.fit(self.module, datamodule=self.batches, ckpt_path=resumed, weights_only=True)
        seconds = time.perf_counter() - started
        self.module.cpu().eval()
        model = self.config.model
        if model.loss == "hinge_kr" and model.lam == 0 and len(self.dataset.classes) == 2:
            with torch.no_grad():
                scores = torch.cat([self.module(x) for x in self.dataset.train.batches(1024)])
            centre_on_scores(self.module.network, scores, torch.from_numpy(self.batches.labels))
        return seconds


def _measurements(config: TrainConfig, dataset: Dataset) -> list[Measurement]:
    settings = config.evaluation
    radius = settings.radii[0] if settings.radii else float(config.model.margin)
    measurements: list[Measurement] = [CertifiedAccuracy(radius, settings.radii)]
    if len(dataset.classes) == 2:
        measurements.append(WassersteinEstimate(settings.wasserstein))
    if settings.attack_samples:
        measurements.append(RobustnessAgainstOutput(settings.attack_samples, settings.attack_validation))
    return measurements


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
