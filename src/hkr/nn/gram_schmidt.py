"""Orthonormal rows in one step: W = L⁻¹V with LLᵀ = VVᵀ. Leading dimensions are a batch of matrices."""

from typing import Any

import torch
from torch import Tensor

from hkr.nn.precision import in_float64, is_traced, without_autocast

# Up to this factor on the rounding of its sums, W may be multiplied out in float32.
_HARMLESS_MAGNIFICATION = 300


def orthonormal_rows(matrix: Tensor) -> Tensor:
    """Gram-Schmidt on the rows of a wide matrix V. Rows that depend on earlier ones come out shorter."""
    if is_traced():
        precise = in_float64(matrix)
        return _like(matrix, _inverse_factor(precise) @ precise)
    return _GramSchmidt.apply(matrix)


def _inverse_factor(precise: Tensor) -> Tensor:
    """L⁻¹ for a matrix in float64, which is needed since VVᵀ squares the condition number."""
    gram = precise @ precise.mT
    # With this ridge VVᵀ factors whatever V's rank, and a ridge can only lower W's singular values.
    gram.diagonal(dim1=-2, dim2=-1).mul_(1 + 1e-11).add_(1e-30)
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    return torch.linalg.solve_triangular(torch.linalg.cholesky_ex(gram).L, identity, upper=False)


class _GramSchmidt(torch.autograd.Function):
    """The same function, with a backward pass of three products in the matrix's own precision."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        precise = in_float64(matrix)
        precise_inverse = _inverse_factor(precise)
        inverse = _like(matrix, precise_inverse)
        rows = (
            inverse @ matrix
            if _may_skip_float64(inverse, matrix)
            else _like(matrix, precise_inverse @ precise)
        )
        ctx.save_for_backward(inverse, rows)
        return rows

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        inverse, rows = ctx.saved_tensors
        with without_autocast(gradient.device):
            overlap = (gradient @ rows.mT).tril_()
            return inverse.mT @ (gradient - (overlap + overlap.tril(-1).mT) @ rows)


def _may_skip_float64(inverse: Tensor, matrix: Tensor) -> bool:
    """Not where V nearly lacks rank. A GPU and a compiler are never asked, as the answer would stall them."""
    if matrix.dtype == torch.float64 or not matrix.is_cpu or torch.compiler.is_compiling():
        return False
    return bool((inverse.abs() @ matrix.norm(dim=-1, keepdim=True)).max() < _HARMLESS_MAGNIFICATION)


def _like(matrix: Tensor, precise: Tensor) -> Tensor:
    return precise.to(matrix.dtype).to(matrix.device)
