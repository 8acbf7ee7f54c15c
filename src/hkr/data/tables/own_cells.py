"""The cells from which new samples were made. A network's inputs have lost their digits and spellings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hkr.data.tables.chunk import as_text
from hkr.data.tables.columns import Columns
from hkr.data.tables.encode import category
from hkr.data.tables.numbers import in_percent
from hkr.data.tables.preprocessing import CategoricalFeature


@dataclass(frozen=True)
class OwnCells:
    """Some `rows` of a chunk. `headings` gives the table's name for each feature, the `numeric` ones too."""

    raw: Mapping[str, pa.Array]
    typed: Columns
    headings: Mapping[str, str]
    numeric: list[str]
    missing: Collection[str]
    rows: np.ndarray

    def __getitem__(self, index: Any) -> Self:
        return replace(self, rows=self.rows[index])

    def text(self) -> dict[str, list[Any]]:
        """Every column of the table."""
        return {name: as_text(column.take(self.rows)).to_pylist() for name, column in self.raw.items()}

    def numbers(self) -> np.ndarray:
        """(rows, numeric features) in float64, with NaN for an empty cell."""
        columns = [self.typed.values[name][self.rows] for name in self.numeric]
        return np.array(columns).reshape(len(columns), len(self.rows)).T

    def is_in_percent(self, index: int) -> bool:
        """Of the numeric feature at this position."""
        return in_percent(self.raw[self.headings[self.numeric[index]]])

    def categories(self, name: str) -> np.ndarray:
        """A feature's cells, with "" for any mark of a gap."""
        texts = [text if category(text, missing=self.missing) else "" for text in self.typed.categories[name]]
        return np.array(texts, object)[self.typed.values[name][self.rows].astype(np.intp)]

    def spellings(self, feature: CategoricalFeature) -> dict[str, str]:
        """How the table first writes each category that it holds."""
        texts = reversed(self.typed.categories[feature.name])
        return {name: text for text in texts if (name := category(text, feature.cased, self.missing))}
