"""The four layers of a config, and how a later one overrides an earlier."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

Key = tuple[str, ...]  # not dotted text, since a column's name may hold a dot
DELETED = object()
OPTIMIZER, RATE = ("model", "optimizer"), ("model", "lr")
_FAMILY, _LAYERS = ("model", "family"), ("model", "layers")


class Layer(StrEnum):
    DEFAULT = "default"
    PRESET = "preset"
    EXPERIMENT = "experiment"
    COMMAND_LINE = "command line"


@dataclass(frozen=True)
class Origin:
    """A file, or the command line, with the values that it sets."""

    layer: Layer
    values: dict[Key, Any] = field(repr=False)
    file: str = ""  # as Hydra names it, such as model/hkr_mlp
    is_users: bool = False

    @property
    def group(self) -> str:
        return self.file.rpartition("/")[0].partition("/")[0]

    def __str__(self) -> str:
        return f"{self.layer}: {'your ' * self.is_users}{self.file}.yaml" if self.file else self.layer


def merge(origins: Iterable[Origin]) -> tuple[dict[Key, Any], dict[Key, Origin]]:
    """Each key's last value, and where it came from."""
    values: dict[Key, Any] = {}
    came_from: dict[Key, Origin] = {}
    for origin in origins:
        changes = origin.values
        switches = changes.get(OPTIMIZER, values.get(OPTIMIZER)) != values.get(OPTIMIZER)
        if switches and origin.layer in (Layer.EXPERIMENT, Layer.COMMAND_LINE):
            changes = {RATE: "auto", **changes}  # the rate so far was meant for the other optimiser
        for key, value in changes.items():
            for other in [other for other in values if other != key and _overlap(key, other)]:
                del values[other]
            values[key], came_from[key] = value, origin
    return {key: value for key, value in values.items() if value is not DELETED}, came_from


def without_layers_of_another_family(files: list[Origin]) -> list[Origin]:
    """An experiment's layers would leave `model=hkr_cnn` without a convolution, or give an MLP some."""
    is_cnn = merge(files)[0].get(_FAMILY) == "cnn"
    return [
        replace(file, values={key: value for key, value in file.values.items() if key != _LAYERS})
        if file.group == "experiment" and ("C" in str(file.values.get(_LAYERS)).upper()) != is_cnn
        else file
        for file in files
    ]


def flatten(tree: Any, key: Key = ()) -> dict[Key, Any]:
    if not isinstance(tree, Mapping):
        return {key: tree}
    return {leaf: value for name in tree for leaf, value in flatten(tree[name], (*key, str(name))).items()}


def nest(values: Mapping[Key, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (*parents, name), value in values.items():
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = value
    return tree


def _overlap(first: Key, second: Key) -> bool:
    return first[: len(second)] == second[: len(first)]
