"""From a module to a draft of its graph. Layers that are known by their exact type need no tracing."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from hkr.graph.calls.layers import IN_TRAINING, normalising_steps
from hkr.graph.draft import Draft
from hkr.graph.graph import INPUT, Graph
from hkr.graph.running import spare_buffers
from hkr.graph.tracing import trace
from hkr.ops import Clamp, NotCertifiable, Operation, Shape
from hkr.ops.base import OPERATION_OF, as_operation


def _dropout(layer: Any) -> list[Operation]:
    if layer.training and layer.p:
        raise ValueError(f"it is random {IN_TRAINING}")
    return []


def _batch_norm(layer: Any) -> list[Operation]:
    statistics = layer.running_mean, layer.running_var, layer.weight, layer.bias
    return normalising_steps(*statistics, layer.training, layer.eps)


# torch's layers that are no operation themselves, but a few or none.
_SEVERAL: dict[type, Callable[[Any], list[Operation]]] = {
    nn.Identity: lambda layer: [],
    **dict.fromkeys((nn.Dropout, nn.Dropout1d, nn.Dropout2d), _dropout),
    **dict.fromkeys((nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm), _batch_norm),
    **dict.fromkeys((nn.Hardtanh, nn.ReLU6), lambda layer: [Clamp(layer.min_val, layer.max_val)]),
}

# They derive a weight and never see the input.
_WEIGHT_HOOKS = SpectralNorm, WeightNorm


def capture(network: nn.Module, input_shape: Shape | None) -> Draft:
    if nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks:
        raise NotCertifiable("A global forward hook is registered, and a hook can change any layer's output")
    for name, layer in network.named_modules():
        if layer._forward_hooks or not all(_are_weight_hooks(layer)):
            raise NotCertifiable(f"{_title(layer, name)} has a forward hook, which can change its output")
        if isinstance(layer, torch.jit.ScriptModule):
            raise NotCertifiable(
                f"{_title(layer, name)} is TorchScript; give the module that it was made from"
            )
    capturing = _Capture(Draft(input_shape), {id(layer): name for name, layer in network.named_modules()})
    with spare_buffers(network):
        capturing.draft.output = capturing.add(network, INPUT)
    return capturing.draft


def unwrapped(layer: nn.Module) -> nn.Module:
    """The module inside any wrappers that only change where or how fast it runs."""
    compiled = getattr(sys.modules.get("torch._dynamo"), "OptimizedModule", None)
    if type(layer) in (nn.DataParallel, nn.parallel.DistributedDataParallel, compiled):
        return unwrapped(next(layer.children()))
    return layer


def has_frozen_copy(layer: nn.Module) -> bool:
    # An inherited `frozen_copy` would not know what a subclass changed.
    return "frozen_copy" in vars(type(layer)) and not _is_patched(layer)


class _Capture:
    def __init__(self, draft: Draft, names: dict[int, str]) -> None:
        self.draft, self.names = draft, names

    def add(self, layer: nn.Module, source: int, name: str = "") -> int:
        """Add what `layer` computes from the place `source`, and return the place of its output."""
        layer, draft = unwrapped(layer), self.draft
        name = self.names.get(id(layer), name)
        if has_frozen_copy(layer):
            return self.add(type(layer).frozen_copy(layer), source, name)  # type: ignore[attr-defined]
        if type(layer) is nn.Sequential and not _is_patched(layer):
            for child in layer:
                source = self.add(child, source, name)
            return source
        if type(layer) is Graph:
            return self._add_graph(layer, source)
        if _is_plain(layer):
            try:
                return self._add_plain(layer, source, name)
            except NotCertifiable:
                # Tracing follows uneven windows too.
                if type(layer) not in (nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d):
                    raise
        if not draft.shapes:
            raise NotCertifiable(
                f"{_title(layer, name)} must be traced, and that takes the shape of a sample: "
                "call hkr.freeze(network, input_shape)"
            )
        draft.needs_its_shape = True
        return trace(self, layer, source, dict.fromkeys(_whole_layers(layer.children())))

    def _add_plain(self, layer: nn.Module, source: int, origin: str) -> int:
        self.draft.origin = origin
        try:
            operations = _SEVERAL[type(layer)](layer) if type(layer) in _SEVERAL else [as_operation(layer)]
        except ValueError as error:
            raise NotCertifiable(f"{_title(layer, origin)}: {error}") from None
        for operation in operations:
            source = self.draft.add(operation, source)
        return source

    def _add_graph(self, graph: Graph, source: int) -> int:
        if graph.input_shape is not None and source == INPUT and not self.draft.shapes:
            self.draft.shapes = [graph.input_shape]
        if self.draft.shapes:
            graph.check_input(self.draft.shapes[source])
        self.draft.needs_its_shape |= graph.input_shape is not None and bool(self.draft.shapes)
        places = [source]
        for operation, sources, self.draft.origin in graph.nodes:
            places.append(self.draft.add(as_operation(operation), *(places[place] for place in sources)))
        return places[-1]


def _whole_layers(layers: Iterable[nn.Module]) -> Iterator[nn.Module]:
    """Those that tracing would follow only approximately, or less tightly. torch's own it follows exactly."""
    for layer in layers:
        if (
            has_frozen_copy(layer)
            or type(layer) is Graph
            or (isinstance(layer, Operation) and _is_plain(layer))
        ):
            yield layer
        else:
            yield from _whole_layers(layer.children())


def _is_plain(layer: nn.Module) -> bool:
    return (type(layer) in OPERATION_OF or type(layer) in _SEVERAL) and not _is_patched(layer)


def _is_patched(layer: nn.Module) -> bool:
    """Whether the instance has a method of its own in place of its class's, or a hook sets its weight."""
    own = (callable(v) and callable(getattr(type(layer), name, None)) for name, v in vars(layer).items())
    return any(own) or any(_are_weight_hooks(layer))


def _are_weight_hooks(layer: nn.Module) -> list[bool]:
    return [type(hook) in _WEIGHT_HOOKS for hook in layer._forward_pre_hooks.values()]


def _title(layer: nn.Module, name: str) -> str:
    return type(layer).__name__ + (f" ({name})" if name else "")
