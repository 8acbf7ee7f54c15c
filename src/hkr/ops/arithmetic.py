"""Products with constants, and sums."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hkr.ops.base import Adding, Constants, Map, Operation, Shape
from hkr.ops.norms import EPSILON


class WithConstant(Operation):
    """The constant's axes are a sample's first ones, so a vector has one value for each channel."""

    keeps_places = True
    constant: Tensor

    def __init__(self, constant: Any) -> None:
        super().__init__()
        is_tensor = isinstance(constant, Tensor)
        self.register_buffer(
            "constant", constant if is_tensor else torch.tensor(constant, dtype=torch.float64)
        )

    def aligned(self, axes: int) -> Tensor:
        return self.constant.reshape(self.constant.shape + (1,) * (axes - self.constant.ndim))

    def check(self, *before: Shape) -> None:
        sizes = self.constant.shape
        if len(sizes) > len(before[0]) or any(
            n not in (1, m) for n, m in zip(sizes, before[0], strict=False)
        ):
            raise ValueError(
                f"its constant of shape {tuple(sizes)} does not fit samples of shape {before[0]}"
            )


class Scale(WithConstant, stored_as="hkr.Scale"):
    """x · constant."""

    def forward(self, input: Tensor) -> Tensor:
        return input * self.aligned(input.ndim - 1).to(input.dtype)

    def portable(self, *inputs: Tensor) -> Tensor:
        # onnxruntime skips a product with any number that is 1 in float32. The sign alone is safe to skip.
        constant = self.aligned(inputs[0].ndim - 1).to(inputs[0].dtype)
        return inputs[0] * -constant.abs() * -constant.sign()

    def constants(self, before: Shape, after: Shape) -> Constants:
        largest = self.constant.abs().max().item()
        return Constants(largest, EPSILON * largest)

    def linear_part(self) -> tuple[Map, Map]:
        return self.forward, Scale(self.constant.abs())


class Shift(WithConstant, stored_as="hkr.Shift"):
    """x + constant."""

    def forward(self, input: Tensor) -> Tensor:
        return input + self.aligned(input.ndim - 1).to(input.dtype)

    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(
            1.0, EPSILON, EPSILON * self.constant.abs().max().item() * math.sqrt(math.prod(after))
        )

    def linear_part(self) -> tuple[Map, Map]:
        return torch.clone, torch.clone


class Sum(Adding, stored_as="hkr.Sum"):
    """a + b, of one shape."""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def check(self, *before: Shape) -> None:
        if len(set(before)) > 1:
            raise ValueError(f"it adds samples of the shapes {before}")

    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(1.0, EPSILON)

    def pull_back(self, weights: Tensor, lipschitz: float, bounds: Sequence[float]) -> list[Tensor]:
        # (a + b)² ≤ a²/p + b²/(1 − p) for any share p. With the bounds' own shares, the bounds add.
        return [weights * (sum(bounds) / bound) for bound in bounds]


class Centre(Operation, stored_as="hkr.Centre"):
    """x less its mean along the last axis. That is a projection, where the rule for sums would give 2."""

    def forward(self, input: Tensor) -> Tensor:
        return input - input.sum(-1, keepdim=True) / input.shape[-1]

    def check(self, *before: Shape) -> None:
        if not before[0]:
            raise ValueError("it mixes the samples of a batch")

    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(1.0, (before[-1] + 4) * EPSILON)

    def linear_part(self) -> tuple[Map, Map]:
        return self.forward, lambda x: x * (1 - 2 / x.shape[-1]) + x.mean(-1, keepdim=True)
