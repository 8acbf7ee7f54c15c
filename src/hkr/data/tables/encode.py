"""From typed columns to network inputs."""

from collections.abc import Collection, Iterator

import numpy as np

from hkr.data import limits
from hkr.data.labels import SYNONYMS, key, tidy
from hkr.data.tables.columns import Columns
from hkr.data.tables.grid import NUMBER
from hkr.data.tables.numbers import EMPTY
from hkr.data.tables.preprocessing import IMPUTED, TablePreprocessing
from hkr.files import escaped


def category(cell: str, cased: bool = False, missing: Collection[str] = ()) -> str:
    """The category that a cell stands for. Every spelling of an empty cell is one category."""
    if (name := key(cell)) in EMPTY or (cell.strip() in missing and not NUMBER.fullmatch(cell)):
        return ""
    return tidy(cell) if cased else name


class Encoder:
    """Applies a preprocessing to typed columns. Make it once, and keep it for many calls.

    >>> inputs = np.vstack(list(Encoder(preprocessing).inputs(columns)))
    """

    def __init__(self, preprocessing: TablePreprocessing) -> None:
        self.preprocessing, (self._width,) = preprocessing, preprocessing.shape
        self.numeric = [feature.name for feature in preprocessing.numeric]
        self._mean = np.array([feature.mean for feature in preprocessing.numeric]).reshape(-1, 1)
        self._scale = np.array([feature.scale for feature in preprocessing.numeric]).reshape(-1, 1)
        self._positions = []
        for feature, part in zip(preprocessing.categorical, preprocessing.category_slices(), strict=True):
            own = {name: part.start + index for index, name in enumerate(feature.categories)}
            synonyms = {SYNONYMS[name]: own[name] for name in SYNONYMS if name in own}
            # In the files that hkr writes, such as counterexamples, an apostrophe comes before - or =.
            self._positions.append(synonyms | {escaped(name): own[name] for name in own} | own)

    def standardised(self, cells: np.ndarray) -> np.ndarray:
        """Numbers (numeric features, rows) in float32. One that is too large becomes infinite."""
        with np.errstate(over="ignore"):
            centred = cells - self._mean
            centred /= self._scale
            # Adding zero turns an observed minus zero into zero, which leaves IMPUTED its meaning.
            return centred.astype(np.float32) + np.float32(0)

    def inputs(self, columns: Columns, missing: Collection[str] = ()) -> Iterator[np.ndarray]:
        """The rows in float32, in pieces that stay small however wide one-hot columns make them."""
        lookups = [
            (
                f.name,
                np.array([known.get(category(c, f.cased, missing), -1) for c in columns.categories[f.name]]),
            )
            for f, known in zip(self.preprocessing.categorical, self._positions, strict=True)
        ]
        step = limits.chunk_rows(self._width)
        for start in range(0, columns.rows, step):
            rows = slice(start, start + step)
            numbers = self.standardised(columns.matrix(self.numeric, rows))
            numbers[np.isnan(numbers)] = IMPUTED
            piece = np.zeros((numbers.shape[1], self._width), np.float32)
            piece[:, : len(numbers)] = numbers.T
            for name, lookup in lookups:
                positions = lookup[columns.values[name][rows].astype(np.intp)]
                known = (positions >= 0).nonzero()[0]
                piece[known, positions[known]] = 1
            yield piece
