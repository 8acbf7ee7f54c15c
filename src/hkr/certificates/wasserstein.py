"""The constant of a Wasserstein embedding, from W1 to L2, verified over all pairs of pixels."""

import math

import torch
from torch import Tensor

from hkr.certificates.operator_norms import EPSILON, TINY
from hkr.nn.embedding import MassEmbedding

_PAIRS_AT_ONCE = 1 << 18


def embedding_bound(layer: MassEmbedding) -> float:
    """An upper bound on ‖Kᵢ − Kⱼ‖ / d(i, j) over all pixels i ≠ j of one channel, for float64 weights."""
    channels, height, width = layer.input_shape
    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width)).double()
    columns = layer.weight.T.reshape(channels, height * width, layer.features)
    # Only differences count, and centred columns lose fewer digits to cancellation.
    columns = columns - columns.mean(1, keepdim=True)
    longest = columns.square().sum(2).max().item()
    if not math.isfinite(8 * longest):
        return math.inf

    steepest = 0.0
    block = max(1, _PAIRS_AT_ONCE // len(pixels))
    for start in range(0, len(pixels), block):
        # These distances are whole numbers, so they are exact. A pixel paired with itself gives about 0.
        apart = _squared_distances(pixels[start:], block).clamp_(min=1)
        for channel in columns:
            steepest = max(steepest, _squared_distances(channel[start:], block).div_(apart).max().item())
    # Centring and the three inner products of a pair together err by less than this, and d is at least 1.
    slack = 8 * (layer.features + 8) * EPSILON * longest
    return math.sqrt(steepest + slack) * (1 + 4 * EPSILON) + TINY


def embedding_error(layer: MassEmbedding) -> float:
    """The most that float64 errs in the output for an image that the layer covers.

    The output is a weighted mean of columns. Each of its two sums over n pixels errs by at most n·ε.
    """
    return (2 * layer.weight.shape[1] + 8) * EPSILON * layer.weight.norm(dim=0).max().item() + TINY


def _squared_distances(points: Tensor, count: int) -> Tensor:
    """From each of the first `count` points to every point."""
    squares = torch.linalg.vecdot(points, points)
    return torch.addmm(squares, points[:count], points.T, alpha=-2).add_(squares[:count, None])
