"""Whole tables for training, read once and then taken a column at a time."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hkr.data import cache
from hkr.data.options import Dialect
from hkr.data.tables.cells import Cells
from hkr.data.tables.chunk import Chunk, Text, as_text
from hkr.data.tables.numbers import NumberReader, Numbers, in_percent
from hkr.errors import InputError

KEPT_BYTES = 128_000_000


class WholeTable:
    """Tables with the same columns, end to end and without rows of totals. The first names the columns."""

    def __init__(self, tables: Sequence[Cells]) -> None:
        self.tables, self.options = tables, tables[0].options
        self._chunks = [_kept(table) for table in tables]
        self.sizes = [sum(map(len, chunks)) for chunks in self._chunks]
        self._readers: list[NumberReader] = []
        self._unique: dict[str, bool] = {}
        self._last_text: tuple[str, int, Text] | None = None  # a column is often asked for twice in a row

    def __len__(self) -> int:
        return sum(self.sizes)

    def account(self) -> list[str]:
        return [
            line
            for table, size in zip(self.tables, self.sizes, strict=True)
            for line in (f"Read {size:,} rows from {table.origin}.", *table.remarks())
        ]

    def dialect(self) -> Dialect:
        """How the first table was read. An encoding that was not given will be found again."""
        marks = set(self._readers[0].marks.values()) if self._readers else set()
        decimal = self.options.decimal or (marks.pop() if len(marks) == 1 else None)
        chosen = {"encoding": self.options.encoding, "decimal": decimal, "missing": self.options.missing}
        return self.tables[0].grid.dialect.model_copy(update=chosen)

    def parts(self, name: str) -> list[pa.Array]:
        return [chunk.columns[spelling] for _, chunk, spelling in self._places(name)]

    def text(self, name: str, rows: int | None = None) -> Text:
        """Of the whole column, or of its first `rows`."""
        rows = min(rows or len(self), len(self))
        if self._last_text is None or self._last_text[:2] != (name, rows):
            self._last_text = name, rows, self._text(name, rows)
        return self._last_text[2]

    def _text(self, name: str, rows: int) -> Text:
        parts = self.parts(name)
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        return Text.of(
            [part[: rows - start] for part, start in zip(parts, starts, strict=False) if start < rows]
        )

    def never_repeats(self, name: str) -> bool:
        """Within each table: the rows of a training and a test file may both count from 1."""
        if name not in self._unique:
            parts = iter(map(as_text, self.parts(name)))
            columns = (pa.chunked_array([next(parts) for _ in chunks]) for chunks in self._chunks)
            self._unique[name] = all(len(cells.unique()) == len(cells) for cells in columns)
        return self._unique[name]

    def expect_numbers(self, names: Sequence[str], units: Mapping[str, str]) -> None:
        """Name the columns that `numbers` will be asked for, which show each other the decimal mark."""
        self._readers = [
            NumberReader(
                t, [t.find(n) or n for n in names], {t.find(n) or n: unit for n, unit in units.items()}
            )
            for t in self.tables
        ]

    def numbers(self, name: str) -> Numbers:
        parts = [self._readers[index].read(chunk, spelling) for index, chunk, spelling in self._places(name)]
        values = np.concatenate([part.values for part in parts])
        if all(part.text is None for part in parts):
            return Numbers(values)
        return Numbers(values, np.concatenate([np.zeros(len(v), bool) if t is None else t for v, t in parts]))

    def is_in_percent(self, name: str) -> bool:
        return any(map(in_percent, self.parts(name)))

    def fault(self, row: int, name: str, problem: str) -> InputError:
        for _, chunk, spelling in self._places(name):
            if row < len(chunk):
                return chunk.fault(row, spelling, problem)
            row -= len(chunk)
        raise IndexError(row)

    def _places(self, name: str) -> Iterator[tuple[int, Chunk, str]]:
        for index, (table, chunks) in enumerate(zip(self.tables, self._chunks, strict=True)):
            spelling = table.find(name) or table.require(name)
            yield from ((index, chunk, spelling) for chunk in chunks)


def _kept(table: Cells) -> list[Chunk]:
    """The chunks: the first in memory, and any past `KEPT_BYTES` mapped from a temporary file."""
    chunks, size = [], 0
    stream = (_without_totals(table, chunk) for chunk in table.chunks())
    for chunk in stream:
        chunks.append(chunk)
        if (size := size + sum(column.nbytes for column in chunk.columns.values())) > KEPT_BYTES:
            break
    else:
        return chunks
    with tempfile.TemporaryFile(dir=cache.folder()) as file:
        spilled = []
        for chunk in stream:
            batch = pa.record_batch(chunk.columns)
            spilled.append((replace(chunk, columns={}), batch.schema, file.tell()))
            file.write(batch.serialize())
        file.flush()
        mapped = pa.py_buffer(np.memmap(file, mode="r") if spilled else b"")
    for chunk, schema, offset in spilled:
        columns = pa.ipc.read_record_batch(mapped[offset:], schema).columns
        chunks.append(replace(chunk, columns=dict(zip(schema.names, columns, strict=True))))
    return chunks


def _without_totals(table: Cells, chunk: Chunk) -> Chunk:
    table.passed_over["of totals"] += chunk.totals
    return chunk.head(len(chunk) - chunk.totals) if chunk.totals else chunk
