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
from hkr.nn.constrained import random_orthogonal

MAX_PIXELS = 128 * 128
"""In one channel. Verifying the layer takes time quadratic in this number."""

_SHARPNESS = 128


class MassEmbedding(nn.Module):
    """x ↦ K·(x − black) / Σ(x − black) for any matrix K: the frozen form of `WassersteinEmbedding`."""

    def __init__(
        self, input_shape: Sequence[int], features: int, black: float = 0.0, device: Any = None
    ) -> None:
        super().__init__()
        self.input_shape, self.features, self.black = _checked_shape(input_shape, features), features, black
        self.weight = nn.Parameter(torch.empty(features, math.prod(input_shape), device=device))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight)

    def forward(self, input: Tensor) -> Tensor:
        return _embed(input, self.input_shape, self.black, self.weight)

    def covers(self, input: Tensor) -> Tensor:
        """Which images are a distribution of mass: none of it negative, and some of it positive."""
        mass = input.flatten(1) - self.black
        total = mass.sum(1)
        return (mass.amin(1) >= 0) & (total > 0) & (total < math.inf)

    def extra_repr(self) -> str:
        return f"{self.input_shape}, {self.features}, black={self.black}"


class WassersteinEmbedding(nn.Module):
    """A learnt map from images (C, H, W) with pixels in `bounds` to `features` values, contracting W1.

    As the first layer of a Lipschitz network, it makes `hkr.certify` give radii in pixels. Each row of K
    is a sum of the lowest `frequencies` cosines along each axis, and K is divided by its largest
    ‖Kᵢ − Kⱼ‖ / d(i, j) among neighbours. Distant pairs are left to the certificate, which checks them all.

        net = Sequential(WassersteinEmbedding((1, 28, 28), 64), Linear(64, 64), MaxMin(), Linear(64, 10))
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        features: int = 64,
        bounds: tuple[float, float] = (0, 1),
        frequencies: int = 16,
    ) -> None:
        super().__init__()
        self.input_shape, self.features = _checked_shape(input_shape, features), features
        if frequencies < 2 or not -math.inf < bounds[0] < bounds[1]:
            raise InputError(f"frequencies={frequencies} must be at least 2, and bounds={bounds} must rise.")
        self.black = _float32_at_most(bounds[0])
        channels, *sizes = self.input_shape
        self.frequencies = [min(frequencies, size) for size in sizes]
        waves = channels * math.prod(self.frequencies)
        self.weight = nn.Parameter(random_orthogonal(features, waves).to(torch.get_default_dtype()))

    def forward(self, input: Tensor) -> Tensor:
        matrix = self._matrix(torch.promote_types(self.weight.dtype, torch.float32))
        return _embed(input, self.input_shape, self.black, matrix)

    def frozen_copy(self) -> nn.Module:
        plain = MassEmbedding(self.input_shape, self.features, self.black, device="meta")
        plain.weight = nn.Parameter(self._matrix(torch.float64))
        return plain

    def extra_repr(self) -> str:
        return f"{self.input_shape}, {self.features}, black={self.black}"

    def _matrix(self, dtype: torch.dtype) -> Tensor:
        """K as (features, pixels), derived in `dtype` from the present weights."""
        (channels, height, width), weight = self.input_shape, self.weight.to(dtype)
        down, down_rates = _cosines(self.frequencies[0], height, weight)
        across, across_rates = _cosines(self.frequencies[1], width, weight)
        # Dividing by its frequency gives every wave the same mean slope, so all of them learn equally fast.
        rates = torch.hypot(down_rates[:, None], across_rates)
        amplitudes = weight.view(self.features, channels, *rates.shape) / rates.where(rates > 0, math.inf)
        with torch.autocast(weight.device.type, enabled=False):
            columns = down.T @ amplitudes @ across
        return (columns.flatten(1) / _steepest_slope(columns)).to(self.weight.dtype)


def _embed(images: Tensor, shape: tuple[int, ...], black: float, weight: Tensor) -> Tensor:
    if tuple(images.shape[1:]) != shape:
        raise InputError(f"The embedding takes images of shape {shape}, not {tuple(images.shape[1:])}.")
    mass = images.flatten(1) - black
    total = mass.sum(1, keepdim=True)
    return F.linear(mass / torch.where(total > 0, total, torch.ones_like(total)), weight)


def _cosines(count: int, size: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """The first rows of the orthonormal DCT, and their frequencies in radians a pixel."""
    positions = torch.arange(size, dtype=like.dtype, device=like.device)
    rates = positions[:count] * (math.pi / size)
    return F.normalize(torch.cos(rates[:, None] * (positions + 0.5)), dim=1), rates


def _steepest_slope(columns: Tensor) -> Tensor:
    """The largest ‖Kᵢ − Kⱼ‖ / d(i, j) over neighbouring pixels, with the gradient of a soft maximum."""
    steps = (
        (columns[..., 1:, :] - columns[..., :-1, :], 1),
        (columns[..., 1:] - columns[..., :-1], 1),
        (columns[..., 1:, 1:] - columns[..., :-1, :-1], 2),
        (columns[..., 1:, :-1] - columns[..., :-1, 1:], 2),
    )
    logs = (torch.cat([step.square().sum(0).flatten() / length for step, length in steps]) + 1e-30).log()
    soft = (_SHARPNESS * logs).logsumexp(0) / _SHARPNESS
    return ((soft + (logs.max() - soft).detach()) / 2).exp()


def _checked_shape(shape: Sequence[int], features: int) -> tuple[int, ...]:
    if len(shape) != 3 or min(shape) < 1 or not 2 <= shape[1] * shape[2] <= MAX_PIXELS:
        raise InputError(
            f"A Wasserstein embedding takes images (C, H, W) of 2 to {MAX_PIXELS:,} pixels, "
            f"not samples of shape {tuple(shape)}."
        )
    if features < 1:
        raise InputError(f"A Wasserstein embedding needs at least one feature, not {features}.")
    return tuple(shape)


def _float32_at_most(value: float) -> float:
    """Black as float32 may be under the bound. A lower black only adds mass, which shortens distances."""
    nearest = torch.tensor(value, dtype=torch.float32, device="cpu")
    return nearest.item() if nearest.item() <= value else nearest.nextafter(nearest - math.inf).item()
