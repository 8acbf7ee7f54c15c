"""Kernels of orthogonal convolutions (Li and others, 2019), as products of two-tap factors.

An orthonormal basis spans a projector. Two of them, P and Q, give the factors [P, I − P] and [I − Q, Q],
whose product has three taps and is the centred identity where P = Q. The matrices are small, so the time
goes by the number of calls, and all pairs are multiplied out in one batch.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr.nn.precision import is_traced, without_autocast


def widen(kernel: Tensor, bases: Tensor, added_taps: tuple[int, ...], size: tuple[int, ...]) -> Tensor:
    """Compose `kernel` (groups, channels, *taps, other channels) with factors that bring it to `size`.

    `bases` (groups, factors, rank, channels) holds one for each added tap, axis by axis. An axis with an odd
    number ends in a basis of zeros, which completes its last pair and changes nothing.
    """
    with without_autocast(kernel.device):
        paired = bases.flatten(0, 1)
        all_taps = _three_taps(paired)[0] if is_traced() else _ThreeTaps.apply(paired)
        filters = iter(all_taps.unflatten(0, (bases.shape[0], -1)).unbind(1))
        for axis, count in enumerate(added_taps):
            for remaining in range(count, 0, -2):
                taps = next(filters) if remaining > 1 else next(filters)[:, :, :2]
                kernel = _convolve(kernel, taps, axis + 2, has_one_tap=size[axis] - remaining == 1)
    return kernel.contiguous()


def _three_taps(bases: Tensor) -> tuple[Tensor, Tensor]:
    """[P − QP, I − P − Q + 2QP, Q − QP] for each pair, as (pairs, channels, 3, channels), and P and Q."""
    projectors = bases.mT.bmm(bases).unflatten(0, (-1, 2))
    p, q = projectors.unbind(1)
    first, last = (projectors - q.bmm(p)[:, None]).unbind(1)
    middle = torch.eye(p.shape[-1], dtype=p.dtype, device=p.device) - (first + last)
    return torch.stack([first, middle, last], dim=2), projectors


class _ThreeTaps(torch.autograd.Function):
    """The same taps, with a backward pass of half as many calls as autograd would make."""

    @staticmethod
    def forward(ctx: Any, bases: Tensor) -> Tensor:
        taps, projectors = _three_taps(bases)
        ctx.save_for_backward(bases, projectors)
        return taps

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        bases, projectors = ctx.saved_tensors
        with without_autocast(gradient.device):
            of_first, of_last = (gradient[:, :, ::2] - gradient[:, :, 1:2]).unbind(2)
            (p, q), of_both = projectors.unbind(1), of_first + of_last
            of_p, of_q = of_first.baddbmm(q, of_both, alpha=-1), of_last.baddbmm(of_both, p, alpha=-1)
            of_projectors = torch.stack([of_p, of_q], dim=1).flatten(0, 1)
            return bases.bmm(of_projectors + of_projectors.mT)


def _convolve(kernel: Tensor, taps: Tensor, dim: int, has_one_tap: bool) -> Tensor:
    """The kernel of `kernel` followed by `taps` (groups, channels, n, channels) along `dim`."""
    products = taps.flatten(1, 2).bmm(kernel.flatten(2)).view(*taps.shape[:3], *kernel.shape[2:])
    if has_one_tap:
        return products.squeeze(dim + 1).movedim(2, dim)
    parts, later_dims = products.unbind(2), (0, 0) * (kernel.ndim - 1 - dim)
    first, *others = (F.pad(part, (*later_dims, i, len(parts) - 1 - i)) for i, part in enumerate(parts))
    return sum(others, first)
