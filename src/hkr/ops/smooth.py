"""Curved functions of each value by itself.

onnxruntime computes most of these to float32 accuracy or not at all in float64, so they are exported
in terms of exp, log and sin.
"""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from hkr.ops.base import Constants, Operation, Shape
from hkr.ops.norms import EPSILON
from hkr.ops.piecewise import clamp


class _Smooth(Operation):
    """A function whose slope is at most `steepest`, computed to within 64·ε·(|x| + `magnitude`)."""

    keeps_places = True
    steepest: ClassVar[float] = 1.0
    sharpest: ClassVar[float] = math.inf
    """A bound on the second derivative."""

    def slope_and_magnitude(self) -> tuple[float, float]:
        return self.steepest, 1.0

    def constants(self, before: Shape, after: Shape) -> Constants:
        slope, magnitude = self.slope_and_magnitude()
        rounding = 64 * EPSILON * max(slope, 1.0)
        return Constants(slope, rounding, rounding * magnitude * math.sqrt(math.prod(after)))

    def kinks(self) -> Tensor:
        return torch.zeros(0, dtype=torch.float64)

    def curvature(self) -> float:
        return self.sharpest

    def portable(self, *inputs: Tensor) -> Tensor:
        return self.formula(inputs[0])

    def formula(self, x: Tensor) -> Tensor:
        raise NotImplementedError


def _sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + torch.exp(-x))


def _tanh(x: Tensor) -> Tensor:
    return 2 * _sigmoid(2 * x) - 1


def _softplus(x: Tensor) -> Tensor:
    return x.relu() + torch.log(1 + torch.exp(-x.abs()))


def _erf(x: Tensor) -> Tensor:
    """The trapezoid rule on (2/π)·∫ exp(−t²)·sin(2xt)/t dt, whose error is under 1e-17 for |x| ≤ 6."""
    x, counts = clamp(x, -6.0, 6.0), torch.tensor(range(1, 27), dtype=x.dtype, device=x.device)
    waves = torch.sin(x[..., None] * counts / 2) * (torch.exp(-counts * counts / 16) / counts)
    return (x / 4 + waves.sum(-1)) * (2 / math.pi)


def _exponential_tail(x: Tensor, height: float, width: float) -> Tensor:
    return x.relu() + height * (torch.exp(clamp(x, None, 0.0) / width) - 1)


class Tanh(_Smooth, nn.Tanh, stored_as="torch.Tanh"):
    sharpest = 0.77

    def formula(self, x: Tensor) -> Tensor:
        return _tanh(x)


class Sigmoid(_Smooth, nn.Sigmoid, stored_as="torch.Sigmoid"):
    sharpest = 0.0963
    steepest = 0.25

    def formula(self, x: Tensor) -> Tensor:
        return _sigmoid(x)


class LogSigmoid(_Smooth, nn.LogSigmoid, stored_as="torch.LogSigmoid"):
    sharpest = 0.25

    def formula(self, x: Tensor) -> Tensor:
        return -_softplus(-x)


class Softsign(_Smooth, nn.Softsign, stored_as="torch.Softsign"):
    sharpest = 2.0

    def formula(self, x: Tensor) -> Tensor:
        return x / (1 + x.abs())


class Softplus(_Smooth, nn.Softplus, stored_as="torch.Softplus"):
    """Without torch's jump to the identity at `threshold`, across which no constant holds."""

    arguments = ("beta", "threshold")

    def forward(self, input: Tensor) -> Tensor:
        return -nn.functional.logsigmoid(-self.beta * input) / self.beta

    def formula(self, x: Tensor) -> Tensor:
        return _softplus(self.beta * x) / self.beta

    def check(self, *before: Shape) -> None:
        if self.threshold < 20 or not self.beta:
            raise ValueError(f"it jumps at threshold={self.threshold}; use at least 20")

    def slope_and_magnitude(self) -> tuple[float, float]:
        return 1.0, 1 / abs(self.beta)

    def curvature(self) -> float:
        return abs(self.beta) / 4


class ELU(_Smooth, nn.ELU, stored_as="torch.ELU"):
    arguments = ("alpha",)

    def formula(self, x: Tensor) -> Tensor:
        return _exponential_tail(x, self.alpha, 1.0)

    def slope_and_magnitude(self) -> tuple[float, float]:
        return max(1.0, abs(self.alpha)), 1.0


class CELU(_Smooth, nn.CELU, stored_as="torch.CELU"):
    arguments = ("alpha",)

    def formula(self, x: Tensor) -> Tensor:
        return _exponential_tail(x, self.alpha, self.alpha)

    def check(self, *before: Shape) -> None:
        if not self.alpha > 0:
            raise ValueError(f"its slope has no limit with alpha={self.alpha}")

    def slope_and_magnitude(self) -> tuple[float, float]:
        return 1.0, self.alpha


class SELU(_Smooth, nn.SELU, stored_as="torch.SELU"):
    steepest = 1.7581

    def formula(self, x: Tensor) -> Tensor:
        return 1.0507009873554805 * _exponential_tail(x, 1.6732632423543772, 1.0)


class GELU(_Smooth, nn.GELU, stored_as="torch.GELU"):
    sharpest = 0.8
    arguments, steepest = ("approximate",), 1.129

    def formula(self, x: Tensor) -> Tensor:
        if self.approximate == "tanh":
            return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
        return x * (1 + _erf(x * math.sqrt(0.5))) / 2


class SiLU(_Smooth, nn.SiLU, stored_as="torch.SiLU"):
    sharpest = 0.5
    steepest = 1.0999

    def formula(self, x: Tensor) -> Tensor:
        return x * _sigmoid(x)


class Mish(_Smooth, nn.Mish, stored_as="torch.Mish"):
    sharpest = 0.65
    steepest = 1.0885

    def formula(self, x: Tensor) -> Tensor:
        return x * _tanh(_softplus(x))


class Hardsigmoid(_Smooth, nn.Hardsigmoid, stored_as="torch.Hardsigmoid"):
    steepest = 0.16667

    def formula(self, x: Tensor) -> Tensor:
        return clamp(x + 3, 0.0, 6.0) / 6


class Hardswish(_Smooth, nn.Hardswish, stored_as="torch.Hardswish"):
    steepest = 1.5

    def formula(self, x: Tensor) -> Tensor:
        return x * clamp(x + 3, 0.0, 6.0) / 6


ACTIVATIONS: dict[str, Any] = {kind.__name__.lower(): kind for kind in _Smooth.__subclasses__()} | {
    "log_sigmoid": LogSigmoid,
    "expit": Sigmoid,
}
"""By the names of torch's functions, which take the same arguments as the layers."""
