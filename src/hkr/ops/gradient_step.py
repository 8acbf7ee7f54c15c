"""The residual block that takes one gradient step on a convex potential (Meunier and others, 2022)."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hkr.ops.affine import Linear
from hkr.ops.arithmetic import Sum
from hkr.ops.base import OPERATION_OF, STORED_TYPES, Add, Constants, Map, Operation, Shape, as_operation
from hkr.ops.conv import Conv1d, Conv2d
from hkr.ops.norms import EPSILON
from hkr.ops.piecewise import ReLU
from hkr.ops.windows import convolve_transposed


class GradientStep(Operation, stored_as="hkr.GradientStep"):
    """x − Wᵀ(steps · relu(Wx + b)), for a plain dense layer or convolution `inner` that computes Wx + b.

    Its Jacobian is I − WᵀDW with a diagonal 0 ≤ D ≤ steps. That is symmetric, with eigenvalues between
    1 − ‖√steps·W‖² and 1. The rule for sums would add the two terms' bounds, and give 3 where this gives 1.
    """

    inner: Any
    steps: Tensor

    def __init__(self, inner: nn.Module, steps: Tensor) -> None:
        super().__init__()
        if OPERATION_OF.get(type(inner)) not in (Linear, Conv1d, Conv2d):
            raise ValueError(f"GradientStep takes a plain dense layer or convolution, not {inner}")
        self.inner = as_operation(inner).to(steps.device)
        self.register_buffer("steps", steps.detach().expand(self.inner.channel_counts()[1]).contiguous())

    def forward(self, input: Tensor) -> Tensor:
        return input - self._transposed(self.inner.forward(input).relu(), portable=False)

    def portable(self, *inputs: Tensor) -> Tensor:
        return inputs[0] - self._transposed(self.inner.portable(inputs[0]).relu(), portable=True)

    def expand(self, add: Add, source: int, before: Shape) -> int:
        return add(Sum(), source, add(_Descent(self), add(ReLU(), add(self.inner, source))))

    def _transposed(self, hidden: Tensor, portable: bool) -> Tensor:
        inner, steps = self.inner, self.steps.to(hidden.dtype)
        weight = inner.weight.to(hidden.dtype)
        if isinstance(inner, Linear):
            return (hidden * steps) @ weight
        hidden, padding = hidden * steps.reshape(-1, *[1] * len(inner.stride)), self._padding()
        if inner.padding_mode == "circular":
            hidden = F.pad(hidden, inner._reversed_padding_repeated_twice, "circular")
            padding = [2 * size for size in padding]
        extra = [0] * len(padding)
        if portable:
            return convolve_transposed(
                hidden, weight, inner.stride, padding, extra, inner.dilation, inner.groups
            )
        apply = F.conv_transpose1d if len(padding) == 1 else F.conv_transpose2d
        return apply(hidden, weight, None, inner.stride, padding, extra, inner.groups, inner.dilation)

    def _padding(self) -> list[int]:
        return list(self.inner._reversed_padding_repeated_twice[::-2])

    def check(self, *before: Shape) -> None:
        inner, after = self.inner, self.inner.output_shape(*before)
        if (self.steps < 0).any():
            raise ValueError("its steps must not be negative")
        if not isinstance(inner, Linear):
            pads = inner._reversed_padding_repeated_twice
            wraps = inner.padding_mode == "circular" and after[1:] == before[0][1:]
            if (
                max(inner.stride) > 1
                or pads[::2] != pads[1::2]
                or not (inner.padding_mode == "zeros" or wraps)
            ):
                raise ValueError(
                    "its convolution needs the stride 1, and even padding with zeros or all round"
                )

    def constants(self, before: Shape, after: Shape) -> Constants:
        inner, hidden = self.inner, self.inner.output_shape(before)
        roots = self.steps.sqrt()
        scaled = inner.with_weights(inner.scaled_weight(roots, outputs=True), None)
        norm, absolute_norm = scaled.norms(before, hidden)
        norm += 4 * EPSILON * absolute_norm  # for the rounding of the scaled weight
        rounding = _rounding(inner.weight) * absolute_norm
        return Constants(
            max(1.0, norm * norm * (1 + 4 * EPSILON) - 1),
            rounding * absolute_norm + EPSILON,
            rounding * roots.max().item() * inner.bias_norm(hidden),
        )

    @classmethod
    def settings(cls, layer: Any) -> dict[str, Any]:
        return {"inner": layer.inner.stored_as, **layer.inner.settings(layer.inner)}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], tensors: Mapping[str, torch.Tensor]) -> Self:
        weights = {name.removeprefix("inner."): tensor for name, tensor in tensors.items() if name != "steps"}
        own = {name: value for name, value in settings.items() if name != "inner"}
        return cls(STORED_TYPES[settings["inner"]].restore(own, weights), tensors["steps"])


class _Descent(Operation):
    """The last part of a gradient step: h ↦ −Wᵀ(steps · h)."""

    def __init__(self, block: GradientStep) -> None:
        super().__init__()
        self.block = block

    def forward(self, hidden: Tensor) -> Tensor:
        return -self.block._transposed(hidden, portable=False)

    def constants(self, before: Shape, after: Shape) -> Constants:
        (norm, absolute_norm), step = self.block.inner.norms(after, before), self.block.steps.max().item()
        return Constants(
            norm * step * (1 + EPSILON), _rounding(self.block.inner.weight) * absolute_norm * step
        )

    def linear_part(self) -> tuple[Map, Map]:
        return self, _Descent(GradientStep(self.block.inner.linear_part()[1], self.block.steps))


def _rounding(weight: Tensor) -> float:
    """Of the products with W and Wᵀ, relative to the norm of |W|."""
    terms = weight[0, 0].numel() * max(weight.shape[:2])
    return 4 * (terms + 8) * EPSILON
