"""Convolutions and their transposes."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn import grad

from hkr.ops.affine import Affine
from hkr.ops.base import Shape, require_rank
from hkr.ops.norms import absolute_conv_bound, circular_conv_bound
from hkr.ops.windows import convolve, convolve_transposed


class Convolution(Affine):
    arguments: ClassVar[tuple[str, ...]] = (
        *("in_channels", "out_channels", "kernel_size", "stride", "padding"),
        *("dilation", "groups", "bias", "padding_mode"),
    )
    kernel_size: Any
    stride: Any
    padding: Any
    dilation: Any
    groups: Any
    padding_mode: Any
    _reversed_padding_repeated_twice: Any

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, *self.cast(input))  # type: ignore[operator]

    def portable(self, *inputs: Tensor) -> Tensor:
        weight, bias = self.cast(inputs[0])
        output = self._portable_product(inputs[0], weight)
        return output if bias is None else output + bias.reshape(-1, *[1] * len(self.stride))

    def adjoint(self, weights: Tensor, *before: Shape) -> Sequence[Tensor]:
        if self.transposed or self.padding_mode != "zeros" or isinstance(self.padding, str):
            return super().adjoint(weights, *before)
        # This saves the forward pass that autograd would need.
        apply: Any = grad.conv1d_input if len(self.stride) == 1 else grad.conv2d_input
        geometry = self.stride, self.padding, self.dilation, self.groups
        return [apply((len(weights), *before[0]), self.weight, weights, *geometry)]

    def _portable_product(self, input: Tensor, weight: Tensor) -> Tensor:
        return convolve(self._padded(input), weight, self.stride, self.dilation, self.groups)

    @classmethod
    def settings(cls, layer: Any) -> dict[str, Any]:
        # Outside the mode "zeros", torch pads by what it worked out when the layer was made.
        if layer.padding_mode != "zeros":
            fresh: Any = cls(1, 1, layer.kernel_size, 1, layer.padding, layer.dilation, device="meta")
            if list(fresh._reversed_padding_repeated_twice) != list(layer._reversed_padding_repeated_twice):
                raise ValueError("its padding was changed after it was made, which torch ignores")
        return super().settings(layer)

    def check(self, *before: Shape) -> None:
        require_rank(before[0], len(self.kernel_size) + 1)

    def norms(self, before: Shape, after: Shape) -> tuple[float, float]:
        axes = list(zip(before[1:], after[1:], self.kernel_size, self.stride, self.dilation, strict=True))
        if self.padding_mode == "circular" and all(n % s == 0 and m * s <= n for n, m, _, s, _ in axes):
            grid, repeats = [n // s for n, _, _, s, _ in axes], 1
        else:
            # On the padded input the convolution is a part of a circular one that is too wide to wrap.
            grid = [m + d * (k - 1) // s for _, m, k, s, d in axes]
            repeats = self._most_copies_in_padding(before)
        norm = circular_conv_bound(self.weight, grid, self.stride, self.dilation, self.groups)
        return math.sqrt(repeats) * norm, math.sqrt(repeats) * absolute_conv_bound(self.weight)

    def _most_copies_in_padding(self, shape: Shape) -> int:
        if self.padding_mode == "zeros":
            return 1
        pixels = torch.arange(math.prod(shape[1:]), dtype=torch.float64).reshape(1, 1, *shape[1:])
        return int(self._padded(pixels).flatten().long().bincount().max())

    def _padded(self, input: Tensor) -> Tensor:
        pads, mode = self._reversed_padding_repeated_twice, self.padding_mode
        return F.pad(input, pads, "constant" if mode == "zeros" else mode) if any(pads) else input


class TransposedConvolution(Convolution):
    arguments = (*Convolution.arguments, "output_padding")
    output_padding: Any

    def forward(self, input: Tensor) -> Tensor:
        apply = F.conv_transpose1d if len(self.stride) == 1 else F.conv_transpose2d
        geometry = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return apply(input, *self.cast(input), *geometry)

    def _portable_product(self, input: Tensor, weight: Tensor) -> Tensor:
        geometry = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        return convolve_transposed(input, weight, *geometry)

    def norms(self, before: Shape, after: Shape) -> tuple[float, float]:
        # A transpose has the norm of the convolution that goes the other way.
        return super().norms(after, before)


class Conv1d(Convolution, nn.Conv1d, stored_as="torch.Conv1d"):
    pass


class Conv2d(Convolution, nn.Conv2d, stored_as="torch.Conv2d"):
    pass


class ConvTranspose1d(TransposedConvolution, nn.ConvTranspose1d, stored_as="torch.ConvTranspose1d"):  # type: ignore[misc]
    pass


class ConvTranspose2d(TransposedConvolution, nn.ConvTranspose2d, stored_as="torch.ConvTranspose2d"):  # type: ignore[misc]
    pass
