"""The bound of a network: the product of its layers' bounds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import nn

from hkr.certificates.operator_norms import EPSILON, TINY
from hkr.certificates.rules import RULES, Shape
from hkr.nn.architecture import MAX_FEATURES
from hkr.nn.embedding import MassEmbedding
from hkr.nn.freezing import freeze
from hkr.nn.plain import leaves


@dataclass(frozen=True)
class LayerBound:
    """A frozen float64 layer, where it stands, and its constants (see `rules.Constants`)."""

    layer: nn.Module
    input_shape: Shape
    output_shape: Shape
    lipschitz: float
    error_slope: float
    error_offset: float


def lipschitz_bound(network: nn.Module, input_shape: Sequence[int]) -> float:
    """An upper bound on the L2 Lipschitz constant of `freeze(network)` on samples of `input_shape`.

    It is computed in float64 from the weights as they are, and rounded up. For a network that starts with
    a `WassersteinEmbedding` it bounds the change of the output per pixel of Wasserstein distance instead.
    """
    return product_bound(layer_bounds(network, input_shape))


def layer_bounds(network: nn.Module, input_shape: Sequence[int]) -> list[LayerBound]:
    """Freeze `network` and bound each of its layers, in the order in which they run."""
    bounds: list[LayerBound] = []
    shape = tuple(input_shape)
    with torch.device("cpu"), torch.autocast("cpu", enabled=False):
        for layer in leaves(freeze(network).to("cpu", torch.float64)):
            if not all(weight.isfinite().all() for weight in layer.state_dict().values()):
                raise ValueError(f"{layer} has weights that are NaN or infinite")
            if type(layer) is MassEmbedding and bounds:
                raise ValueError("a WassersteinEmbedding is bounded only as the first layer of a network")
            after = _output_shape(layer, shape)
            constants = RULES[type(layer)](layer, shape, after)
            if not all(map(math.isfinite, constants)):
                raise ValueError(f"{layer} has no finite bound")
            bounds.append(LayerBound(layer, shape, after, *constants))
            shape = after
    return bounds


def product_bound(bounds: Iterable[LayerBound]) -> float:
    product = 1.0
    for bound in bounds:
        # The factor outweighs the few roundings in a rule's last steps and in this product.
        product = product * bound.lipschitz * (1 + 8 * EPSILON) + TINY
    return product


def _output_shape(layer: nn.Module, shape: Shape) -> Shape:
    if not shape or min(shape) < 1 or math.prod(shape) > MAX_FEATURES:
        raise ValueError(f"{layer} cannot take samples of shape {shape}")
    # An empty batch gives the shape at no cost, except that torch does not unshuffle one.
    samples = int(type(layer) is nn.PixelUnshuffle)
    try:
        output = layer(torch.zeros(samples, *shape, dtype=torch.float64))
    except (RuntimeError, IndexError) as error:
        raise ValueError(f"{layer} cannot take samples of shape {shape}: {error}") from None
    if not isinstance(output, torch.Tensor):
        raise ValueError(f"{layer} with return_indices has no Lipschitz bound")
    if math.prod(output.shape[1:]) > MAX_FEATURES:
        raise ValueError(f"{layer} gives more than {MAX_FEATURES:,} values for one sample")
    return tuple(output.shape[1:])
