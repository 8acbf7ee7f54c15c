"""Kernels of orthogonal convolutions (Li and others, 2019), as products of two-tap factors [P, I − P].

A kernel here is laid out as (groups, channels, *taps, other channels), so one `bmm` projects all its taps.
"""

from typing import Any

import torch
from torch import Tensor


def widen(kernel: Tensor, bases: Tensor, axis: int) -> Tensor:
    """Compose `kernel` with one factor for each orthonormal basis of `bases` (n, groups, rank, channels).

    Each basis spans a projector P, and adds a tap along the spatial `axis`. Factors alternate between
    [P, I − P] and [I − P, P], so two with equal bases make the centred identity.
    """
    for index, basis in enumerate(bases.unbind()):
        kernel = _TwoTapFactor.apply(kernel, basis, axis + 2, index % 2)
    return kernel


class _TwoTapFactor(torch.autograd.Function):
    """Puts P·kernel at the offset `tap`, 0 or 1, and (I − P)·kernel at the other.

    The matrices are small, so the time goes by the number of calls, and autograd would make twice as many.
    """

    @staticmethod
    def forward(ctx: Any, kernel: Tensor, basis: Tensor, dim: int, tap: int) -> Tensor:
        columns, size = kernel.flatten(2), kernel.shape[dim]
        coordinates = basis.bmm(columns)
        inside = basis.mT.bmm(coordinates).view(kernel.shape)
        widened = kernel.new_zeros(*kernel.shape[:dim], size + 1, *kernel.shape[dim + 1 :])
        torch.sub(kernel, inside, out=widened.narrow(dim, 1 - tap, size))
        widened.narrow(dim, tap, size).add_(inside)
        ctx.save_for_backward(columns, basis, coordinates)
        ctx.dim, ctx.tap = dim, tap
        return widened

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        columns, basis, coordinates = ctx.saved_tensors
        size = gradient.shape[ctx.dim] - 1
        of_outside = gradient.narrow(ctx.dim, 1 - ctx.tap, size)
        of_inside = (gradient.narrow(ctx.dim, ctx.tap, size) - of_outside).flatten(2)
        of_coordinates = basis.bmm(of_inside)
        of_basis = coordinates.bmm(of_inside.mT).baddbmm_(of_coordinates, columns.mT)
        return basis.mT.bmm(of_coordinates).view(of_outside.shape).add_(of_outside), of_basis, None, None
