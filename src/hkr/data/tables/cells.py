"""A table that is read in chunks, with columns found by name and every line accounted for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hkr.data import limits
from hkr.data.labels import key, some, tidy
from hkr.data.options import Dialect, TableOptions
from hkr.data.tables.chunk import Chunk
from hkr.data.tables.frames import open_frame
from hkr.data.tables.opening import open_file, read_errors
from hkr.errors import InputError, did_you_mean
from hkr.files import escaped

UNRECORDED = Dialect()  # the dialect of a run of format 1


class Cells:
    """A table file, or a table in memory.

    The `expected` column names help to find the header, and `usual` is how the training file was read.
    """

    def __init__(
        self, raw: Any, expected: Sequence[str], options: TableOptions, usual: Dialect | None = None
    ) -> None:
        self.is_file = isinstance(raw, Path)
        self.subject = str(raw) if self.is_file else "The data frame"
        self.options, self.usual = options, usual
        with read_errors(self.subject, self.options):
            self.grid = open_file(raw, expected, options, usual) if self.is_file else open_frame(raw)
        by_position = self.grid.dialect.header is False and len(expected) == len(self.grid.header)
        self._name_columns(expected if by_position else self.grid.header)
        self._check_size(self.grid.rows or 0)
        self.passed_over = Counter({"above the header": self.grid.above or 0})

    @property
    def wary(self) -> bool:
        """Whether to ask about numbers that a run of format 1 read without asking."""
        return not self.options.first_rules and self.usual is not UNRECORDED

    @property
    def origin(self) -> str:
        """The file, with its sheet or encoding."""
        dialect = self.grid.dialect
        how = f"sheet '{dialect.sheet}'" if dialect.sheet else dialect.encoding
        return (f"{self.subject} ({how})" if how else self.subject) if self.is_file else "a data frame"

    def remarks(self) -> list[str]:
        """Sentences on the lines that were not plain rows."""
        remarks = ["The table has no header."] if self.grid.dialect.header is False else []
        if counts := ", ".join(f"{count:,} {place}" for place, count in self.passed_over.items() if count):
            remarks.append(f"Lines passed over: {counts}.")
        for oddity, lines in self.grid.odd_rows.items():
            if lines:
                remarks.append(f"Rows {oddity}: {len(lines):,}, from line {lines[0]} on.")
        return remarks

    def find(self, name: str) -> str | None:
        """This table's spelling of a column name."""
        return (
            name if name in self._names else self._by_key.get(key(name), self._by_key.get(key(escaped(name))))
        )

    def require(self, name: str) -> str:
        """Likewise, for a column that must be there, and only once."""
        if (found := self.find(name)) is None:
            hint = did_you_mean(name, self.names) or f" Its columns are {some(self.names, 12)}."
            if self.is_file and name.isdecimal() and self.grid.dialect.header:
                hint += f" If the first row is no header, set {self.options.prefix}header=false."
            raise InputError(f"{self.subject} has no column '{name}'.{hint}")
        if len(twins := self.namesakes(found)) > 1:
            raise InputError(
                f"{self.subject} has {len(twins)} columns named '{twins[0]}': each needs a name of its own."
            )
        return found

    def namesakes(self, name: str) -> list[str]:
        """All the columns that have this one's name in the header."""
        return self._names[self.find(name) or self.require(name)]

    def chunks(self) -> Iterator[Chunk]:
        """The rows in order. A file's empty rows and its footer are counted in `passed_over`."""
        last, start = None, 0
        with read_errors(self.subject, self.options):
            for batch, lines in self.grid.batches():
                columns = list(map(_plain, batch))
                self._check_size(int(lines[-1]) - 1)
                if self.is_file and len(rows := _filled_rows(columns)) < len(lines):
                    self.passed_over["empty"] += len(lines) - len(rows)
                    columns, lines = [column.take(rows) for column in columns], lines[rows]
                if len(lines):
                    yield from [last] if last else []
                    last = Chunk(self.subject, dict(zip(self.names, columns, strict=True)), start, lines)
                    start += len(lines)
        if last is None:
            raise InputError(f"{self.subject} has no rows below its header.")
        body = last if self.options.first_rules else last.without_footer(self.grid.above is not None)
        self.passed_over["below the data"] += len(last) - len(body)
        yield body

    def _name_columns(self, header: Sequence[Any]) -> None:
        """Those without a name become "unnamed 1" and so on, and the second "x" is "x (2)"."""
        limits.check(len(header), limits.TABLE_COLUMNS, self.subject, "columns")
        unnamed, self.names = iter(range(1, len(header) + 1)), []
        self._names: dict[str, list[str]] = {}
        for cell in header:
            name = tidy(str(cell)) or f"unnamed {next(unnamed)}"
            twins = self._names.get(name, [])
            while name in self._names:
                name = f"{twins[0]} ({len(twins) + 1})" if name == twins[0] else f"{name}'"
            twins.append(name)
            self._names[name] = twins
            self.names.append(name)
        self._by_key = {key(name): name for name in self.names}

    def _check_size(self, rows: int) -> None:
        limits.check(rows, limits.SAMPLES, self.subject, "rows")
        limits.check(rows * len(self.names), limits.TABLE_CELLS, self.subject, "cells")


_PLAIN = {pa.string(), pa.float64(), pa.int64()}


def _plain(column: pa.Array) -> pa.Array:
    """As numbers or text. Lists, bytes and the like cannot be features, and read as empty."""
    if column.type in _PLAIN or pa.types.is_integer(column.type):
        return column
    if pa.types.is_dictionary(column.type):
        values = _plain(column.dictionary)
        if pa.types.is_string(values.type):
            values = pc.utf8_slice_codeunits(values, 0, 256)  # longer text is no number and no category
        return values.take(column.indices)
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return column.cast(pa.float64())
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.nulls(len(column), pa.string())


def _filled_rows(columns: list[pa.Array]) -> np.ndarray:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        is_text = column.type == pa.string()
        has_value = pc.not_equal(pc.utf8_trim(column, " \t\xa0\x1a"), "") if is_text else column.is_valid()
        filled |= has_value.fill_null(False).to_numpy(zero_copy_only=False)
        if filled.all():
            break
    return np.flatnonzero(filled)
