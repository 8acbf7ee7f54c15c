"""Composing the kernels of several orthogonal convolutions in the calls that one of them takes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hkr.nn.constrained import in_working_precision
from hkr.nn.conv import Conv1d, Conv2d


@contextmanager
def kernels_composed_together(network: torch.nn.Module) -> Iterator[None]:
    """Compose the kernels of `network`'s convolutions on entry, in one batch for each shape.

    The scores and gradients are the same, from fewer operators. The block is for the forward passes of one
    loss: it does not see a change of the weights, and its kernels serve one backward pass.

        with optimizer.trusted(), kernels_composed_together(net):
            value = loss(net(x), y)
    """
    alike = defaultdict(list)
    for layer in network.modules():
        if isinstance(layer, Conv1d | Conv2d) and layer.bases:
            weight, kept = layer.weight, layer.constraint.kept_by_optimizer
            shape = (weight.shape, layer.added_taps, layer.groups, layer.strided)
            alike[shape, weight.dtype, weight.device, kept].append(layer)
    batches = [layers for layers in alike.values() if len(layers) > 1]
    try:
        for layers in batches:
            weights = torch.cat([layer.weight for layer in layers])
            kernels = layers[0].orthogonal_kernels(in_working_precision(weights, exact=False), layers)
            for layer, kernel in zip(layers, kernels.to(weights.dtype).chunk(len(layers)), strict=True):
                layer.composed_kernel = kernel
        yield
    finally:
        for layers in batches:
            for layer in layers:
                layer.composed_kernel = None
