"""The folds of a cross-validation. They keep groups and copies whole, and never test on the past."""

from typing import NamedTuple

import numpy as np

from hkr.data.splits import TEST, TRAIN, least
from hkr.errors import InputError

UNUSED = -1


class Fold(NamedTuple):
    """The fold `number`, from 0, of `total`."""

    number: int
    total: int

    def split(
        self, labels: np.ndarray, groups: np.ndarray | None, times: np.ndarray | None, seed: int
    ) -> np.ndarray:
        """TRAIN, TEST or neither for each sample. With `times`, it tests a period and trains on its past."""
        _, units = np.unique(np.arange(len(labels)) if groups is None else groups, return_inverse=True)
        if times is None:
            parts, needed = _dealt(units, labels, seed) % self.total, self.total
            sides = np.where(parts == self.number, TEST, TRAIN)
        else:
            moments = least(np.nan_to_num(times.astype(np.float64), nan=-np.inf), units)[units]
            needed = self.total + 1
            parts = np.searchsorted(np.sort(moments), moments) * needed // len(moments)
            sides = np.select([parts <= self.number, parts == self.number + 1], [TRAIN, TEST], UNUSED)
        if len(np.unique(parts)) < needed:
            what = "different times" if times is not None else "samples" if groups is None else "groups"
            raise InputError(f"the data has too few {what} for that many folds.")
        return sides


def _dealt(units: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """The turn of each sample's unit: by the rarest class that the unit holds, then by size, then by lot."""
    rarity = np.bincount(labels).argsort(kind="stable").argsort()
    draws = np.random.default_rng(seed).random(len(units))[least(np.arange(len(units)), units)]
    sizes = np.log2(np.bincount(units)).round()
    return np.asarray(np.lexsort((draws, sizes, least(rarity[labels], units))).argsort()[units])
