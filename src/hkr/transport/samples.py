"""The exact Wasserstein-1 distance between two sets of samples."""

import warnings
from typing import Any

import numpy as np
import torch

from hkr.errors import InputError

# Samples a side. The solver holds about 40 bytes a pair, so this many take 1.5 GB.
SAMPLE_LIMIT = 6000

_OPTIMAL = 1  # POT's result code
_PAIRS_AT_ONCE = 512
# The matrix product gets a distance wrong by about 1e-16 × (the points' size)² / distance.
_TRUSTED_SHARE_OF_SIZE = 1e-3
_ROUNDING_FLOW = 1e-13


class SubsampleWarning(UserWarning):
    """The result is exact for a random subsample, not for all the samples given."""


def sample_distance(a: Any, b: Any, *, limit: int = SAMPLE_LIMIT, seed: int = 0) -> float:
    """W1 = min Σ πᵢⱼ‖aᵢ − bⱼ‖ over the plans π ≥ 0 whose rows sum to 1/n and columns to 1/m.

    Args:
        a, b: arrays or tensors of shapes (n, ...) and (m, ...).
        limit: a larger set is replaced by a subsample of this size, with a `SubsampleWarning`.
        seed: draws that subsample.

    Example:
        sample_distance([[0.0], [1.0]], [[2.0], [3.0]])  # 2.0
    """
    a, b = point_sets(a, b, limit, seed)
    plan = optimal_plan(np.full(len(a), 1 / len(a)), np.full(len(b), 1 / len(b)), pairwise_distances(a, b))
    return plan_cost(plan, a, b)


def point_sets(a: Any, b: Any, limit: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Both sets as float64 matrices of at most `limit` rows."""
    if limit < 1:
        raise InputError(f"The sample limit must be at least 1, not {limit}.")
    generator = np.random.default_rng(seed)
    first, second = _points(a, "first", limit, generator), _points(b, "second", limit, generator)
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"Samples have {first.shape[1]} values in the first set but {second.shape[1]} in the second."
        )
    return first, second


def _points(samples: Any, which: str, limit: int, generator: np.random.Generator) -> np.ndarray:
    if not isinstance(samples, torch.Tensor):
        samples = np.asarray(samples)
    if samples.ndim == 0 or 0 in samples.shape:
        raise InputError(f"The {which} set holds no samples.")
    rows = np.arange(len(samples))
    if len(rows) > limit:
        message = f"Using a random subsample of {limit:,} of the {len(rows):,} samples in the {which} set."
        warnings.warn(message, SubsampleWarning, stacklevel=4)
        rows = np.sort(generator.choice(rows, limit, replace=False))
        samples = samples[rows]
    if isinstance(samples, torch.Tensor):
        samples = samples.detach().cpu().double().numpy()
    points = np.asarray(samples, dtype=np.float64).reshape(len(rows), -1)
    finite = np.isfinite(points).all(axis=1)
    if not finite.all():
        raise InputError(f"Sample {rows[finite.argmin()]} of the {which} set is not finite.")
    return points


def pairwise_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Euclidean distances through one matrix product, and from differences where that would cancel."""
    centre = np.median(a[:: 1 + len(a) // 100], axis=0)  # An outlier would carry a mean away.
    centred = torch.from_numpy(a - centre), torch.from_numpy(b - centre)
    distances = torch.cdist(*centred, compute_mode="use_mm_for_euclid_dist").numpy()
    doubtful = distances < _TRUSTED_SHARE_OF_SIZE * centred[0].norm(dim=1, keepdim=True).numpy()
    for row in np.flatnonzero(doubtful.any(axis=1)):
        distances[row, doubtful[row]] = np.linalg.norm(b[doubtful[row]] - a[row], axis=1)
    return distances


def optimal_plan(supply: np.ndarray, demand: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Run POT's network simplex to the end. The costs, which must not be negative, are changed in place.

    The solver's precision is relative to the largest cost, so huge costs that no optimum pays are lowered.
    """
    while True:
        cost /= cost.max() or 1  # The solver's tolerances are absolute.
        plan, log = pot().emd(supply, demand, cost, numItermax=2**62, log=True, center_dual=False)
        if log["result_code"] != _OPTIMAL:
            raise RuntimeError(f"The transport solver found no optimum: {log['warning']}")
        used = plan > _ROUNDING_FLOW
        plan *= used
        # A better plan differs from this one by cycles, each of which gives up at most min(n, m) of its
        # moves. So a move that costs more than all of those together is in no optimum.
        prohibitive = 2 * min(cost.shape) * cost[used].max()
        if not 0 < prohibitive < 0.1:
            return plan
        np.minimum(cost, prohibitive, out=cost)


def plan_cost(plan: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """Σ πᵢⱼ‖aᵢ − bⱼ‖ from differences: unlike the matrix product, they put a point at 0 from itself."""
    pairs = np.argwhere(plan)
    chunks = (pairs[start : start + _PAIRS_AT_ONCE].T for start in range(0, len(pairs), _PAIRS_AT_ONCE))
    return float(sum(plan[i, j] @ np.linalg.norm(a[i] - b[j], axis=1) for i, j in chunks))


def pot() -> Any:
    """The POT package, imported on first use because that takes a second."""
    # It warns as it is compiled, which some installers leave to its first import.
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        import ot
    return ot
