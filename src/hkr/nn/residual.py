"""Residual blocks with a Lipschitz constant of 1, where x + f(x) would have 2."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr import ops
from hkr.nn.conv import Conv1d, Conv2d
from hkr.nn.linear import Linear


class _GradientStep(torch.nn.Module):
    """x − 2·Wᵀrelu(Wx + b)/‖W‖² (Meunier and others, 2022), where the layer `inner` keeps ‖W‖ at 1."""

    inner: Any

    def _frozen_copy(self) -> torch.nn.Module:
        plain = self.inner.frozen_copy()
        return ops.GradientStep(plain, plain.weight.new_full((len(plain.weight),), 2))


class ResidualLinear(_GradientStep):
    """x − 2·Wᵀrelu(Wx + b) with ‖W‖ = 1, from (N, features) to (N, features).

    Args:
        features: The size of the input and of the output.
        hidden: The number of rows of W; by default `features`.
        options: The keywords of `hkr.nn.Linear`. With its orthogonal W the block reflects its input, and
            `constraint="spectral"` gives a free matrix divided by its norm.

    Example:
        >>> net = torch.nn.Sequential(hkr.nn.ResidualLinear(64), hkr.nn.Linear(64, 1))
    """

    def __init__(self, features: int, hidden: int | None = None, **options: Any) -> None:
        super().__init__()
        self.inner = Linear(features, hidden or features, **options)

    def forward(self, input: Tensor) -> Tensor:
        weight = self.inner.constrained_weight()
        return input.sub(F.linear(input, weight, self.inner.bias).relu() @ weight, alpha=2)

    frozen_copy = _GradientStep._frozen_copy


class _ResidualConv(_GradientStep):
    inner_type: Any

    def __init__(
        self, channels: int, hidden: int | None = None, kernel_size: Any = 3, **options: Any
    ) -> None:
        super().__init__()
        if refused := sorted(options.keys() & {"stride", "padding", "groups"}):
            raise ValueError(f"{type(self).__name__} takes no {refused[0]}")
        self.inner = self.inner_type(channels, hidden or channels, kernel_size, padding="same", **options)
        if not all(size % 2 for size in self.inner.kernel_size):
            raise ValueError(f"kernel_size={kernel_size} must be odd in {type(self).__name__}")
        self.spatial_dims = tuple(range(2, 2 + len(self.inner.kernel_size)))

    def forward(self, input: Tensor) -> Tensor:
        kernel, convolve = self.inner.current_kernel(), self.inner._conv_forward
        # The transpose of a centred convolution is one with the kernel mirrored and its channels swapped.
        transposed = kernel.flip(self.spatial_dims).transpose(0, 1)
        return input.sub(convolve(convolve(input, kernel, self.inner.bias).relu(), transposed, None), alpha=2)


class ResidualConv1d(_ResidualConv):
    """`ResidualConv2d` for signals (N, channels, L)."""

    inner_type = Conv1d
    frozen_copy = _GradientStep._frozen_copy


class ResidualConv2d(_ResidualConv):
    """x − 2·Wᵀrelu(Wx + b) for a convolution with ‖W‖ ≤ 1. It keeps the shape (N, channels, H, W).

    Args:
        channels: Of the input and of the output.
        hidden: The channels of Wx; by default `channels`.
        kernel_size: An odd number, or one for each axis.
        options: The keywords of `hkr.nn.Conv2d`, such as `padding_mode="circular"`, but for `stride`,
            `padding` and `groups`.

    Example:
        >>> net = torch.nn.Sequential(hkr.nn.Conv2d(3, 16, 3), hkr.nn.ResidualConv2d(16, hidden=32))
    """

    inner_type = Conv2d
    frozen_copy = _GradientStep._frozen_copy


class ResidualMix(torch.nn.Module):
    """(1 − α)·x + α·f(x), whose Lipschitz constant is at most 1 if that of f is.

    Args:
        branch: The module f, which keeps the shape of its input.
        alpha: The branch's share, between 0 and 1.

    Example:
        >>> block = hkr.nn.ResidualMix(torch.nn.Sequential(hkr.nn.Linear(64, 64), hkr.nn.MaxMin()))
    """

    def __init__(self, branch: torch.nn.Module, alpha: float = 0.5) -> None:
        super().__init__()
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha={alpha} must lie between 0 and 1")
        self.branch, self.alpha = branch, alpha

    def forward(self, input: Tensor) -> Tensor:
        # The input's share is taken first, since the branch may write to it.
        return (1 - self.alpha) * input + self.alpha * self.branch(input)

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"
