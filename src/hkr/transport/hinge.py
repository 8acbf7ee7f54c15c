"""The least hinge-KR loss that any 1-Lipschitz function reaches on a sample (the paper's Theorem 2)."""

import math
from typing import Any

import numpy as np

from hkr.errors import InputError
from hkr.transport.samples import SAMPLE_LIMIT, optimal_plan, pairwise_distances, plan_cost, point_sets

HINGE_SAMPLE_LIMIT = SAMPLE_LIMIT // 2  # Each sample appears twice in the transport problem.


def hinge_optimum(
    positive: Any,
    negative: Any,
    lam: float,
    margin: float = 1.0,
    *,
    limit: int = HINGE_SAMPLE_LIMIT,
    seed: int = 0,
) -> float:
    """−(2m + min Σ πᵢⱼ(‖xᵢ − zⱼ‖ − 2m)), the least value of `HingeKRLoss(lam, margin)` on these samples.

    The minimum is over π ≥ 0 with row sums in [1, 1 + λ/2]/n₊ and column sums in [1, 1 + λ/2]/n₋. With
    λ = 0 the result is −W1.

    Args:
        positive, negative: each class's samples, of shapes (n₊, ...) and (n₋, ...).
        lam, margin: λ and m of the loss.
        limit, seed: as for `sample_distance`.

    Example:
        hinge_optimum(x[y == 1], x[y == 0], lam=10, margin=1)
    """
    if not (0 <= lam < math.inf and 0 <= margin < math.inf):
        raise InputError(f"lam and margin must be finite and not negative, not {lam} and {margin}.")
    x, z = point_sets(positive, negative, limit, seed)
    n, m = len(x), len(z)
    cost = _split_costs(pairwise_distances(x, z), 2 * margin)
    split_plan = optimal_plan(_split_masses(n, lam), _split_masses(m, lam), cost)
    plan = split_plan[1:, 1:].reshape(2, n, 2, m).sum(axis=(0, 2))
    return -(plan_cost(plan, x, z) + 2 * margin * (1 - float(plan.sum())))


def _split_masses(count: int, lam: float) -> np.ndarray:
    """A reservoir for the other side's unused mass, then each sample's optional and required mass.

    In the opposite order the simplex is several times slower.
    """
    return np.concatenate([[lam / 2], np.full(count, lam / 2 / count), np.full(count, 1 / count)])


def _split_costs(distances: np.ndarray, gap: float) -> np.ndarray:
    """Costs between the split masses, all raised by `gap` so that none is negative.

    Leaving optional mass unused then costs `gap`. Required mass must not go unused, but a huge price would
    ruin the solver's precision. Any price above every other cost is enough: while one row has mass left,
    some column has room for it.
    """
    n, m = distances.shape
    cost = np.full((2 * n + 1, 2 * m + 1), gap, dtype=np.float64)
    cost[1:, 1:] = np.tile(distances, (2, 2))
    cost[-n:, 0] = cost[0, -m:] = 2 * cost.max() or 1
    return cost
