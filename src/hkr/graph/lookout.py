"""Watching torch's kernels under a trace, for writes in place and for reads that the tracer does not see."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hkr.graph.memory import Memory, addresses


class Lookout(TorchDispatchMode):
    """TorchScript, or a tensor inside a slice, would otherwise turn values of the input into constants."""

    def __init__(self, memory: Memory, on_unseen_read: Callable[[str], None]) -> None:
        super().__init__()
        self.memory, self.on_unseen_read = memory, on_unseen_read
        self._call, self._given = "", dict[int, Any]()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled under a trace, and importing dynamo takes a second.

    @contextmanager
    def following(self, call: str, arguments: Any) -> Iterator[None]:
        """Inside, the kernels belong to a recorded call, which may read and write its arguments."""
        self._call, self._given = call, addresses(tree_leaves(arguments))
        try:
            yield
        finally:
            self._given = {}

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, parameters = kwargs or {}, kernel._schema.arguments
        with torch._C.DisableTorchFunction():
            others = addresses(tree_leaves((args, kwargs))).keys() - self._given.keys()
            # A view reads nothing, and `memory` knows what it shows.
            if not kernel.is_view and any(map(self.memory.holds, others)):
                self.on_unseen_read(kernel._opname.strip("_"))
            named = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
            written = [named.get(p.name) for p in parameters if p.alias_info and p.alias_info.is_write]
            for address in addresses(tree_leaves(written)).keys() & self._given.keys():
                self.memory.overwrite(self._given[address], self._call)
            return kernel(*args, **kwargs)
