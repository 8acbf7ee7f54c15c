"""Running a forward pass on real tensors, and recording the calls that depend on the input.

All else, such as a weight that the module derives, is simply computed and becomes a constant. So a layer is
known by what it computes, whatever its class.
"""

import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from hkr.graph.calls import HANDLERS
from hkr.graph.calls.moves import MOVES, move
from hkr.graph.draft import Draft
from hkr.graph.lookout import Lookout
from hkr.graph.memory import Memory, has_memory
from hkr.graph.running import placed_like
from hkr.graph.values import BATCH, Selection, Squares, Trace, Unbounded, Value
from hkr.ops import NotCertifiable

# They tell nothing about the values of their first argument.
_DESCRIPTIONS = {
    *("shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "len", "stride", "is_contiguous"),
    *("dtype", "device", "layout", "is_cuda", "is_cpu", "is_mps", "is_meta", "is_sparse", "is_nested"),
    *("is_floating_point", "is_complex", "is_quantized", "is_leaf", "grad_fn", "get_device", "repr", "hash"),
    *("zeros_like", "ones_like", "empty_like", "full_like", "new_zeros", "new_ones", "new_empty", "new_full"),
    *("new_tensor", "element_size", "requires_grad", "type"),
}
_WRITE_UNANNOUNCED = {"batch_norm", "instance_norm"}  # to their running statistics
_FRAMEWORK = (str(Path(torch.__file__).parent), str(Path(__file__).parent))


class Host(Protocol):
    """What a trace adds to. `names` are those of the network's modules, by their id."""

    draft: Draft
    names: dict[int, str]

    def add(self, layer: nn.Module, source: int) -> int: ...


def trace(host: Host, module: nn.Module, source: int, layers: Iterable[nn.Module]) -> int:
    """Add what `module` computes from the place `source`. The host adds each call of one of `layers`."""
    tracer = _Tracer(host, type(module).__name__)
    input = placed_like(module, torch.rand(BATCH, *host.draft.shapes[source]))
    tracer.memory.bind(input, Selection(tracer.trace, source))
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(tracer.enter_layer, with_kwargs=True))
            hooks.enter_context(layer.register_forward_hook(tracer.leave_layer))
        try:
            with tracer, tracer.lookout:
                output = module(input)
        except Exception as error:
            cause = f"{type(module).__name__} fails on a batch of shape {tuple(input.shape)}: {error}"
            raise NotCertifiable(tracer.escape or cause) from (None if tracer.escape else error)
    return tracer.place_of(output)


