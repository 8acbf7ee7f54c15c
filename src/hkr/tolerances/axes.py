"""What each of a network's inputs stands for in the user's data."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hkr.data.preprocessing import ArrayPreprocessing, Preprocessing
from hkr.data.samples import Samples
from hkr.data.tables.preprocessing import IMPUTED, TablePreprocessing

EPSILON = 2.0**-52
_LARGEST_INPUT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Axes:
    """A flattened input is (value - `mean`) / `scale`. Each array has one entry an input.

    A value is a cell in its column's unit, a signal's value, a pixel, or 0 or 1 for a category. `low` and
    `high` are the training range or the pixel range, and infinite where the run stored none. `table` names
    the inputs of a table or a vector.
    """

    preprocessing: Preprocessing
    table: TablePreprocessing | None
    mean: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, preprocessing: Preprocessing) -> Self:
        shape, size = preprocessing.shape, math.prod(preprocessing.shape)
        mean, scale, whole = np.zeros(size), np.ones(size), np.zeros(size, bool)
        low, high = (np.full(size, end) for end in preprocessing.bounds or (-math.inf, math.inf))
        table = preprocessing if isinstance(preprocessing, TablePreprocessing) else None
        if isinstance(preprocessing, ArrayPreprocessing):
            if len(shape) == 1:
                table = preprocessing.as_table([f"x[{index}]" for index in range(size)])
            elif preprocessing.scale:
                mean, scale = np.repeat([preprocessing.mean, preprocessing.scale], size // shape[0], axis=1)
        for index, feature in enumerate(table.numeric if table else ()):
            mean[index], scale[index], whole[index] = feature.mean, feature.scale, feature.whole
            if feature.low is not None and feature.high is not None:
                low[index], high[index] = feature.low, feature.high
        return cls(preprocessing, table, mean, scale, low, high, whole)

    @property
    def columns(self) -> dict[str, slice]:
        """Where each feature of a table or a vector lies among the inputs."""
        if self.table is None:
            return {}
        numeric = {feature.name: slice(index, index + 1) for index, feature in enumerate(self.table.numeric)}
        names = (feature.name for feature in self.table.categorical)
        return numeric | dict(zip(names, self.table.category_slices(), strict=True))

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """(N, inputs) in float32, by the steps of the preprocessing. None of them can reverse an order."""
        with np.errstate(over="ignore"):
            exact = ((values - self.mean) / self.scale).clip(-_LARGEST_INPUT, _LARGEST_INPUT)
        return np.where(np.isnan(values), np.float32(IMPUTED), exact.astype(np.float32) + np.float32(0))

    def values(self, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        """The samples' values (N, inputs), NaN for an empty cell, and how far each may be from the user's.

        A table that was just read has its cells. Other samples keep only float32 inputs, which leave a doubt.
        """
        inputs = samples.inputs().flatten(1).numpy()
        values = self.mean + self.scale * inputs
        doubt = 2.0**-22 * self.scale * (np.abs(inputs, dtype=np.float64) + 2.0**-126)
        doubt += 4 * EPSILON * (np.abs(self.mean) + np.abs(values))
        if self.table is None:
            return values, doubt
        count = len(self.table.numeric)
        doubt[:, count:] = 0
        if samples.cells is not None:
            values[:, :count], doubt[:] = samples.cells.numbers(), 0
            return values, doubt
        values = self._shortest(values, inputs)
        if self.table is self.preprocessing:
            values[:, :count][~self.table.observed(inputs)] = np.nan
        return values, doubt

    def last_digit(self, digits: int) -> np.ndarray:
        """The power of ten that comes this many digits after the first of each input's scale."""
        return 10.0 ** (np.floor(np.log10(self.scale)) - digits)

    def rounded(self, values: np.ndarray, digits: int) -> np.ndarray:
        """To the `last_digit`. Only whole powers of ten are exact, and give the float of a short decimal."""
        step = self.last_digit(digits)
        with np.errstate(over="ignore"):
            steps = np.rint(values / step) + 0.0
            return np.where(step < 1, steps / np.rint(1 / np.minimum(step, 1)), steps * step)

    def _shortest(self, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The values with the fewest digits that give these inputs, which is how they were likely written."""
        shortest = values
        for digits in range(9, -2, -1):
            rounded = self.rounded(values, digits)
            shortest = np.where(self.inputs(rounded) == inputs, rounded, shortest)
        return shortest
