"""A table that is read in chunks, as often as needed, with columns found by name."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hkr.data import limits
from hkr.data.labels import key, some
from hkr.data.options import TableOptions
from hkr.data.tables import formats, workbook
from hkr.data.tables.header import column_names
from hkr.errors import InputError, did_you_mean

_OPENERS = {".parquet": formats.open_parquet, ".pq": formats.open_parquet}
_OPENERS |= dict.fromkeys((".xlsx", ".xlsm"), workbook.open_workbook)
_OPENERS |= dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data"), formats.open_text)

_KEPT_BYTES = 128_000_000


@dataclass(frozen=True)
class Chunk:
    """Rows that are not empty. Columns hold numbers or text, and null for an empty cell."""

    subject: str
    columns: dict[str, pa.Array]
    start: int  # the number of samples before this chunk
    lines: np.ndarray
    parsed: dict[tuple[str, str], Any] = field(default_factory=dict)  # by column and decimal mark

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, name: str) -> tuple[list[str], np.ndarray]:
        """The column's different values, and which of them each row has."""
        column = self.columns[name]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        coded = column.dictionary_encode(null_encoding="encode")
        values = coded.dictionary.cast(pa.string()).fill_null("").to_pylist()
        return values, coded.indices.to_numpy()

    def fault(self, row: int, name: str, problem: str) -> InputError:
        value = str(self.columns[name][row].as_py())[:40]
        place = f"{self.subject}, sample {self.start + row} (row {self.lines[row]})"
        return InputError(f"{place}: {value!r} in column '{name}' {problem}")


class Cells:
    """A table file or a data frame. The `expected` column names help to find the header."""

    def __init__(self, raw: Any, expected: Collection[str], options: TableOptions) -> None:
        self.subject = str(raw) if isinstance(raw, Path) else "The data frame"
        self.options = options
        with self._reading():
            self.grid = (
                _opener(raw)(raw, expected, options) if isinstance(raw, Path) else formats.open_frame(raw)
            )
        self.names = column_names(self.grid.header, self.subject)
        self._by_key = {key(name): name for name in self.names} | {name: name for name in self.names}
        self._check_size(self.grid.rows or 0)
        self._kept: list[Chunk] = []

    def find(self, name: str) -> str | None:
        """This table's spelling of a column name."""
        return self._by_key.get(name) or self._by_key.get(key(name))

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            hint = did_you_mean(name, self.names) or f" Its columns are {some(self.names, 12)}."
            raise InputError(f"{self.subject} has no column '{name}'.{hint}")
        return found

    def chunks(self, keep: bool = False) -> Iterator[Chunk]:
        """With `keep`, a table of moderate size stays in memory for later calls."""
        if self._kept or not keep:
            yield from self._kept or self._read()
            return
        kept: list[Chunk] = []
        size = 0
        for chunk in self._read():
            size += sum(column.nbytes + 8 * len(column) for column in chunk.columns.values())
            kept = [*kept, chunk] if size <= _KEPT_BYTES else []
            yield chunk
        self._kept = kept

    def _read(self) -> Iterator[Chunk]:
        start, line = 0, self.grid.first_line
        with self._reading():
            for batch in self.grid.batches():
                columns = list(map(_plain, batch))
                rows = np.flatnonzero(_filled_rows(columns))
                if len(rows) < len(batch[0]):
                    columns = [column.take(rows) for column in columns]
                self._check_size(line + len(batch[0]) - self.grid.first_line)
                if len(rows):
                    yield Chunk(self.subject, dict(zip(self.names, columns, strict=True)), start, line + rows)
                start, line = start + len(rows), line + len(batch[0])
        if not start:
            raise InputError(f"{self.subject} has no rows below its header.")

    def _check_size(self, rows: int) -> None:
        limits.check(rows, limits.SAMPLES, self.subject, "rows")
        limits.check(rows * len(self.names), limits.TABLE_CELLS, self.subject, "cells")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
            raise InputError(f"{self.subject} cannot be read: {cause}") from None


def _opener(path: Path) -> Any:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() not in _OPENERS or path.is_dir():
        raise InputError(f"{path} is not a table: save it as .csv, .tsv, .parquet or .xlsx.")
    return _OPENERS[path.suffix.lower()]


def _plain(column: pa.Array) -> pa.Array:
    """As numbers or text. Lists, bytes and the like cannot be features, and read as empty."""
    if pa.types.is_dictionary(column.type):
        values = _plain(column.dictionary)
        if pa.types.is_string(values.type):
            values = pc.utf8_slice_codeunits(values, 0, 256)  # longer text is no number and no category
        return values.take(column.indices)
    if column.type == pa.string() or pa.types.is_integer(column.type):
        return column
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return column.cast(pa.float64())
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.nulls(len(column), pa.string())


def _filled_rows(columns: list[pa.Array]) -> np.ndarray:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        has_value = (
            pc.not_equal(pc.utf8_trim_whitespace(column), "")
            if column.type == pa.string()
            else column.is_valid()
        )
        filled |= has_value.fill_null(False).to_numpy(zero_copy_only=False)
        if filled.all():
            break
    return filled
