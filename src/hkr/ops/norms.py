"""Upper bounds on the operator norms of matrices and convolutions, in float64."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

EPSILON = 2.0**-52
# Added to every bound: it covers what underflows, and keeps a quotient of bounds finite.
TINY = 1e-100

_ENTRIES_AT_ONCE = 1 << 22


def matrix_norm_bound(matrices: Tensor) -> float:
    """A bound on the largest singular value in a batch of real or complex matrices."""
    if matrices.shape[-2] > matrices.shape[-1]:
        matrices = matrices.mH
    gram = matrices @ matrices.mH
    trace = gram.diagonal(dim1=-2, dim2=-1).real.sum(-1)
    if not trace.isfinite().all():
        return math.inf
    # The product errs by at most columns·ε·trace, and the eigenvalue by a small multiple of rows·ε·trace.
    slack = 16 * sum(matrices.shape[-2:]) * EPSILON * trace
    return math.sqrt((torch.linalg.eigvalsh(gram)[..., -1] + slack).max().item()) + TINY


def circular_conv_bound(
    kernel: Tensor, grid: Sequence[int], stride: Sequence[int], dilation: Sequence[int], groups: int
) -> float:
    """A bound on a circular convolution with `grid` outputs along each axis.

    The Fourier transform splits it into one matrix for each frequency. A stride folds into channels
    first: the tap at offset o reads the input's phase o mod s, shifted by ⌊o/s⌋.
    """
    taps = kernel.shape[2:]
    offsets = _lattice(taps) * torch.tensor(dilation)
    shifts = offsets // torch.tensor(stride)
    phases = torch.nn.functional.one_hot(
        (offsets % torch.tensor(stride)).unique(dim=0, return_inverse=True)[1]
    )
    # Without shifts along an axis its frequencies all give one matrix, and a real kernel gives
    # conjugate matrices at ω and −ω.
    periods = [size if shifts[:, axis].any() else 1 for axis, size in enumerate(grid)]
    frequencies = _lattice([*periods[:-1], periods[-1] // 2 + 1])
    blocks = kernel.flatten(2).unflatten(0, (groups, -1)).to(torch.complex128)
    largest = 0.0
    for some in frequencies.split(max(1, _ENTRIES_AT_ONCE // kernel.numel())):
        turns = (some[:, None] * shifts % torch.tensor(periods)).double() / torch.tensor(periods)
        waves = torch.exp(-2j * math.pi * turns.sum(-1))
        symbols = torch.einsum("goit,ftp->fgoip", blocks, waves[..., None] * phases).flatten(-2)
        largest = max(largest, matrix_norm_bound(symbols))
    return largest + (math.prod(taps) + 64) * EPSILON * absolute_conv_bound(kernel)


def absolute_conv_bound(kernel: Tensor) -> float:
    """A loose bound on the convolution by |kernel|, the scale of a convolution's rounding errors."""
    return math.sqrt(math.prod(kernel.shape[2:])) * kernel.norm().item()


def _lattice(sizes: Sequence[int]) -> Tensor:
    return torch.cartesian_prod(*map(torch.arange, sizes)).reshape(-1, len(sizes))
