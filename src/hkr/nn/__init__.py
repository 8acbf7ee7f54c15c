"""Layers with a Lipschitz constant of 1, named and called like those of `torch.nn`."""

from typing import TYPE_CHECKING, Any

from torch.nn import PixelUnshuffle

from hkr.graph import freeze
from hkr.nn.activations import ConstPReLU
from hkr.nn.centring import BatchCentering, recompute_means
from hkr.nn.conv import Conv1d, Conv2d
from hkr.nn.embedding import WassersteinEmbedding
from hkr.nn.kernel_batches import kernels_composed_together
from hkr.nn.linear import Linear
from hkr.nn.residual import ResidualConv1d, ResidualConv2d, ResidualLinear, ResidualMix
from hkr.nn.unshuffle import Unshuffle1d
from hkr.ops import FullSort, GroupSort, HalfAbs, MaxMin
from hkr.ops.unit_pooling import (
    AvgPool1d,
    AvgPool2d,
    GlobalAvgPool,
    GlobalL2Pool,
    L2Pool1d,
    L2Pool2d,
    MaxPool1d,
    MaxPool2d,
)

if TYPE_CHECKING:
    from hkr.models import build_network


# `hkr.models` imports this package, so its name is fetched on first use.
def __getattr__(name: str) -> Any:
    if name != "build_network":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from hkr.models import build_network

    return build_network


__all__ = [
    "AvgPool1d",
    "AvgPool2d",
    "BatchCentering",
    "ConstPReLU",
    "Conv1d",
    "Conv2d",
    "FullSort",
    "GlobalAvgPool",
    "GlobalL2Pool",
    "GroupSort",
    "HalfAbs",
    "L2Pool1d",
    "L2Pool2d",
    "Linear",
    "MaxMin",
    "MaxPool1d",
    "MaxPool2d",
    "PixelUnshuffle",
    "ResidualConv1d",
    "ResidualConv2d",
    "ResidualLinear",
    "ResidualMix",
    "Unshuffle1d",
    "WassersteinEmbedding",
    "build_network",
    "freeze",
    "kernels_composed_together",
    "recompute_means",
]
