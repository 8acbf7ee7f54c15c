"""The local transport kernel Kᵢⱼ = exp(−ψ·Cᵢⱼ), which is zero outside a k×k window.

Tensors here have the shape (C, H, W, N). With the batch last, each image's own ψ broadcasts, and
applying K to the whole batch is one depthwise convolution in channels-last memory.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def window_for(eps: float) -> int:
    """A window wide enough for the radius `eps`: one that is too narrow makes a model look robust.

    Mass moves `eps` pixels on average, but the strongest attacks move a little of it much further.
    """
    return 2 * max(2, min(math.floor(8 * eps), math.ceil(2 * eps) + 3)) + 1


class Window:
    """The moves that a pixel's mass may make."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.size, self.reach = size, size // 2
        offsets = torch.arange(-self.reach, self.reach + 1, dtype=torch.float64, device=device)
        self._distance = torch.hypot(offsets[:, None], offsets)[..., None]

    def distance(self, dtype: torch.dtype) -> Tensor:
        """The length C of each move, as (k, k, 1)."""
        return self._distance.to(dtype)

    def log_kernel(self, price: Tensor) -> Tensor:
        """−ψ·C as (k, k, N), from each image's price ψ of moving a unit of mass by one pixel."""
        return -price * self.distance(price.dtype)

    def spread(self, values: Tensor, kernel: Tensor) -> Tensor:
        """Σⱼ Kᵢⱼ·valuesⱼ for a kernel of shape (k, k, N). K is symmetric, so this is also Kᵀ."""
        if values.dtype == torch.float64 and values.is_cpu:
            # The CPU has no fast depthwise convolution in float64.
            neighbours, total = self.neighbours(values, 0.0), torch.zeros_like(values)
            for row, weights in zip(neighbours, kernel, strict=True):
                for neighbour, weight in zip(row, weights, strict=True):
                    total.addcmul_(neighbour, weight)
            return total
        weight = kernel.permute(2, 0, 1).unsqueeze(1)
        total = F.conv2d(values.permute(0, 3, 1, 2), weight, padding=self.reach, groups=len(weight))
        return total.permute(0, 2, 3, 1)

    def log_spread(self, log_values: Tensor, log_kernel: Tensor) -> tuple[Tensor, Tensor]:
        """`spread` in the log domain, and each neighbour's share of the sum, as (k, k, C, H, W, N)."""
        terms = log_values.new_empty(self.size, self.size, *log_values.shape)
        torch.add(self.neighbours(log_values, -torch.inf), log_kernel[:, :, None, None, None], out=terms)
        largest = terms.amax((0, 1))
        terms.sub_(largest).clamp_(min=-60).exp_()
        total = terms.sum((0, 1))
        return largest + total.log(), terms.div_(total)

    def neighbours(self, values: Tensor, outside: float) -> Tensor:
        """A view of shape (k, k, C, H, W, N): the image shifted by each move."""
        padded = F.pad(values, (0, 0) + (self.reach,) * 4, value=outside)
        return padded.unfold(1, self.size, 1).unfold(2, self.size, 1).permute(4, 5, 0, 1, 2, 3)
