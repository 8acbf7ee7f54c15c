"""For each plain layer, its Lipschitz constant and the most that float64 can err in computing it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from hkr.certificates.operator_norms import (
    EPSILON,
    absolute_conv_bound,
    circular_conv_bound,
    matrix_norm_bound,
)
from hkr.certificates.wasserstein import embedding_bound, embedding_error
from hkr.nn import activations, embedding, pooling

Shape = tuple[int, ...]


class Constants(NamedTuple):
    """At an input x, the computed output is within `error_slope·‖x‖ + error_offset` of the true one."""

    lipschitz: float
    error_slope: float = 0.0
    error_offset: float = 0.0


def _linear(layer: nn.Linear, before: Shape, after: Shape) -> Constants:
    return _affine(layer, matrix_norm_bound(layer.weight), layer.weight.norm().item(), after)


def _conv(layer: nn.Conv1d | nn.Conv2d, before: Shape, after: Shape) -> Constants:
    _require_rank(layer, before, len(layer.kernel_size) + 1)
    axes = list(zip(before[1:], after[1:], layer.kernel_size, layer.stride, layer.dilation, strict=True))
    if layer.padding_mode == "circular" and all(n % s == 0 and m * s <= n for n, m, _, s, _ in axes):
        grid, repeats = [n // s for n, _, _, s, _ in axes], 1
    else:
        # On the padded input the convolution is a part of a circular one that is too wide to wrap.
        grid = [m + d * (k - 1) // s for _, m, k, s, d in axes]
        repeats = _most_copies_in_padding(layer, before)
    norm = circular_conv_bound(layer.weight, grid, layer.stride, layer.dilation, layer.groups)
    return _affine(
        layer, math.sqrt(repeats) * norm, math.sqrt(repeats) * absolute_conv_bound(layer.weight), after
    )


def _most_copies_in_padding(layer: nn.Conv1d | nn.Conv2d, shape: Shape) -> int:
    if layer.padding_mode == "zeros":
        return 1
    pixels = torch.arange(math.prod(shape[1:]), dtype=torch.float64).reshape(1, 1, *shape[1:])
    padded = F.pad(pixels, layer._reversed_padding_repeated_twice, mode=layer.padding_mode)
    return int(padded.flatten().long().bincount().max())


def _affine(layer: Any, norm: float, absolute_norm: float, after: Shape) -> Constants:
    # A sum of n products errs by at most n·ε times the sum of their magnitudes, in any order.
    rounding = (layer.weight[0].numel() + 4) * EPSILON
    bias = 0.0 if layer.bias is None else layer.bias.abs().max().item() * math.sqrt(math.prod(after))
    return Constants(norm, rounding * absolute_norm, rounding * bias)


def _embedding(layer: embedding.MassEmbedding, before: Shape, after: Shape) -> Constants:
    return Constants(embedding_bound(layer), 0.0, embedding_error(layer))


def _pair(setting: Any) -> tuple[int, ...]:
    """One value for each axis. torch repeats a lone value, also one in a tuple."""
    return (*setting, *setting)[:2] if isinstance(setting, tuple | list) else (setting, setting)


def _windows_on_a_pixel(layer: Any, before: Shape) -> int:
    _require_rank(layer, before, 3)
    axes = zip(
        _pair(layer.kernel_size), _pair(layer.stride), _pair(getattr(layer, "dilation", 1)), strict=True
    )
    return math.prod(math.ceil(k * math.gcd(s, d) / s) for k, s, d in axes)


def _window_sum(constant: float, area: int) -> Constants:
    return Constants(constant, (area + 4) * EPSILON * constant)


def _unit_pool(layer: Any, before: Shape, after: Shape) -> Constants:
    return _window_sum(math.sqrt(_windows_on_a_pixel(layer, before)), math.prod(_pair(layer.kernel_size)))


def _average_pool(layer: nn.AvgPool2d, before: Shape, after: Shape) -> Constants:
    if layer.divisor_override is None:
        # Both settings shrink the divisor of a window that hangs over the edge.
        if layer.ceil_mode:
            raise ValueError("AvgPool2d with ceil_mode=True is not bounded; use hkr.nn.AvgPool2d")
        if not layer.count_include_pad and any(_pair(layer.padding)):
            raise ValueError("AvgPool2d with padding and count_include_pad=False is not bounded")
    area = math.prod(_pair(layer.kernel_size))
    divisor = abs(layer.divisor_override or area)
    return _window_sum(math.sqrt(area * _windows_on_a_pixel(layer, before)) / divisor, area)


def _adaptive_average_pool(layer: nn.AdaptiveAvgPool2d, before: Shape, after: Shape) -> Constants:
    _require_rank(layer, before, 3)
    if before[1] % after[1] or before[2] % after[2]:
        raise ValueError(f"AdaptiveAvgPool2d: output_size={layer.output_size} must divide {before[1:]}")
    area = math.prod(before) // math.prod(after)
    return _window_sum(1 / math.sqrt(area), area)


def _image_rearrangement(layer: nn.Module, before: Shape, after: Shape) -> Constants:
    _require_rank(layer, before, 3)
    return Constants(1.0)


def _reshape(layer: nn.Flatten | nn.Unflatten, before: Shape, after: Shape) -> Constants:
    first = layer.start_dim if isinstance(layer, nn.Flatten) else int(layer.dim)
    if first % (len(before) + 1) == 0:
        raise ValueError(f"{layer} mixes the samples of a batch")
    return Constants(1.0)


def _leaky(layer: nn.LeakyReLU | nn.PReLU, before: Shape, after: Shape) -> Constants:
    slope = layer.weight.abs().max().item() if isinstance(layer, nn.PReLU) else abs(layer.negative_slope)
    return Constants(max(slope, 1.0), EPSILON * slope)


def _saturating(constant: float) -> Callable[..., Constants]:
    return lambda layer, before, after: Constants(constant, 0.0, 16 * EPSILON * math.sqrt(math.prod(after)))


def _exact(layer: nn.Module, before: Shape, after: Shape) -> Constants:
    return Constants(1.0)


def _require_rank(layer: nn.Module, shape: Shape, rank: int) -> None:
    # With one dimension fewer, torch would take the batch for the channels.
    if len(shape) != rank:
        raise ValueError(f"{type(layer).__name__} needs samples of {rank} dimensions, not of shape {shape}")


RULES: dict[type[nn.Module], Callable[[Any, Shape, Shape], Constants]] = {
    nn.Linear: _linear,
    nn.Conv1d: _conv,
    nn.Conv2d: _conv,
    nn.AvgPool2d: _average_pool,
    nn.MaxPool2d: _unit_pool,
    nn.AdaptiveAvgPool2d: _adaptive_average_pool,
    nn.PixelUnshuffle: _image_rearrangement,
    nn.ZeroPad2d: _image_rearrangement,
    nn.Flatten: _reshape,
    nn.Unflatten: _reshape,
    nn.Identity: _exact,
    nn.ReLU: _exact,
    nn.LeakyReLU: _leaky,
    nn.PReLU: _leaky,
    nn.Tanh: _saturating(1.0),
    nn.Sigmoid: _saturating(0.25),
    activations.GroupSort: _exact,
    activations.FullSort: _exact,
    activations.MaxMin: _exact,
    activations.HalfAbs: _exact,
    embedding.MassEmbedding: _embedding,
    pooling.AvgPool2d: _unit_pool,
    pooling.L2Pool2d: _unit_pool,
    pooling.MaxPool2d: _unit_pool,
}
