"""Seeded, stratified splits."""

import numpy as np

TRAIN, VAL, TEST = range(3)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}


def hold_out(labels: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices to keep and about `count` to hold out, each in order and in the classes' proportions.

    Every class of two samples or more is on both sides. A class of one is kept.
    """
    sizes = np.bincount(labels)
    shares = sizes * count / max(1, len(labels))
    quotas = np.floor(shares).astype(np.int64)
    quotas[np.argsort(quotas - shares, kind="stable")[: count - quotas.sum()]] += 1
    quotas = np.minimum(np.maximum(quotas, 1), sizes - 1)
    # Drawn by position, so renaming or reordering the classes leaves the split as it is.
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    rank_in_class = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[order]]
    held = np.zeros(len(labels), bool)
    held[order] = rank_in_class < quotas[labels[order]]
    return np.flatnonzero(~held), np.flatnonzero(held)