class _Tracer(TorchFunctionMode):
    def __init__(self, host: Host, name: str) -> None:
        super().__init__()
        self.host, self.name, self.trace, self.memory = host, name, Trace(host.draft), Memory()
        self.escape, self.lookout = "", Lookout(self.memory, self._note_unseen_read)
        self._open_layers: list[Any] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._open_layers:
            return function(*args, **kwargs)
        values, options = tree_map(self.memory.read, (args, kwargs))
        given = tree_leaves((values, options))
        traced = [value for value in given if isinstance(value, Value)]
        if not traced:
            return function(*args, **kwargs)
        # A property comes as the `__get__` of its descriptor.
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__.strip("_")
        call = self._locate(name)
        # Before the call, which may overwrite its own constant argument.
        meaning = self._interpret(name, function, values, options, traced)
        if name in _WRITE_UNANNOUNCED and isinstance(meaning, Unbounded):
            self.escape = self.escape or meaning.refusal
        with self.lookout.following(call, (args, kwargs)):
            result = function(*args, **kwargs)
        outputs = (
            [args[0]] if name == "setitem" else [t for t in tree_leaves(result) if isinstance(t, Tensor)]
        )
        describes = name in _DESCRIPTIONS and not any(isinstance(value, Value) for value in given[1:])
        describes &= not (outputs and (name, Selection) in HANDLERS)
        if describes or type(result) in (tuple, list):
            # Only a result without a bound can have a shape, or a number of parts, that depends on values.
            self.escape = self.escape or next((v.refusal for v in traced if type(v) is Unbounded), "")
        if outputs and not describes:
            self._bind(outputs, meaning, call)
        elif not describes:
            self.escape = self.escape or f"{call}: it branches on a value, or takes values out of torch"
        return result

    def _interpret(self, name: str, function: Any, values: Any, options: Any, traced: list[Value]) -> Any:
        unbounded = [value for value in traced if isinstance(value, Unbounded)]
        if len({type(value) for value in unbounded}) > 1:
            return unbounded[0].as_unbounded()
        if unbounded:
            handler = HANDLERS.get((name, type(unbounded[0])), lambda *_, **__: unbounded[0].as_unbounded())
        else:
            handler = partial(move, function) if name in MOVES else HANDLERS.get((name, Selection), _no_rule)
        spelling = {"axis": "dim", "keepdims": "keepdim"}  # NumPy's, which torch takes too
        return self._attempt(handler, *values, **{spelling.get(key, key): v for key, v in options.items()})

    def _attempt(self, handler: Callable[..., Any], /, *values: Any, **options: Any) -> Any:
        try:
            return handler(*values, **options)
        except NotCertifiable as error:
            return Unbounded(str(error))
        except ValueError as error:
            return Unbounded(f"{self.trace.call}: {error}")
        except (TypeError, AttributeError, RuntimeError, IndexError):
            return Unbounded(f"{self.trace.call}: it has no known bound with these arguments")

    def _bind(self, outputs: list[Tensor], meaning: Any, call: str) -> None:
        meanings = meaning if isinstance(meaning, list | tuple) else [meaning] * len(outputs)
        for output, value in zip(outputs, meanings, strict=True):
            selection = value.roots if isinstance(value, Squares) else value
            if isinstance(selection, Selection) and not output.is_floating_point():
                value = Unbounded(f"{call}: it rounds to {output.dtype}")
            elif isinstance(selection, Selection) and selection.shape != output.shape:
                value = Unbounded(f"{call}: it has no known bound with these arguments")
            if isinstance(value, Unbounded) and not has_memory(output):  # It would pass for a constant.
                self.escape = self.escape or value.refusal
            if value is not None:
                self.memory.bind(output, value)

    def _note_unseen_read(self, kernel: str) -> None:
        self.escape = self.escape or (
            f"{self._locate(kernel)}: it takes values of the input where they cannot be traced, "
            "as in TorchScript or at the end of a slice"
        )

    def enter_layer(self, layer: nn.Module, args: Any, kwargs: Any) -> None:
        """A layer that says what it freezes to is taken whole, and the calls inside it are not recorded."""
        self._open_layers.append(None)
        if len(self._open_layers) == 1:
            given, writes = tree_leaves((args, kwargs)), ExitStack()
            writes.enter_context(self.lookout.following(self._locate(type(layer).__name__), given))
            self._open_layers[0] = list(map(self.memory.read, given)), writes

    def leave_layer(self, layer: nn.Module, args: Any, output: Any) -> None:
        if len(self._open_layers) == 1:
            values, writes = self._open_layers[0]
            writes.close()
            if any(isinstance(value, Value) for value in values):
                call, meaning = self.trace.call, self._attempt(self._through_layer, layer, *values)
                self._bind([t for t in tree_leaves(output) if isinstance(t, Tensor)], meaning, call)
        self._open_layers.pop()

    def _through_layer(self, layer: nn.Module, input: Value) -> Value:
        if not isinstance(input, Selection):
            return Unbounded(input.refusal)
        return Selection(self.trace, self.host.add(layer, input.place))

    def place_of(self, output: Any) -> int:
        value = self.memory.read(output)
        if self.escape or isinstance(value, Unbounded):
            raise NotCertifiable(self.escape or value.refusal)
        if not isinstance(value, Selection):
            raise NotCertifiable(f"{self.name} must return one tensor that torch computes from its input")
        try:
            return value.place
        except ValueError as error:
            raise NotCertifiable(f"{self.trace.call}: {error}") from None

    def _locate(self, name: str) -> str:
        """Note the innermost module, and line that is neither torch's nor ours, as where `name` is called."""
        frame: Any = sys._getframe()
        owner, line = None, ""
        while frame.f_code is not trace.__code__ and not (line and owner is not None):
            if owner is None and isinstance(frame.f_locals.get("self"), nn.Module):
                owner = frame.f_locals["self"]
            if not line and not frame.f_code.co_filename.startswith(_FRAMEWORK):
                line = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
            frame = frame.f_back
        path = self.host.names.get(id(owner), "")
        self.host.draft.origin = ", ".join(filter(None, [path, line]))
        module = self.name if owner is None else type(owner).__name__
        self.trace.call = name + f" at {line}" * bool(line) + f" in {module}" + f" ({path})" * bool(path)
        return self.trace.call


def _no_rule(*_: Any, **__: Any) -> None:
    raise ValueError("it has no known Lipschitz bound")
