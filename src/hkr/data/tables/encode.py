"""From a table's cells to network inputs."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from hkr.data import limits
from hkr.data.labels import key, some
from hkr.data.tables.cells import Cells, Chunk
from hkr.data.tables.numbers import EMPTY, NumberReader
from hkr.data.tables.preprocessing import IMPUTED, TablePreprocessing
from hkr.errors import InputError


def category(cell: str) -> str:
    """The category that a cell stands for. Every spelling of an empty cell is one category."""
    return "" if (name := key(cell)) in EMPTY else name


def numeric_cells(chunk: Chunk, reader: NumberReader, without_gaps: Collection[str] = ()) -> np.ndarray:
    """The reader's columns in float64, with NaN for an empty cell. Anything else is an error."""
    values = np.empty((len(reader.names), len(chunk)))
    for index, (name, cells) in enumerate(reader.read(chunk)):
        wrong = cells.text | np.isinf(cells.values)
        if name in without_gaps:
            wrong |= cells.nan  # where training saw no gap, NaN is a failed computation
        if wrong.any():
            raise chunk.fault(int(wrong.argmax()), name, "is not a finite number.")
        values[index] = cells.values
    return values.T


class Encoder:
    """Matches a table's columns to the features by name, and counts the cells that it had to fill in."""

    def __init__(self, table: Cells, preprocessing: TablePreprocessing) -> None:
        names = [f.name for f in preprocessing.numeric] + [f.name for f in preprocessing.categorical]
        if len(absent := [name for name in names if table.find(name) is None]) > 1:
            raise InputError(f"{table.subject} lacks the columns {some(absent, 12)}.")
        if len(set(map(table.require, names))) < len(names):
            raise InputError(
                f"{table.subject} lacks a column whose name differs from another's only in case."
            )
        self._table, self._preprocessing = table, preprocessing
        self._reader = NumberReader(table, [table.require(feature.name) for feature in preprocessing.numeric])
        self._without_gaps = {
            table.find(feature.name) or "" for feature in preprocessing.numeric if not feature.gaps
        }
        self._mean = np.array([feature.mean for feature in preprocessing.numeric])
        self._scale = np.array([feature.scale for feature in preprocessing.numeric])
        self.empty_cells = 0
        self.unknown_categories: Counter[str] = Counter()

    def ids(self, chunk: Chunk) -> np.ndarray:
        """From the identifier column if the table has it; otherwise the samples count from 0."""
        name = self._preprocessing.id_column and self._table.find(self._preprocessing.id_column)
        if not name:
            return chunk.start + np.arange(len(chunk))
        values, which = chunk.text(name)
        return np.array([value.strip()[:100] for value in values], object)[which]

    def inputs(self, chunk: Chunk) -> Iterator[np.ndarray]:
        """The chunk's rows in float32, in pieces that stay small however wide one-hot columns make them."""
        cells = numeric_cells(chunk, self._reader, self._without_gaps)
        with np.errstate(over="ignore"):
            # Adding zero turns an observed minus zero into zero, which leaves IMPUTED its meaning.
            numbers = ((cells - self._mean) / self._scale).astype(np.float32) + np.float32(0)
        for row, column in np.argwhere(np.isinf(numbers)).tolist():
            raise chunk.fault(row, self._reader.names[column], "is too large.")
        empty = np.isnan(numbers)
        numbers[empty] = IMPUTED
        self.empty_cells += int(empty.sum())
        hot = list(self._hot_positions(chunk))
        (width,) = self._preprocessing.shape
        step = limits.chunk_rows(width)
        for start in range(0, len(chunk), step):
            piece = np.zeros((min(step, len(chunk) - start), width), np.float32)
            piece[:, : numbers.shape[1]] = numbers[start : start + step]
            for positions in hot:
                known = np.flatnonzero(positions[start : start + step] >= 0)
                piece[known, positions[start + known]] = 1
            yield piece

    def _hot_positions(self, chunk: Chunk) -> Iterator[np.ndarray]:
        """For each categorical feature, the input that each row sets to 1, or -1 for none."""
        for feature, part in zip(
            self._preprocessing.categorical, self._preprocessing.category_slices(), strict=True
        ):
            position_of = {name: part.start + index for index, name in enumerate(feature.categories)}
            values, which = chunk.text(self._table.require(feature.name))
            positions = np.array([position_of.get(category(value), -1) for value in values])[which]
            if unknown := int((positions < 0).sum()):
                self.unknown_categories[feature.name] += unknown
            yield positions
