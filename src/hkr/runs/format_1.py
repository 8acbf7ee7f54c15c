"""Format 1 stored nested `Sequential`s. It is migrated in memory, since checksums seal its files."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor


def migrate(
    content: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The content of model.json and the weights, as format 2 has them."""
    layers = list(_leaves(content["layers"], prefix=""))
    operations = [{**layer, "sources": [index]} for index, (_, layer) in enumerate(layers)]
    numbers = {prefix: index for index, (prefix, _) in enumerate(layers)}
    weights = {}
    for key, tensor in tensors.items():
        name = key.rpartition(".")[2]
        weights[f"{numbers[key.removesuffix(name)]}.{name}"] = tensor
    rest = {key: value for key, value in content.items() if key != "layers"}
    return {**rest, "format_version": 2, "graph": {"input_shape": None, "operations": operations}}, weights


def _leaves(layer: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if layer["type"] == "torch.Sequential":
        for index, child in enumerate(layer["layers"]):
            yield from _leaves(child, f"{prefix}{index}.")
    elif layer["type"] != "torch.Identity":
        yield prefix, layer
