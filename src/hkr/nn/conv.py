"""The convolutions."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from hkr import ops
from hkr.nn.constrained import ConstrainedLayer, in_working_precision, random_orthogonal
from hkr.nn.constraints import BJORCK_STEPS, Constraint, MatrixConstraint
from hkr.nn.conv_factors import strict_factor, tight_factor
from hkr.nn.orthogonal_kernel import widen

Factor = Literal["strict", "tight"]

# `torch.fx` records these as single calls, since they branch on shapes and types.
torch.fx.wrap("widen")
torch.fx.wrap("in_working_precision")


class _Conv(ConstrainedLayer, torch.nn.modules.conv._ConvNd):  # type: ignore[misc]
    plain_type: Any
    composed_kernel: Tensor | None = None  # set only inside `kernels_composed_together`

    def __init__(
        self,
        *args: Any,
        constraint: Constraint = "orthogonal",
        bjorck_steps: int = BJORCK_STEPS,
        factor: Factor = "strict",
        input_size: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._refuse_expanding_settings()
        self.strided = max(self.stride) > 1
        self.factor = 1.0
        self.bases = torch.nn.ParameterDict()
        if constraint == "orthogonal":
            self._add_orthogonal_factors()
        elif factor == "strict":
            self.factor = strict_factor(self.kernel_size, self.stride)
        elif factor == "tight" and input_size is not None:
            self.factor = tight_factor(self.kernel_size, self.stride, input_size)
        else:
            raise ValueError(f"factor={factor!r} must be 'strict', or 'tight' together with an input_size")
        self.constraint = MatrixConstraint(constraint, self._as_matrices(self.weight), bjorck_steps)
        self.reset_parameters()

    def _refuse_expanding_settings(self) -> None:
        if self.padding_mode not in ("zeros", "circular"):
            raise ValueError(f"padding_mode={self.padding_mode!r} repeats pixels; use 'zeros' or 'circular'")
        if max(self.stride) > 1 and max(self.dilation) > 1:
            raise ValueError("stride and dilation cannot both exceed 1 in a 1-Lipschitz convolution")
        if self.padding_mode == "circular" and not isinstance(self.padding, str):
            reaches = [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]
            if any(2 * padding > reach for padding, reach in zip(self.padding, reaches, strict=True)):
                raise ValueError(f"padding={self.padding} repeats outputs with padding_mode='circular'")
        if self.padding_mode == "circular" and max(self.stride) > 1:
            raise ValueError("padding_mode='circular' with a stride can repeat pixels; use 'zeros'")

    def _add_orthogonal_factors(self) -> None:
        """`weight` maps one stride's patch; two-tap factors then widen it to the kernel's size."""
        patch = [min(k, s) for k, s in zip(self.kernel_size, self.stride, strict=True)]
        self.weight = torch.nn.Parameter(self.weight.new_empty(*self.weight.shape[:2], *patch))
        # Factors must act at full resolution, which a strided layer has only on its input.
        channels = (self.in_channels if self.strided else self.out_channels) // self.groups
        self.added_taps = tuple(size - covered for size, covered in zip(self.kernel_size, patch, strict=True))
        shape = (self.groups, max(1, channels // 2), channels)
        for axis, count in enumerate(self.added_taps):
            if count:
                self.bases[str(axis)] = torch.nn.Parameter(self.weight.new_empty(count, *shape))
        self.basis_constraint = MatrixConstraint("orthogonal", self.weight.new_empty(shape))

    @torch.no_grad()
    def reset_parameters(self) -> None:
        if not hasattr(self, "constraint"):
            return  # torch's constructor calls this before the parameters have their final shapes
        self.weight.copy_(random_orthogonal(*self._as_matrices(self.weight).shape).reshape(self.weight.shape))
        for bases in self.bases.values():
            pairs = random_orthogonal(math.ceil(len(bases) / 2), *bases.shape[1:])
            bases.copy_(pairs.repeat_interleave(2, dim=0)[: len(bases)])
        if self.bias is not None:
            self.bias.zero_()

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.current_kernel(), self.bias)

    def current_kernel(self) -> Tensor:
        return self.constrained_weight() if self.composed_kernel is None else self.composed_kernel

    def _frozen_copy(self) -> torch.nn.Module:
        return self._copy_into(self.plain_type(**self.plain_type.settings(self), device="meta"))

    def _as_matrices(self, weight: Tensor) -> Tensor:
        return weight.flatten(1).unflatten(0, (-1, self.out_channels // self.groups))

    def matrix_shapes(self) -> dict[Tensor, tuple[int, ...]]:
        bases = {basis: tuple(basis.shape[-2:]) for basis in self.bases.values()}
        return {self.weight: tuple(self._as_matrices(self.weight).shape[-2:]), **bases}

    def _constrain(self, weight: Tensor, exact: bool) -> Tensor:
        if self.bases:
            return self.orthogonal_kernels(weight, [self], exact)
        kernel = self.constraint(self._as_matrices(weight), exact).reshape(weight.shape)
        return kernel if self.factor == 1 else kernel / self.factor

    def orthogonal_kernels(self, weights: Tensor, layers: Sequence["_Conv"], exact: bool = False) -> Tensor:
        """The kernels of `layers`, all shaped like this one, concatenated as their `weights` are."""
        bases = [basis for layer in layers for basis in layer.paired_bases()]
        joined = in_working_precision(torch.cat(bases), exact).unflatten(0, (len(layers), -1))
        orthonormal = self.basis_constraint(joined.transpose(1, 2).flatten(0, 1), exact)
        # The channels that the factors act on go before the taps, and the other side's after them.
        other_side = 1 if self.strided else 2
        matrices = self.constraint(self._as_matrices(weights), exact)
        kernels = matrices.unflatten(-1, weights.shape[1:]).movedim(other_side, -1)
        kernels = widen(kernels, orthonormal, self.added_taps, self.kernel_size)
        return kernels.movedim(-1, other_side).flatten(0, 1)

    def paired_bases(self) -> Iterator[Tensor]:
        """Each axis's bases, and one of zeros after an odd number."""
        for axis, bases in self.bases.items():
            yield bases
            if self.added_taps[int(axis)] % 2:
                yield torch.zeros_like(bases[:1])


class Conv1d(_Conv, torch.nn.Conv1d):  # type: ignore[misc]
    """`torch.nn.Conv1d` with an operator norm of at most 1: `Conv2d` for signals (N, channels, L)."""

    plain_type = ops.Conv1d
    frozen_copy = _Conv._frozen_copy


class Conv2d(_Conv, torch.nn.Conv2d):  # type: ignore[misc]
    """`torch.nn.Conv2d` with an operator norm of at most 1, for images (N, in_channels, H, W).

    It takes torch's arguments, and refuses those that would repeat pixels, such as reflected padding.

    Args:
        constraint: "orthogonal" makes the convolution itself orthogonal, apart from the borders. "spectral"
            and "bjorck" constrain the kernel as a matrix, and divide it by a factor.
        bjorck_steps: The length of Björck's iteration.
        factor: "strict" is ⌈k/s⌉. "tight" is Λ of the paper's Eq. 35 and 36, which can leave a norm above 1.
        input_size: The (H, W) that "tight" needs.

    Example:
        >>> layer = hkr.nn.Conv2d(3, 16, 3, padding=1)
    """

    plain_type = ops.Conv2d
    frozen_copy = _Conv._frozen_copy
