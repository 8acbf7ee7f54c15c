"""The precision in which layers derive their weights, and whether they may use a shortcut of autograd."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


def float64_device(device: torch.device) -> torch.device:
    """Where to compute in float64, which Apple's GPUs lack."""
    return torch.device("cpu") if device.type == "mps" else device


def in_float64(tensor: Tensor) -> Tensor:
    return tensor.to(float64_device(tensor.device)).double()


@contextmanager
def without_autocast(device: torch.device) -> Iterator[None]:
    """A weight that was derived in half precision would have a norm above 1."""
    if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
        with torch.autocast(device.type, enabled=False):
            yield
    else:
        yield


def is_traced() -> bool:
    """Under `torch.func` and `torch.jit.trace`, which take neither our own backward passes nor state."""
    return torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()
