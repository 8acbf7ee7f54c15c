"""The values of settings left at `auto`, from the shape, size and scale of the training data."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hkr.data import Dataset, Samples
from hkr.errors import InputError
from hkr.nn import freeze
from hkr.training.config import TrainConfig
from hkr.training.network import make_embedding

_QUERIES = 256
_REFERENCE_VALUES = 1 << 26


def resolve_auto(config: TrainConfig, dataset: Dataset) -> TrainConfig:
    """The config with a number, or a list of layers, in place of each `auto` of the model and epochs."""
    model, samples, shape = config.model, len(dataset.train), dataset.preprocessing.shape
    chosen: dict[str, Any] = {}
    if model.layers == "auto":
        chosen["layers"] = _dense_layers(shape, samples) if model.family == "mlp" else _conv_layers(shape)
    if model.batch_size == "auto":
        chosen["batch_size"] = 128 if model.family == "cnn" else 256
    if model.lam == "auto":
        chosen["lam"] = 50.0
    if model.margin == "auto":
        is_used = model.loss == "hinge_kr"
        chosen["margin"] = float(f"{_margin(config, dataset):.3g}") if is_used else 0.0
    model = model.model_copy(update=chosen)
    trainer = config.trainer
    if trainer.max_epochs == "auto":
        steps = min(max(300, 10 * samples // int(model.batch_size)), 20_000)
        trainer = trainer.model_copy(
            update={"max_epochs": math.ceil(steps / max(1, samples // int(model.batch_size)))}
        )
    return config.model_copy(update={"model": model, "trainer": trainer})


def _margin(config: TrainConfig, dataset: Dataset) -> float:
    if config.model.embedding is None:
        return class_gap(dataset.train, config.seed) / 4
    torch.manual_seed(config.seed)
    embedding = freeze(make_embedding(config.model.embedding, dataset))
    return class_gap(dataset.train, config.seed, embedding) / 2


def class_gap(
    samples: Samples, seed: int, features: Callable[[Tensor], Tensor] = lambda x: x.flatten(1)
) -> float:
    """The median distance from a sample to the nearest one of another class, with classes weighed alike."""
    generator, labels = np.random.default_rng(seed), np.asarray(samples.labels)
    weights = 1 / np.bincount(labels)[labels]
    queries = generator.choice(len(labels), _QUERIES, p=weights / weights.sum())
    points = features(samples.inputs(queries))
    others = generator.permutation(len(labels))[: min(20_000, _REFERENCE_VALUES // points.shape[1])]
    references = np.union1d(others, queries)
    centre, nearest = points.mean(0), torch.full((_QUERIES,), math.inf)
    for rows in np.array_split(references, math.ceil(len(references) / 1024)):
        distances = torch.cdist(points - centre, features(samples.inputs(rows)) - centre)
        same_class = torch.from_numpy(labels[queries, None] == labels[rows])
        nearest = torch.minimum(nearest, distances.masked_fill_(same_class, math.inf).amin(1))
    # Equal samples with different labels say nothing about the scale.
    apart = nearest[nearest > 1e-3 * (points - centre).norm(dim=1).mean()]
    return float(apart.median() if len(apart) else (points - centre).norm(dim=1).mean() / 2)


def _dense_layers(shape: tuple[int, ...], samples: int) -> str:
    width = 128 if samples < 20_000 else 256
    return "-".join([f"D{width}"] * 3)


def _conv_layers(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        raise InputError(f"A convolutional model needs images or signals, not vectors of {shape[0]} values.")
    if len(shape) == 2:
        return "C8-C8-C8-D128"
    layers, side, width = [], max(shape[1:]), 16
    while side > 8:
        layers += ["U", f"C{width}"] + [f"C{width}"] * (side <= 32)
        side, width = math.ceil(side / 2), min(64, 2 * width)
    return "-".join([*(layers or ["C16", "C16"]), "D128"])
