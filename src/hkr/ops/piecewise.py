"""Piecewise linear functions of each value by itself."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hkr.ops.base import Constants, Operation, Shape, Weighted
from hkr.ops.norms import EPSILON


class BentAtZero(Operation):
    def kinks(self) -> Tensor:
        return torch.zeros(1, dtype=torch.float64)


class _Exact(BentAtZero):
    keeps_places = True

    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(1.0)


class ReLU(_Exact, nn.ReLU, stored_as="torch.ReLU"):
    pass


class Abs(_Exact, stored_as="hkr.Abs"):
    def forward(self, input: Tensor) -> Tensor:
        return input.abs()


class Clamp(_Exact, stored_as="hkr.Clamp"):
    """`torch.clamp` between two numbers, either of which may be None."""

    arguments = ("low", "high")

    def __init__(self, low: float | None, high: float | None) -> None:
        super().__init__()
        self.low = None if low in (None, -math.inf) else float(low)  # type: ignore[arg-type]
        self.high = None if high in (None, math.inf) else float(high)  # type: ignore[arg-type]

    def forward(self, input: Tensor) -> Tensor:
        return clamp(input, self.low, self.high)

    def kinks(self) -> Tensor:
        return torch.tensor(sorted([self.low or 0.0, self.high or 0.0]), dtype=torch.float64)

    def extra_repr(self) -> str:
        return f"{self.low}, {self.high}"


def clamp(x: Tensor, low: float | None, high: float | None) -> Tensor:
    # The ONNX exporter would round the limits of `torch.clamp` to float32.
    for limit, nearer in (low, torch.maximum), (high, torch.minimum):
        if limit is not None:
            x = nearer(x, torch.tensor(limit, dtype=x.dtype, device=x.device))
    return x


class _Leaky(BentAtZero):
    keeps_places = True

    def slopes(self, input: Tensor) -> Any:
        raise NotImplementedError

    def portable(self, *inputs: Tensor) -> Tensor:
        return torch.where(inputs[0] < 0, inputs[0] * self.slopes(inputs[0]), inputs[0])

    def constants(self, before: Shape, after: Shape) -> Constants:
        slope = float(abs(torch.as_tensor(self.slopes(torch.zeros(0, *before)), dtype=torch.float64)).max())
        return Constants(max(slope, 1.0), EPSILON * slope)


class LeakyReLU(_Leaky, nn.LeakyReLU, stored_as="torch.LeakyReLU"):
    arguments = ("negative_slope",)

    def slopes(self, input: Tensor) -> float:
        return self.negative_slope


class PReLU(_Leaky, Weighted, nn.PReLU, stored_as="torch.PReLU"):
    arguments = ("num_parameters",)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight.to(input.dtype))

    def slopes(self, input: Tensor) -> Tensor:
        return self.weight.reshape(-1, *[1] * (input.ndim - 2))
