"""A trainable first layer that turns the Wasserstein distance between images into an L2 distance."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hkr.errors import InputError
from hkr.nn.constrained import in_working_precision, random_orthogonal
from hkr.nn.precision import in_float64
from hkr.ops.embedding import MassEmbedding, checked_shape, embed

_SHARPNESS = 128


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
        self.input_shape, self.features = checked_shape(input_shape, features), features
        if frequencies < 2 or not -math.inf < bounds[0] < bounds[1]:
            raise InputError(f"frequencies={frequencies} must be at least 2, and bounds={bounds} must rise.")
        self.black = _float32_at_most(bounds[0])
        channels, *sizes = self.input_shape
        self.frequencies = [min(frequencies, size) for size in sizes]
        waves = channels * math.prod(self.frequencies)
        self.weight = nn.Parameter(random_orthogonal(features, waves).to(torch.get_default_dtype()))

    def forward(self, input: Tensor) -> Tensor:
        matrix = self._matrix(in_working_precision(self.weight, exact=False))
        return embed(input, self.input_shape, self.black, matrix)

    def frozen_copy(self) -> nn.Module:
        plain = MassEmbedding(self.input_shape, self.features, self.black, device="meta")
        plain.weight = nn.Parameter(self._matrix(in_float64(self.weight)))
        return plain

    def extra_repr(self) -> str:
        return f"{self.input_shape}, {self.features}, black={self.black}"

    def _matrix(self, weight: Tensor) -> Tensor:
        """K as (features, pixels), derived from `weight` in its precision."""
        channels, height, width = self.input_shape
        down, down_rates = _cosines(self.frequencies[0], height, weight)
        across, across_rates = _cosines(self.frequencies[1], width, weight)
        # Dividing by its frequency gives every wave the same mean slope, so all of them learn equally fast.
        rates = torch.hypot(down_rates[:, None], across_rates)
        amplitudes = weight.view(self.features, channels, *rates.shape) / rates.where(rates > 0, math.inf)
        with torch.autocast(weight.device.type, enabled=False):
            columns = down.T @ amplitudes @ across
        return (columns.flatten(1) / _steepest_slope(columns)).to(self.weight.dtype).to(self.weight.device)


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


def _float32_at_most(value: float) -> float:
    """Black as float32 may be under the bound. A lower black only adds mass, which shortens distances."""
    nearest = torch.tensor(value, dtype=torch.float32, device="cpu")
    return nearest.item() if nearest.item() <= value else nearest.nextafter(nearest - math.inf).item()
