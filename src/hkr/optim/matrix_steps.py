"""Muon's steps for a batch of wide matrices (n, rows, columns). Rows and columns of zeros stay zero."""

import torch
from torch import Tensor

# Muon usually takes five. Three trained as well on the validation split, for less work.
_POLAR_STEPS = 3
# One step is X ← (a·I + b·G + c·G²)·X, with G = XXᵀ.
_A, _B, _C = 3.4445, -4.775, 2.0315

# A rate is never the alpha or beta of a product: the CPU would build a new bfloat16 kernel for each value.
Rate = Tensor | float  # a tensor inside a CUDA graph, which would fix a number for good


def polar_factor(matrices: Tensor, scale: Rate = 1.0) -> Tensor:
    """Roughly `scale`·UVᵀ for each matrix USVᵀ, by Muon's quintic Newton-Schulz iteration."""
    rows, columns = matrices.shape[-2:]
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-30)
    if rows == 1:
        return x.mul_(scale)
    if columns <= 2 * rows:
        for _ in range(_POLAR_STEPS):
            x = x.baddbmm(_higher_terms(x.bmm(x.mT)), x, beta=_A)
        return x.mul_(scale)
    # The same steps on the small Gram matrix alone. Many more of them would amplify its rounding.
    gram = x.bmm(x.mT)
    terms = _higher_terms(gram)
    product = terms.add(_identity(gram), alpha=_A)
    for _ in range(_POLAR_STEPS - 1):
        half = gram.baddbmm(terms, gram, beta=_A)
        gram = half.baddbmm(half, terms, beta=_A)
        terms = _higher_terms(gram)
        product = product.baddbmm(terms, product, beta=_A)
    return product.mul_(scale).bmm(x)


def step_along_manifold(weights: Tensor, direction: Tensor, lr: Rate) -> Tensor:
    """What to subtract from matrices with orthonormal rows, so that they turn by `lr` and stay so."""
    # Only the part that keeps the rows orthonormal. The rest is often far larger.
    overlap = direction.bmm(weights.mT)
    step = polar_factor(direction.baddbmm_(overlap + overlap.mT, weights, alpha=-0.5), lr)
    # A tangent step leaves the singular values near `growth`. Dividing by it and taking one Björck step
    # multiplies the moved matrices by I − excess.
    moved, growth = weights - step, (1 + lr**2 / 2) ** 0.5
    excess = _identity(moved).baddbmm(moved, moved.mT, beta=-1).mul_(0.5 / growth**3)
    excess.diagonal(dim1=-2, dim2=-1).add_(1 - 1.5 / growth + 0.5 / growth**3)
    return step.baddbmm_(excess, moved)


def _higher_terms(gram: Tensor) -> Tensor:
    return gram.baddbmm(gram, gram, beta=_B, alpha=_C)


def _identity(matrices: Tensor) -> Tensor:
    return torch.eye(matrices.shape[-2], dtype=matrices.dtype, device=matrices.device)
