"""A graph as plain data and named tensors, which is how run folders store it."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from hkr.graph.graph import Graph, Node
from hkr.ops.base import STORED_TYPES


def describe(graph: Graph) -> dict[str, Any]:
    """The graph, without the tensors of its `state_dict()`, as JSON can hold it."""
    operations = [
        {"type": operation.stored_as, "sources": sources, **operation.settings(operation)}
        for operation, sources, _ in graph.nodes
    ]
    return {"input_shape": graph.input_shape, "operations": operations}


def rebuild(description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Graph:
    """The graph that `describe` described."""
    states: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        index, _, name = key.partition(".")
        states[index][name] = tensor
    nodes = []
    for number, entry in enumerate(description["operations"]):
        settings = {name: _as_tuple(value) for name, value in entry.items()}
        kind, sources = settings.pop("type"), settings.pop("sources")
        if kind not in STORED_TYPES:
            raise ValueError(f"unknown operation {kind!r}")
        nodes.append(Node(STORED_TYPES[kind].restore(settings, states.pop(str(number), {})), sources))
    if states:
        raise ValueError(f"no operation takes the weights of {next(iter(states))!r}")
    return Graph(nodes, _as_tuple(description["input_shape"])).eval()


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
