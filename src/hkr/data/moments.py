"""Means and standard deviations in float64, gathered a chunk at a time."""

import numpy as np

from hkr.errors import InputError


class Moments:
    """Of each column of the chunks. NaN is a missing value."""

    def __init__(self, columns: int) -> None:
        self.count, self.mean, self._squares = np.zeros((3, columns))
        self._low, self._high = np.full(columns, np.inf), np.full(columns, -np.inf)

    def add(self, chunk: np.ndarray) -> None:
        if not len(chunk):
            return
        # One memory order, so that a table and an array of the same numbers sum alike.
        chunk = np.ascontiguousarray(chunk, np.float64)
        self._low, self._high = (
            np.fmin(self._low, np.fmin.reduce(chunk)),
            np.fmax(self._high, np.fmax.reduce(chunk)),
        )
        if np.any(np.maximum(self._high, -self._low) > 1e140):
            raise InputError("The data holds numbers past 1e140, which are too large to standardise.")
        seen = ~np.isnan(chunk)
        count = seen.sum(0)
        mean = chunk.sum(0, where=seen) / np.maximum(count, 1)
        # Chan's update: it keeps its digits when the mean is far larger than the spread.
        share, shift = count / np.maximum(self.count + count, 1), mean - self.mean
        self._squares += np.square(chunk - mean).sum(0, where=seen) + shift**2 * self.count * share
        self.mean += shift * share
        self.count += count

    @property
    def varies(self) -> np.ndarray:
        return (self._low < self._high) & (self._squares > 0)

    @property
    def scale(self) -> np.ndarray:
        """The standard deviation, or 1 for a constant column."""
        return np.where(self.varies, np.sqrt(self._squares / np.maximum(self.count, 1)), 1.0)
