"""Which value each tensor of a traced forward pass holds, also after writes in place."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hkr.graph.values import Unbounded, Value


class Memory:
    """Tensors are told apart by the memory that they show, since one may be reached by many names."""

    def __init__(self) -> None:
        self._views: dict[int, dict[Any, Value]] = {}
        self._last_writes: dict[int, str] = {}
        self._kept: list[Any] = []  # so that no address is used twice

    def read(self, tensor: Any) -> Any:
        """The value of a tensor that depends on the input. Anything else is returned as it is."""
        if not has_memory(tensor):
            return tensor
        address, view = _locate(tensor)
        if address not in self._views:
            return tensor
        if view in self._views[address]:
            return self._views[address][view]
        writer = self._last_writes.get(address, "a call that cannot be traced")
        return Unbounded(
            f"{writer}: it writes in place to a tensor that has an alias, which is read afterwards"
        )

    def holds(self, address: int) -> bool:
        return address in self._views

    def bind(self, tensor: Tensor, value: Value) -> None:
        if has_memory(tensor):
            address, view = _locate(tensor)
            self._views.setdefault(address, {})[view] = value
            self._kept.append(tensor.untyped_storage())

    def overwrite(self, tensor: Tensor, writer: str) -> None:
        """Forget what every view of this tensor's memory held."""
        address, _ = _locate(tensor)
        self._views[address], self._last_writes[address] = {}, writer
        self._kept.append(tensor.untyped_storage())


def has_memory(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and value.numel() > 0


def addresses(values: Iterable[Any]) -> dict[int, Tensor]:
    """The tensors among `values`, by where their memory starts."""
    return {_locate(value)[0]: value for value in values if has_memory(value)}


def _locate(tensor: Tensor) -> tuple[int, Any]:
    view = tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype
    return tensor.untyped_storage().data_ptr(), view
