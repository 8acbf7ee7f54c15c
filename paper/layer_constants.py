"""A layer's Lipschitz constant by the paper's formulas, and as measured on the layer itself."""

import math

import torch
from torch import Tensor, nn

from hkr.nn.conv_factors import strict_factor, tight_factor

_ITERATIONS = 300


def paper_constants(layer: nn.Module, shape: tuple[int, ...]) -> tuple[float, float | None]:
    """The upper constant of the paper's Table 2, and the tighter estimate that it gives for convolutions."""
    if isinstance(layer, nn.MaxPool2d):
        return 1.0, None
    if isinstance(layer, nn.AvgPool2d):
        size, stride = layer.kernel_size, layer.stride
        assert isinstance(size, int) and isinstance(stride, int)
        return math.ceil(size / stride) / size, None
    assert isinstance(layer, nn.Linear | nn.Conv2d)
    norm = float(torch.linalg.matrix_norm(layer.weight.detach().double().flatten(1), ord=2))
    if isinstance(layer, nn.Linear):
        return norm, None
    geometry = layer.kernel_size, layer.stride
    return norm * strict_factor(*geometry), norm * tight_factor(*geometry, shape[1:])


def measured_norm(layer: nn.Module, shape: tuple[int, ...]) -> float:
    """How much a float64 layer stretches the worst direction that power iteration finds: a lower bound."""
    point = _steepest_point(layer, shape)
    output, transpose = torch.func.vjp(layer, point)[:2]
    # The transpose of the transpose is the Jacobian.
    jacobian = torch.func.vjp(transpose, output)[1]
    direction = torch.randn(point.shape, dtype=point.dtype, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        for _ in range(_ITERATIONS):
            (stretched,) = jacobian((direction / direction.norm(),))
            (direction,) = transpose(stretched)
    return float(stretched.norm())


def _steepest_point(layer: nn.Module, shape: tuple[int, ...]) -> Tensor:
    """Max pooling is steepest where windows share their maximum. A linear layer is alike everywhere."""
    point = torch.zeros(1, *shape, dtype=torch.float64)
    if isinstance(layer, nn.MaxPool2d):
        point[..., layer.stride, layer.stride] = 1  # type: ignore[index]
    return point
