"""Sources of training data: each is one record of settings, in one file, with a `load` method."""

import abc
import pkgutil
from collections.abc import Mapping
from typing import Any

import pydantic

from hkr.data.samples import Dataset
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


def load(config: Mapping[str, Any], *, trusted: bool = True) -> Dataset:
    """Load the data that a `data` node describes. An untrusted one imports and downloads nothing."""
    kind = _source_type(str(config.get("source")), trusted)
    if not trusted and "download" in kind.model_fields:
        config = {**config, "download": False}
    return parse(kind, dict(config), "data").load()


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
