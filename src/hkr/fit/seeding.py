"""Random draws that depend on a seed alone, and leave the caller's own draws as they would have been."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw from torch's global generator, so it is borrowed and then put back."""
    started_gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(started_gpus):
        torch.manual_seed(seed)
        yield
