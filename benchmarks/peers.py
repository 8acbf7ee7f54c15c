"""The peers' networks, from the same notation as ours."""

import math

from deel import torchlip
from orthogonium.layers.conv.AOC import AdaptiveOrthoConv2d
from torch import nn

from hkr.models.notation import plan_layers


def peer_network(layers, shape, classes, conv="torchlip", dense_activation=torchlip.GroupSort2):
    """deel-torchlip's layers. `conv="orthogonium"` swaps in that library's orthogonal convolution."""
    modules = []
    for kind, before, after in plan_layers(layers, shape, classes):
        if kind == "P":
            modules.append(torchlip.ScaledAvgPool2d(2))
        elif kind == "U":
            modules.append(nn.PixelUnshuffle(2))
        elif kind == "C":
            layer = torchlip.SpectralConv2d if conv == "torchlip" else AdaptiveOrthoConv2d
            modules += [layer(before[0], after[0], 3, padding=1, padding_mode="zeros"), torchlip.GroupSort2()]
        else:
            layer = torchlip.FrobeniusLinear if after == (1,) else torchlip.SpectralLinear
            modules += [nn.Flatten(), layer(math.prod(before), after[0]), dense_activation()]
    return nn.Sequential(*modules[:-1])
