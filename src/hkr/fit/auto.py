"""The values of settings left at `auto`, from the shape, size and scale of the training data."""

import math
from typing import Any, TypeVar

import numpy as np

from hkr.data import Dataset
from hkr.errors import InputError
from hkr.fit.config import FitConfig
from hkr.fit.margin import auto_margin

_VALUES_A_BATCH = 1 << 23

Config = TypeVar("Config", bound=FitConfig)


def resolve_auto(config: Config, dataset: Dataset, select: bool = False) -> Config:
    """The config with a value in place of each `auto`, but for those that `select` leaves to a search."""
    axes, decided = len(dataset.preprocessing.shape) - 1, dict[str, Any](select=select)
    if config.model.balance == "auto":
        decided["balance"] = not select or axes == 2
    if config.model.family == "auto":
        decided |= {"family": "cnn", "name": "hkr_cnn"} if select and axes else {"family": "mlp"}
    config = config.model_copy(update={"model": config.model.model_copy(update=decided)})
    if select:
        return config
    model, samples, shape = config.model, len(dataset.train), dataset.preprocessing.shape
    counts = np.bincount(np.asarray(dataset.train.labels))
    chosen: dict[str, Any] = {}
    if model.layers == "auto":
        chosen["layers"] = _dense_layers(samples) if model.family == "mlp" else _conv_layers(shape)
    if model.batch_size == "auto":
        usual = 128 if model.family == "cnn" else 256 if samples < 20_000 else 512
        chosen["batch_size"] = min(usual, max(4, _VALUES_A_BATCH // math.prod(shape)))
    if model.lam == "auto":
        chosen["lam"] = 25.0 if dataset.preprocessing.bounds is None else 100.0
    if model.margin == "auto":
        chosen["margin"] = float(f"{auto_margin(config, dataset):.3g}") if model.loss == "hinge_kr" else 0.0
    if model.rare_margin == "auto":
        # The fewer samples a class has, the nearer its unseen ones come to the boundary.
        scarcity = min(1.0, math.sqrt(500 / counts.min()))
        chosen["rare_margin"] = round(scarcity / 4, 2) if model.margin == "auto" and model.balance else 0.0
    model, trainer = model.model_copy(update=chosen), config.trainer
    if trainer.max_epochs == "auto":
        trainer = trainer.model_copy(update={"max_epochs": _epochs(counts, int(model.batch_size))})
    return config.model_copy(update={"model": model, "trainer": trainer})


def _epochs(counts: np.ndarray, batch_size: int) -> int:
    """Little data is best stopped early, and a rare class is little data. Much needs ten passes."""
    samples = len(counts) ** 2 / (1 / counts).sum()  # a balanced set of this size tells as much
    steps = max(60, min(samples / 4, 1000), min(10 * samples / batch_size, 10_000))
    return math.ceil(steps / max(1, counts.sum() // batch_size))


def _dense_layers(samples: int) -> str:
    return "D64-D64" if samples < 1000 else "D128-D128-D128" if samples < 20_000 else "D256-D256-D256"


def _conv_layers(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        raise InputError(f"A convolutional model needs images or signals, not vectors of {shape[0]} values.")
    if len(shape) == 2:
        return "C8-C8-C8-D128"
    layers, side, width = [], max(shape[1:]), 16
    while side > 8:
        layers += ["U", f"C{width}"] + [f"C{width}"] * (side <= 32)
        side, width = math.ceil(side / 2), min(64, 2 * width)
    return "-".join([*(layers or ["C16", "C16"]), "D128", "D128"])
