"""Seeded, stratified splits."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pydantic

from hkr.data.labels import some
from hkr.data.sources import Source
from hkr.errors import InputError

TRAIN, VAL, TEST = range(3)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}

Fraction = Annotated[float, pydantic.Field(gt=0, lt=1)]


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


class SplitSource(Source):
    """A source of users' data, which makes the splits that the data does not bring."""

    test_fraction: Fraction = 0.2
    val_fraction: Fraction = 0.1

    def split(
        self, labels: np.ndarray, classes: Sequence[str], given: np.ndarray | None = None
    ) -> tuple[list[np.ndarray], list[str]]:
        """The training, validation and test indices, and notes. `given` marks the data's own splits."""
        given = np.full(len(labels), TRAIN) if given is None else given
        train, val, test = (np.flatnonzero((given == part) & (labels >= 0)) for part in (TRAIN, VAL, TEST))
        notes = []
        if unlabelled := int((labels < 0).sum()):
            notes.append(f"Samples without a label were left out: {unlabelled:,} in all.")
        if len(classes) < 2 or not len(train):
            raise InputError("Training needs samples of two classes or more.")
        if len(classes) > len(labels) / 2:
            raise InputError(
                f"{len(labels):,} samples have {len(classes):,} different labels: these are not classes."
            )
        if len(val) and not len(test):
            val, test = test, val
            notes.append("The data has no test split, so its validation split is the test split.")
        if not len(test):
            train, test = self._carve(train, labels, self.test_fraction)
        if not len(val):
            train, val = self._carve(train, labels, self.val_fraction)
        if untested := [classes[index] for index in np.setdiff1d(labels[train], labels[test])]:
            notes.append(f"These classes have no test sample: {some(untested)}.")
        return [train, val, test], notes

    def _carve(self, pool: np.ndarray, labels: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]:
        kept, held = hold_out(labels[pool], math.ceil(len(pool) * fraction), self.seed)
        return pool[kept], pool[held]
