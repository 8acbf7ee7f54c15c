"""Columns that alone give the label, as one that was filled in after the outcome does."""

from collections.abc import Sequence

import numpy as np

from hkr.data.tables.columns import Columns

_ROWS = 2_000
_FEWEST_PAIRS = 20
_AGREEMENT = 0.98


def giveaways(columns: Columns, names: Sequence[str], labels: np.ndarray, rows: np.ndarray) -> list[str]:
    """Those by whose order a row nearly always has its neighbour's label, in every class."""
    # Up to _ROWS in all, with the classes about equal so that a rare one counts.
    rows = np.random.default_rng(0).permutation(rows[:: 1 + len(rows) // (25 * _ROWS)])
    sizes = np.bincount(labels[rows])
    ranks = np.empty(len(rows), np.intp)
    ranks[np.argsort(labels[rows], kind="stable")] = np.arange(len(rows)) - np.repeat(
        sizes.cumsum() - sizes, sizes
    )
    rows = rows[ranks < max(5, _ROWS // len(sizes))]
    rows = np.random.default_rng(0).permutation(rows)
    return [
        name
        for name in names
        if _agreement(columns.values[name][rows], labels[rows], name in columns.categories) >= _AGREEMENT
    ]


def _agreement(values: np.ndarray, labels: np.ndarray, categorical: bool) -> float:
    order = np.argsort(values)
    values, labels = values[order], labels[order]
    pairs = values[1:] == values[:-1] if categorical else np.ones(len(values) - 1, bool)
    if pairs.sum() < max(_FEWEST_PAIRS, len(values) / 4):
        return 0.0
    counts = np.bincount(labels[:-1][pairs])
    changes = np.bincount(labels[:-1][pairs & (labels[1:] != labels[:-1])], minlength=len(counts))
    # Along a number, each class has to end once.
    misses = changes if categorical else np.maximum(changes - 1, 0)
    judged = counts >= 3
    return 1 - float((misses[judged] / counts[judged]).mean()) if judged.sum() > 1 else 0.0
