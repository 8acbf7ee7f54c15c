"""Kernels of orthogonal convolutions (Li and others, 2019), as products of two-tap factors [P, I − P].

A kernel here is laid out as (*taps, groups, out, in), so that `@` multiplies its channel matrices.
"""

import torch
from torch import Tensor


def paraunitary_taps(bases: Tensor) -> Tensor:
    """The n + 1 taps of an orthogonal 1-D convolution, from n orthonormal bases (n, groups, rank, channels).

    Each basis spans a projector P. Factors alternate between [P, I − P] and [I − P, P], so two with
    equal bases make the centred identity.
    """
    projectors = (bases.mT @ bases).unbind()
    taps = [projectors[0], torch.eye(bases.shape[-1], dtype=bases.dtype, device=bases.device) - projectors[0]]
    for index, projector in enumerate(projectors[1:], start=1):
        inside = [projector @ tap for tap in taps]
        outside = [tap - part for tap, part in zip(taps, inside, strict=True)]
        stay, shift = (outside, inside) if index % 2 else (inside, outside)
        taps = [stay[0], *(a + b for a, b in zip(stay[1:], shift, strict=False)), shift[-1]]
    return torch.stack(taps)


def compose_along(kernel: Tensor, taps: Tensor, axis: int, *, taps_first: bool) -> Tensor:
    """The kernel of `kernel` composed with the 1-D convolution `taps` along one spatial axis."""
    kernel = kernel.movedim(axis, 0)
    taps = taps.reshape(len(taps), *[1] * (kernel.ndim - 3), *taps.shape[1:])
    products = kernel @ taps if taps_first else taps @ kernel
    if len(kernel) == 1:
        return products.squeeze(1).movedim(0, axis)
    composed = products.new_zeros(len(taps) + len(kernel) - 1, *products.shape[2:])
    for offset, product in enumerate(products):
        composed[offset : offset + len(kernel)] += product
    return composed.movedim(0, axis)
