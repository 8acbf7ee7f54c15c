"""A first layer that turns the Wasserstein distance between images into an L2 distance.

Scale an image to unit mass p and give pixel i the column Kᵢ. If ‖Kᵢ − Kⱼ‖ ≤ L·d(i, j) within each
channel, then ‖Kp − Kp′‖ = ‖Σ Πᵢⱼ(Kᵢ − Kⱼ)‖ ≤ L·⟨Π, d⟩ for every plan Π that takes p to p′.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hkr.errors import InputError
from hkr.ops.base import Constants, Shape, Weighted
from hkr.ops.norms import EPSILON, TINY

MAX_PIXELS = 128 * 128
"""In one channel. Verifying the layer takes time quadratic in this number."""

_PAIRS_AT_ONCE = 1 << 18


class MassEmbedding(Weighted, stored_as="hkr.MassEmbedding"):
    """x ↦ K·(x − black) / Σ(x − black) for any matrix K: the frozen form of `WassersteinEmbedding`."""

    arguments = ("input_shape", "features", "black")

    def __init__(
        self, input_shape: Sequence[int], features: int, black: float = 0.0, device: Any = None
    ) -> None:
        super().__init__()
        self.input_shape, self.features, self.black = checked_shape(input_shape, features), features, black
        self.weight = nn.Parameter(torch.empty(features, math.prod(input_shape), device=device))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight)

    def forward(self, input: Tensor) -> Tensor:
        return embed(input, self.input_shape, self.black, self.weight.to(input.dtype))

    def covers(self, input: Tensor) -> Tensor:
        """Which images are a distribution of mass: none of it negative, and some of it positive."""
        mass = input.flatten(1) - self.black
        total = mass.sum(1)
        return (mass.amin(1) >= 0) & (total > 0) & (total < math.inf)

    def constants(self, before: Shape, after: Shape) -> Constants:
        """From the Wasserstein distance of the inputs, where other operations take their L2 distance."""
        return Constants(_steepest_pair(self), 0.0, _rounding_error(self))

    def reach(self, lipschitz: float, radius: Tensor, centre: Tensor, sides: Tensor) -> Tensor:
        """A change Δ of the masses moves the output y by Σ Δᵢ·(Kᵢ − y) over the new total."""
        mass = centre.flatten(1) - self.black
        least = mass.sum(1) - sides.sum(1) - 4 * mass.shape[1] * EPSILON * (mass.abs() + sides).sum(1)
        levers = torch.cdist(self(centre), self.weight.T, compute_mode="donot_use_mm_for_euclid_dist")
        moved = (sides * (levers + _rounding_error(self))).sum(1) / least
        return moved.where(self.covers(centre) & (least > 0), math.inf)

    def extra_repr(self) -> str:
        return f"{self.input_shape}, {self.features}, black={self.black}"


def embed(images: Tensor, shape: tuple[int, ...], black: float, weight: Tensor) -> Tensor:
    if tuple(images.shape[1:]) != shape:
        raise InputError(f"The embedding takes images of shape {shape}, not {tuple(images.shape[1:])}.")
    mass = images.flatten(1) - black
    total = mass.sum(1, keepdim=True)
    return F.linear(mass / torch.where(total > 0, total, torch.ones_like(total)), weight)


def checked_shape(shape: Sequence[int], features: int) -> tuple[int, ...]:
    if len(shape) != 3 or min(shape) < 1 or not 2 <= shape[1] * shape[2] <= MAX_PIXELS:
        raise InputError(
            f"A Wasserstein embedding takes images (C, H, W) of 2 to {MAX_PIXELS:,} pixels, "
            f"not samples of shape {tuple(shape)}."
        )
    if features < 1:
        raise InputError(f"A Wasserstein embedding needs at least one feature, not {features}.")
    return tuple(shape)


def _steepest_pair(layer: MassEmbedding) -> float:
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


def _rounding_error(layer: MassEmbedding) -> float:
    """The most that float64 errs in the output for an image that the layer covers.

    The output is a weighted mean of columns. Each of its two sums over n pixels errs by at most n·ε.
    """
    return (2 * layer.weight.shape[1] + 8) * EPSILON * layer.weight.norm(dim=0).max().item() + TINY


def _squared_distances(points: Tensor, count: int) -> Tensor:
    """From each of the first `count` points to every point."""
    squares = torch.linalg.vecdot(points, points)
    return torch.addmm(squares, points[:count], points.T, alpha=-2).add_(squares[:count, None])
