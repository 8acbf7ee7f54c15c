"""Finding samples that are copies of each other, as opposed to equal by chance."""

import math
from collections.abc import Iterable

import numpy as np

_KEPT_VALUES = 1 << 20
# Samples of more values than this are never equal by chance.
_WIDEST_BY_CHANCE = 2_048


class Copies:
    """Give `add` every sample in order, a chunk of numbers (n, ...) at a time, then ask for `sets`."""

    def __init__(self) -> None:
        self._digests: list[np.ndarray] = []
        # An even sample, which shows how often each column's values coincide.
        self._kept: list[np.ndarray] = []
        self._stride = 1

    @classmethod
    def of(cls, chunks: Iterable[np.ndarray]) -> "Copies":
        copies = cls()
        for chunk in chunks:
            copies.add(chunk)
        return copies

    def add(self, chunk: np.ndarray) -> None:
        rows = chunk.reshape(len(chunk), math.prod(chunk.shape[1:]))
        self._digests.append(row_digests(rows))
        if rows.shape[1] <= _WIDEST_BY_CHANCE:
            self._kept.append(rows[:: self._stride].copy())
            if sum(part.size for part in self._kept) > _KEPT_VALUES:
                self._kept, self._stride = [np.concatenate(self._kept)[::2]], 2 * self._stride

    def sets(self) -> np.ndarray | None:
        """A number for each sample that its copies share, -1 without any. None if no sample is a copy."""
        digests = np.concatenate(self._digests)
        if np.diff(np.sort(digests)).all():
            return None
        _, which, sizes = np.unique(digests, return_inverse=True, return_counts=True)
        repeats = len(digests) - len(sizes)
        if repeats <= 2 * (chance := self._repeats_by_chance(len(digests))) + 3 * chance**0.5:
            return None
        # One pattern that fills much of the data, such as all zeros, is a common case and will come again.
        copied = (sizes > 1) & (sizes <= max(len(digests) / 20, 10 * np.median(sizes)))
        return np.where(copied[which], which, -1) if copied.any() else None

    def _repeats_by_chance(self, count: int) -> float:
        """How many samples would equal an earlier one if the columns were drawn independently."""
        if not self._kept or len(kept := np.concatenate(self._kept)) < 2:
            return 0
        match = 1.0
        for column in kept.T:
            sizes = np.unique(column, return_counts=True)[1]
            match *= (sizes * (sizes - 1)).sum() / (len(kept) * (len(kept) - 1))
            if match * count**2 < 1e-3:
                return 0
        return float(count + np.expm1(-count * match) / match)


def row_digests(rows: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row. A collision would only keep two samples in one split."""
    if rows.itemsize != 8:
        octets = np.ascontiguousarray(rows).view(np.uint8)
        rows = np.pad(octets, ((0, 0), (0, -octets.shape[1] % 8)))
    words = rows.view(np.uint64)
    odd_factors = np.random.default_rng(0).integers(2**63, size=words.shape[1], dtype=np.uint64) * 2 + 1
    # A product carries bits upwards only, and round numbers differ in their highest bits alone.
    return np.asarray((words ^ (words >> 32) ^ (words >> 48)) @ odd_factors)
