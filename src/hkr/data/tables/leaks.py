"""Columns that alone give the label, as one that was filled in after the outcome does."""

from collections.abc import Sequence

import numpy as np

from hkr.data.tables.columns import Columns

_ROWS = 2_000
_FEWEST_PAIRS = 20
_AGREEMENT = 0.98


def giveaways(columns: Columns, names: Sequence[str], labels: np.ndarray, rows: np.ndarray) -> list[str]:
    """Those by whose order a row nearly always has its neighbour's label, in every class."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows[:: 1 + len(rows) // (25 * _ROWS)])
    # The classes about equal, so that a rare one counts.
    present, own = np.unique(labels[rows]), labels[rows]
    each = max(5, _ROWS // len(present))
    rows = rng.permutation(np.concatenate([rows[own == label][:each] for label in present]))

    def agreement(name: str, among: np.ndarray) -> float:
        return _agreement(columns.values[name][among], labels[among], name in columns.categories)

    # A few rows clear most numeric columns, which counts in a wide table.
    quick = len(present) <= 10
    suspects = [n for n in names if n in columns.categories or not quick or agreement(n, rows[:200]) > 0.8]
    return [name for name in suspects if agreement(name, rows) >= _AGREEMENT]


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
