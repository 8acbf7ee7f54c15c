"""The dense layer."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr.nn.constrained import ConstrainedLayer, random_orthogonal
from hkr.nn.constraints import BJORCK_STEPS, Constraint, MatrixConstraint


class Linear(ConstrainedLayer, torch.nn.Linear):  # type: ignore[misc]
    """`torch.nn.Linear` with a weight of spectral norm 1, from (..., in_features) to (..., out_features).

    Args:
        in_features, out_features, bias, device, dtype: As in torch.
        constraint: "orthogonal" (exact, and the fastest), "spectral" (3 power iterations), or "bjorck"
            (spectral, then Björck's iteration, as in the paper).
        bjorck_steps: The length of that iteration.

    Example:
        >>> net = torch.nn.Sequential(hkr.nn.Linear(784, 128), hkr.nn.MaxMin(), hkr.nn.Linear(128, 1))
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        constraint: Constraint = "orthogonal",
        bjorck_steps: int = BJORCK_STEPS,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.constraint = MatrixConstraint(constraint, self.weight, bjorck_steps)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.weight.copy_(random_orthogonal(*self.weight.shape))
        if self.bias is not None:
            self.bias.zero_()

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.constrained_weight(), self.bias)

    def frozen_copy(self) -> torch.nn.Module:
        return self._copy_into(torch.nn.Linear(self.in_features, self.out_features, device="meta"))

    def _constrain(self, weight: Tensor, exact: bool) -> Tensor:
        return self.constraint(weight, exact)
