"""Maps from a free matrix to one of spectral norm 1. Leading dimensions are a batch of matrices."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr.nn.gram_schmidt import orthonormal_rows
from hkr.nn.precision import is_traced, without_autocast

Constraint = Literal["orthogonal", "bjorck", "spectral"]

POWER_ITERATIONS = 3
BJORCK_STEPS = 15


class MatrixConstraint(torch.nn.Module):
    """Applies one constraint to matrices of one shape. It caches no weight."""

    direction: Tensor

    def __init__(self, kind: Constraint, matrix: Tensor, bjorck_steps: int = BJORCK_STEPS) -> None:
        super().__init__()
        if kind not in get_args(Constraint):
            raise ValueError(f"constraint={kind!r} is not one of {', '.join(get_args(Constraint))}")
        self.kind = kind
        self.tall = matrix.shape[-2] > matrix.shape[-1]
        self.kept_by_optimizer = False
        self.bjorck_steps = bjorck_steps if kind == "bjorck" else 0
        if kind != "orthogonal":
            start = matrix.new_empty(*matrix.shape[:-2], min(matrix.shape[-2:]), 1).normal_()
            self.register_buffer("direction", start)

    def forward(self, matrix: Tensor, exact: bool = False) -> Tensor:
        """`exact`, like eval mode, takes the spectral norm itself in place of power iteration."""
        return _constrained(self, matrix.mT, exact).mT if self.tall else _constrained(self, matrix, exact)

    def extra_repr(self) -> str:
        return self.kind

    def __getstate__(self) -> dict[str, Any]:
        # A copy that is made inside `Muon.trusted()` would otherwise skip its constraint for good.
        return {**super().__getstate__(), "kept_by_optimizer": False}


@torch.fx.wrap  # one call in a symbolic trace, since it branches on the constraint's state
def _constrained(constraint: MatrixConstraint, matrix: Tensor, exact: bool) -> Tensor:
    if constraint.kept_by_optimizer and not exact:
        return matrix
    with without_autocast(matrix.device):
        if constraint.kind == "orthogonal":
            return orthonormal_rows(matrix)
        if exact or not constraint.training or is_traced():
            norm = torch.linalg.matrix_norm(matrix, ord=2, keepdim=True)
        else:
            norm, direction = power_iteration(matrix, constraint.direction.to(matrix.dtype))
            constraint.direction.copy_(direction)
        return bjorck(matrix / norm.clamp_min(1e-30), constraint.bjorck_steps)


def power_iteration(matrix: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
    """An estimate of the spectral norm, from below, and the left singular vector to start from next."""
    with torch.no_grad():
        # The nudge keeps the vector alive through a step at which the matrix was zero.
        direction = direction + 1e-12
        for _ in range(POWER_ITERATIONS):
            direction = F.normalize(matrix @ F.normalize(matrix.mT @ direction, dim=-2), dim=-2)
    return torch.linalg.vector_norm(matrix.mT @ direction, dim=-2, keepdim=True), direction


def bjorck(matrix: Tensor, steps: int) -> Tensor:
    """Björck's iteration W ← (3I − WWᵀ)W / 2 on a wide matrix (Eq. 37 with p = 1)."""
    if steps == 0:
        return matrix
    with torch.no_grad():
        # It diverges from a singular value above √3, which power iteration can overlook.
        largest = torch.linalg.matrix_norm((matrix @ matrix.mT).matrix_power(4), keepdim=True) ** 0.125
    matrix = matrix / (largest / 1.7).clamp_min(1)
    identity = torch.eye(matrix.shape[-2], dtype=matrix.dtype, device=matrix.device)
    # The steps run on the small Gram matrix, which is taken anew after every five to shed rounding.
    for done in range(0, steps, 5):
        gram = matrix @ matrix.mT
        product = step = 1.5 * identity - 0.5 * gram
        for _ in range(min(5, steps - done) - 1):
            gram = step @ gram @ step
            step = 1.5 * identity - 0.5 * gram
            product = step @ product
        matrix = product @ matrix
    return matrix
