"""Kernels of orthogonal convolutions (Li and others, 2019), as products of two-tap factors.

An orthonormal basis spans a projector. Two of them, P and Q, give the factors [P, I − P] and [I − Q, Q],
whose product has three taps and is the centred identity where P = Q. The matrices are small, so the time
goes by the number of calls, and all pairs are multiplied out in one batch.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr.nn.precision import without_autocast


def widen(kernel: Tensor, bases: Tensor, added_taps: tuple[int, ...], size: tuple[int, ...]) -> Tensor:
    """Compose `kernel` (groups, channels, *taps, other channels) with factors that bring it to `size`.

    `bases` (groups, factors, rank, channels) holds one for each added tap, axis by axis. An axis with an odd
    number ends in a basis of zeros, which completes its last pair and changes nothing.
    """
    with without_autocast(kernel.device):
        filters = iter(_three_tap_filters(bases).unbind(1))
        for axis, count in enumerate(added_taps):
            for remaining in range(count, 0, -2):
                taps = next(filters) if remaining > 1 else next(filters)[:, :, :2]
                kernel = _convolve(kernel, taps, axis + 2, has_one_tap=size[axis] - remaining == 1)
    return kernel.contiguous()


def _three_tap_filters(bases: Tensor) -> Tensor:
    """[P − QP, I − P − Q + 2QP, Q − QP] for each pair, as (groups, pairs, channels, 3, channels)."""
    groups, channels = bases.shape[0], bases.shape[-1]
    bases = bases.flatten(0, 1)
    projectors = bases.mT.bmm(bases).unflatten(0, (-1, 2))
    p, q = projectors.unbind(1)
    product = q.bmm(p)
    first, last = (projectors - product[:, None]).unbind(1)
    middle = torch.eye(channels, dtype=bases.dtype, device=bases.device) - (first + last)
    return torch.stack([first, middle, last], dim=2).unflatten(0, (groups, -1))


def _convolve(kernel: Tensor, taps: Tensor, dim: int, has_one_tap: bool) -> Tensor:
    """The kernel of `kernel` followed by `taps` (groups, channels, n, channels) along `dim`."""
    products = taps.flatten(1, 2).bmm(kernel.flatten(2)).view(*taps.shape[:3], *kernel.shape[2:])
    if has_one_tap:
        return products.squeeze(dim + 1).movedim(2, dim)
    parts, later_dims = products.unbind(2), (0, 0) * (kernel.ndim - 1 - dim)
    first, *others = (F.pad(part, (*later_dims, i, len(parts) - 1 - i)) for i, part in enumerate(parts))
    return sum(others, first)
