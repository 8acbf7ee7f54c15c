"""Dense layers, and what they share with convolutions."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from torch import Tensor, nn
from torch.nn import functional as F

from hkr.ops.base import Constants, Map, Shape, Weighted
from hkr.ops.norms import EPSILON, matrix_norm_bound


class Affine(Weighted):
    """x ↦ Wx + b, where W maps channels to channels."""

    weight: Any
    bias: Any
    transposed: bool
    channel_axis: ClassVar[int] = 0
    """Of a sample."""

    def norms(self, before: Shape, after: Shape) -> tuple[float, float]:
        """Bounds on the operator norms of W, and of W with the magnitudes of its entries."""
        raise NotImplementedError

    def constants(self, before: Shape, after: Shape) -> Constants:
        norm, absolute_norm = self.norms(before, after)
        # A sum of n products errs by at most n·ε times the sum of their magnitudes, in any order.
        rounding = (self.weight.numel() // after[self.channel_axis] + 4) * EPSILON
        return Constants(norm, rounding * absolute_norm, rounding * self.bias_norm(after))

    def linear_part(self) -> tuple[Map, Map]:
        return self.with_weights(self.weight, None), self.with_weights(self.weight.abs(), None)

    def bias_norm(self, after: Shape) -> float:
        return 0.0 if self.bias is None else self.bias.abs().max().item() * math.sqrt(math.prod(after))

    def cast(self, input: Tensor) -> tuple[Tensor, Tensor | None]:
        return self.weight.to(input.dtype), None if self.bias is None else self.bias.to(input.dtype)

    def channel_counts(self) -> tuple[int, int]:
        """Of the input and of the output."""
        first, second = len(self.weight), self.weight.shape[1] * self._groups
        return (first, second) if self.transposed else (second, first)

    def scaled_weight(self, factors: Tensor, *, outputs: bool) -> Tensor:
        """W in float64, with a factor on each output channel, or on each input channel."""
        blocks = self.weight.double().reshape(self._groups, -1, self.weight.shape[1], self._taps)
        factors = factors.double().expand(self.channel_counts()[outputs])
        layout = (-1, 1, 1) if outputs != self.transposed else (1, -1, 1)
        return (blocks * factors.reshape(self._groups, *layout)).reshape(self.weight.shape)

    def with_weights(self, weight: Tensor, bias: Tensor | None) -> Self:
        tensors = {"weight": weight} | ({} if bias is None else {"bias": bias})
        return self.restore(self.settings(self) | {"bias": bias is not None}, tensors)

    @property
    def _groups(self) -> int:
        return getattr(self, "groups", 1)

    @property
    def _taps(self) -> int:
        return math.prod(self.weight.shape[2:])


class Linear(Affine, nn.Linear, stored_as="torch.Linear"):
    arguments = ("in_features", "out_features", "bias")
    channel_axis, transposed = -1, False

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, *self.cast(input))

    def check(self, *before: Shape) -> None:
        if not before[0]:
            raise ValueError("it mixes the samples of a batch")

    def norms(self, before: Shape, after: Shape) -> tuple[float, float]:
        return matrix_norm_bound(self.weight), self.weight.norm().item()

    def adjoint(self, weights: Tensor, *before: Shape) -> Sequence[Tensor]:
        return [weights @ self.weight]

    def restricted(self, moving: Tensor) -> tuple["Linear", None]:
        settings = {"in_features": len(moving), "out_features": self.out_features, "bias": False}
        return self.restore(settings, {"weight": self.weight[:, moving]}), None
