"""Folds for cross-validation: many for little data, and one for much."""

import math

import numpy as np
import torch

from hkr.fit.selection.problem import Folds

_PARTS = 5
# Holding out more rows than these hardly sharpens a choice.
_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS = 2500, 100


def make_folds(
    labels: np.ndarray, *, groups: np.ndarray | None = None, times: np.ndarray | None = None, seed: int = 0
) -> Folds:
    """Up to five folds, each of which holds out a fifth of every class.

    Args:
        labels: (N,) class indices.
        groups: (N,) numbers. Rows with the same one are held out together.
        times: (N,) numbers. A fold then trains on what came before its held-out rows.
        seed: Draws the folds.

    A fold that would train without one of the classes trains on that class's held-out rows too.

    >>> make_folds(np.arange(100) % 2, groups=np.arange(100) // 4).held.shape
    torch.Size([5, 100])
    """
    rows = np.arange(len(labels))
    _, first, units = np.unique(rows if groups is None else groups, return_index=True, return_inverse=True)
    counts = np.bincount(labels)
    if times is None:
        # Units are dealt out in turn, in the order of the rarest class that each holds.
        rarest = np.full(len(first), len(counts))
        np.minimum.at(rarest, units, counts.argsort(kind="stable").argsort()[labels])
        draws = np.random.default_rng(seed).random(len(labels))[first]
        parts = (np.lexsort((draws, rarest)).argsort() % _PARTS)[units]
    else:
        moments = np.nan_to_num(times.astype(np.float64), nan=-np.inf)
        parts = np.empty(len(labels), np.int64)
        for label, count in enumerate(counts):
            own = moments[labels == label]
            parts[labels == label] = _PARTS - 1 - np.searchsorted(np.sort(own), own) * _PARTS // count
        parts = parts[first][units]
    wanted = math.ceil(_PARTS * max(_ENOUGH_ROWS / len(labels), _ENOUGH_OF_A_CLASS / counts.min()))
    # In time, each further fold has less of the past to learn from.
    folds = np.unique(parts)[: min(wanted, _PARTS if times is None else 2), None]
    held, trained = parts == folds, parts != folds if times is None else parts > folds
    if (has_past := trained.any(1)).any():
        held, trained = held[has_past], trained[has_past]
    for rows_trained in trained:
        rows_trained |= (np.bincount(labels[rows_trained], minlength=len(counts)) == 0)[labels]
    return Folds(torch.from_numpy(trained), torch.from_numpy(held))
