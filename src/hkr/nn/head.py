"""A network's head: the linear layer whose output is the scores, wherever the module keeps it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from hkr.nn.constrained import ConstrainedLayer


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Eval mode inside the block, and each layer's own mode again after it."""
    modes = [(layer, layer.training) for layer in network.modules()]
    network.eval()
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training


def find_head(network: nn.Module, x: Tensor) -> nn.Linear | None:
    """The linear layer whose output `network(x)` returns unchanged, or None if it ends otherwise."""
    calls: list[tuple[nn.Linear, Tensor]] = []
    with ExitStack() as hooks, evaluating(network), torch.inference_mode(False), torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(lambda m, _, out: calls.append((m, out))))
        scores = network(x)
    for layer, output in calls:
        # The version counts writes in place, such as those of ReLU(inplace=True).
        if output.data_ptr() == scores.data_ptr() and output._version == 0:
            return layer if output.numel() == scores.numel() == len(x) * layer.out_features else None
    return None


def scores_and_rows(network: nn.Module, head: nn.Linear, x: Tensor) -> tuple[Tensor, Tensor]:
    """`network(x)`, and the weight that its head applied. Under autocast the head stays in float32."""
    rows = head.constrained_weight() if isinstance(head, ConstrainedLayer) else head.weight
    forward = head.forward

    def forward_in_float32(features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return forward(features.float())

    # Deriving the weight a second time would cost as much again, and advance a power iteration.
    vars(head).update(forward=forward_in_float32, constrained_weight=lambda: rows)
    try:
        return network(x), rows
    finally:
        del vars(head)["forward"], vars(head)["constrained_weight"]
