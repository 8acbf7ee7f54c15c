"""Sources of training data: each is one record of settings, in one file, with a `load` method."""

import abc
import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pydantic

from hkr.data.folds import Fold
from hkr.data.samples import Dataset
from hkr.data.splits import TEST, TRAIN
from hkr.errors import InputError, did_you_mean
from hkr.lazy import import_named
from hkr.schema import Record, parse

BUILT_IN = {
    "celeba_mustache": "celeba.CelebaMustache",
    "cifar10": "cifar10.Cifar10",
    "fashion_mnist": "mnist.FashionMnist",
    "folder": "folder.Folder",
    "mnist": "mnist.Mnist",
    "mnist_08": "mnist_08.Mnist08",
    "npz": "npz.Npz",
    "table": "table.Table",
    "two_moons": "two_moons.TwoMoons",
}


class Source(Record):
    """The `data` node of a config. A subclass adds its settings as fields."""

    source: str = ""
    seed: pydantic.NonNegativeInt = 0

    @abc.abstractmethod
    def load(self) -> Dataset: ...

    def load_fold(self, fold: Fold) -> Dataset:
        """One fold of the training split. The validation split and the preprocessing stay."""
        train = (whole := self.load()).train
        sides = fold.split(np.asarray(train.labels), train.groups, train.times, self.seed)
        return replace(whole, train=train.subset(sides == TRAIN), test=train.subset(sides == TEST))


def load(config: Mapping[str, Any], *, trusted: bool = True, fold: Fold | None = None) -> Dataset:
    """Load the data that a `data` node describes. An untrusted one imports and downloads nothing."""
    kind = _source_type(str(config.get("source")), trusted)
    if not trusted and "download" in kind.model_fields:
        config = {**config, "download": False}
    source = parse(kind, dict(config), "data")
    return source.load() if fold is None else source.load_fold(fold)


def _source_type(name: str, trusted: bool) -> type[Source]:
    if name in BUILT_IN:
        return pkgutil.resolve_name(f"{__name__}.{BUILT_IN[name]}")
    if "." not in name:
        raise InputError(f"data.source={name} is not a known source.{did_you_mean(name, BUILT_IN)}")
    if not trusted:
        raise InputError(
            f"This run's data came from your own source '{name}', and no code that a run folder names "
            "is imported: give the samples with input=PATH."
        )
    kind = import_named("data.source", name)
    if not (isinstance(kind, type) and issubclass(kind, Source)):
        raise InputError(f"data.source={name} must be a subclass of hkr.data.Source.")
    return kind
