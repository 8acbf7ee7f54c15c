"""Some rows of a table, and the rows at its end that are no samples."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hkr.errors import InputError

_TOTAL = re.compile(
    r"(grand |sub-? ?)?(totals?|totale|totaal|sum|summe|gesamt|итого|合计|总计)(:| \(.*\))?", re.I
)
_REMARK = re.compile(r".*([^\W\d]{2}:? |\d [^\W\d]{3}).*|.*:|[^\w\s<>$€£+.-].*|---.*|END|EOF", re.S)
_LAST_ROWS = 20


class Text(NamedTuple):
    """A column's different values, and which of them each row has. An empty cell is ""."""

    values: list[str]
    which: np.ndarray

    @classmethod
    def of(cls, parts: list[pa.Array]) -> "Text":
        """Of these parts of a column, end to end."""
        if len(parts) == 1 and len(parts[0]) == 1:
            return cls([as_text(parts[0])[0].as_py() or ""], np.zeros(1, np.int32))
        coded = pa.chunked_array(list(map(as_text, parts))).dictionary_encode("encode").chunks
        values = coded[-1].dictionary.fill_null("").to_pylist()
        return cls(values, np.concatenate([part.indices.to_numpy() for part in coded]))


def as_text(column: pa.Array) -> pa.Array:
    """Whole numbers keep all their digits, and NaN is empty."""
    if not pa.types.is_floating(column.type):
        return column if column.type == pa.string() else column.cast(pa.string())
    values = column.to_numpy(zero_copy_only=False)
    column = pa.array(values, from_pandas=True)
    if not (whole := (np.abs(values) < 2**63) & (values == np.rint(values))).any():
        return column.cast(pa.string())
    digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    return pc.if_else(whole, digits, column.cast(pa.string()))


@dataclass(frozen=True)
class Chunk:
    """Columns hold numbers or text, and null for an empty cell. The last `totals` rows sum up the others."""

    subject: str
    columns: dict[str, pa.Array]
    start: int  # the number of samples before this chunk
    lines: np.ndarray
    totals: int = 0

    def __len__(self) -> int:
        return len(self.lines)

    def head(self, rows: int) -> "Chunk":
        columns = {name: column[:rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[:rows], totals=0)

    def fault(self, row: int, name: str, problem: str) -> InputError:
        value = str(self.columns[name][row].as_py())[:40]
        place = f"{self.subject}, sample {self.start + row} (row {self.lines[row]})"
        return InputError(f"{place}: {value!r} in column '{name}' {problem}")

    def without_footer(self, remarks: bool) -> "Chunk":
        """For a table's last chunk: count its rows of totals, and with `remarks` cut those below the data."""
        end = len(self)
        while remarks and end > max(1, len(self) - _LAST_ROWS) and self._is_remark(end - 1):
            end -= 1
        totals = end > 1 and self._opens_with(_TOTAL, end - 1, list(self.columns.values()))
        return replace(self if end == len(self) else self.head(end), totals=int(totals))

    def _is_remark(self, row: int) -> bool:
        """Words in the first cell, and little else: "(200 rows)", "Source: a survey"."""
        first, *others = columns = list(self.columns.values())
        if not others or not self._opens_with(_REMARK, row, [first]):
            return False
        filled = sum(bool(str(column[row].as_py() or "").strip()) for column in others)
        # In a column of names, words are no sign of a remark.
        wordy_column = _REMARK.fullmatch(first[0].as_py() or "") and ":" not in first[row].as_py()
        return not filled if wordy_column else filled < len(columns) / 2

    @staticmethod
    def _opens_with(words: re.Pattern[str], row: int, columns: list[pa.Array]) -> bool:
        """Whether the row's first filled cell has these words, and no row above it has the same."""
        for column in columns:
            if (cell := column[row].as_py()) is not None:
                matches = isinstance(cell, str) and words.fullmatch(cell.strip())
                return bool(matches) and column[:row].index(cell).as_py() < 0
        return False
