"""Starting weights fitted to the data, so that training does not depend on its offset or scale."""

import torch
from torch import Tensor, nn

import hkr.nn
from hkr.nn.constrained import ConstrainedLayer


@torch.no_grad()
def fit_to_data(network: nn.Sequential, x: Tensor) -> None:
    """Change `network` in place to start as a shallow one whose scores are centred on the batch `x` (N, ...).

    Square layers start as the identity. An activation such as HalfAbs changes nothing when it is applied
    again, so those layers add no depth at first. A `BatchCentering` is put before the first dense layer,
    since an offset that all samples share would dominate its gradient. That one is fixed at the mean of `x`.
    """
    for index, layer in enumerate(network):
        if isinstance(layer, hkr.nn.Linear):
            network.insert(index, hkr.nn.BatchCentering(layer.in_features, fixed=True).to(x))
            break
    for layer in network:
        if isinstance(layer, hkr.nn.BatchCentering):
            layer.running_mean.copy_(layer.batch_mean(x))
            x = layer.frozen_copy()(x)
            continue
        if isinstance(layer, ConstrainedLayer):
            if layer is network[-1] and layer.bias is not None:
                layer.bias -= layer(x).mean(0)
            elif layer.weight[0].numel() == len(layer.weight):
                layer.weight.copy_(torch.eye(len(layer.weight)).reshape(layer.weight.shape))
        x = layer(x)


@torch.no_grad()
def input_spread(network: nn.Module, x: Tensor) -> float:
    """The root mean square distance from their mean of the samples, as the first trained layer sees them."""
    for layer in network if isinstance(network, nn.Sequential) else ():
        if any(True for _ in layer.parameters()) and not isinstance(layer, hkr.nn.WassersteinEmbedding):
            break
        x = layer(x)
    return float(x.var(0, correction=0).sum().sqrt()) or 1.0
