"""Calling the user's module without leaving a mark on it."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from hkr.ops import Operation


def example_weight(module: nn.Module) -> Tensor:
    """A tensor with the device and dtype in which the module computes."""
    # Frozen operations follow their input, so any other layer decides before them.
    deciding = (layer for layer in module.modules() if not isinstance(layer, Operation))
    tensors = itertools.chain(
        *(layer.parameters(recurse=False) for layer in deciding), module.parameters(), module.buffers()
    )
    return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))


def placed_like(module: nn.Module, x: Tensor) -> Tensor:
    weight = example_weight(module)
    return x.to(weight.device, weight.dtype, copy=True)


@contextmanager
def undisturbed(network: nn.Module) -> Iterator[None]:
    """Inside, the network runs eagerly and at full precision, on a copy of the random state.

    The layers of `hkr.nn` run as they freeze: in eval mode, and without the shortcut of `Muon.trusted()`.
    """
    device = example_weight(network).device
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.device("cpu") if torch.get_default_device().type != "cpu" else ExitStack())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        for kind in {"cpu", device.type}:
            stack.enter_context(torch.autocast(kind, enabled=False))
        if device.type == "cuda":
            stack.enter_context(_without_tf32())
        if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled, and its import takes a second.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for module in network.modules():
            if any(kind.__module__.startswith("hkr.nn") for kind in type(module).__mro__):
                for switch in vars(module).keys() & {"training", "kept_by_optimizer"}:
                    stack.callback(setattr, module, switch, getattr(module, switch))
                    setattr(module, switch, False)
        yield


@contextmanager
def spare_buffers(network: nn.Module) -> Iterator[None]:
    """Inside, the network has copies of its buffers, which a pass in training mode may update."""
    originals = [(module._buffers, dict(module._buffers)) for module in network.modules()]
    try:
        for buffers, own in originals:
            buffers.update({name: buffer.clone() for name, buffer in own.items() if buffer is not None})
        yield
    finally:
        for buffers, own in originals:
            buffers.update(own)


def call(network: nn.Module, x: Tensor) -> Any:
    with spare_buffers(network):
        return network(placed_like(network, x))


@contextmanager
def _without_tf32() -> Iterator[None]:
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield
    finally:
        torch.set_float32_matmul_precision(precision)
