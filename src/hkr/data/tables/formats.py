"""CSV, TSV, Parquet, workbooks and data frames, each as a header and batches of columns."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from hkr.data import limits
from hkr.data.labels import key, some
from hkr.data.options import TableOptions
from hkr.data.tables.header import ROWS_SEARCHED, find_header
from hkr.errors import InputError

SEPARATORS = "\t;|,"  # on a tie the first wins, since a comma may be a decimal mark
BLOCK_BYTES = 1 << 21


class Grid(NamedTuple):
    header: Sequence[Any]
    batches: Callable[[], Iterator[list[pa.Array]]]
    first_line: int = 1  # of the first row below the header, as an editor counts
    rows: int | None = None
    decimal_point: bool = True  # whether the format makes 1.234 a fraction


def open_text(path: Path, expected: Collection[str], options: TableOptions) -> Grid:
    import charset_normalizer
    from pyarrow import csv as arrow_csv

    with path.open("rb") as file:
        head = file.read(2 * BLOCK_BYTES) + file.readline(BLOCK_BYTES).removesuffix(b"\n")
    usual = ["utf_8", "utf_16", "cp1252"]
    match = charset_normalizer.from_bytes(head, cp_isolation=usual, threshold=10).best()
    encoding = options.encoding or (match.encoding if match else "utf_8")
    try:
        with path.open(encoding=encoding, newline="") as text:
            top = text.read(BLOCK_BYTES).removeprefix("\ufeff")
    except UnicodeError:
        raise _undecodable(path, encoding, options) from None
    found = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(top, newline=""), delimiter=separator)
        try:
            rows = list(itertools.islice(reader, ROWS_SEARCHED))
        except csv.Error:  # a field too long, as a wide row is under the wrong separator
            continue
        if header := find_header(rows, expected):
            found.append((header, separator))
    if not found:
        raise InputError(f"{path} holds no table.")
    header, separator = max(found, key=lambda candidate: candidate[0][:2] + (candidate[0].width > 1,))
    names = [str(index) for index in range(header.width)]

    def batches() -> Iterator[list[pa.Array]]:
        try:
            with arrow_csv.open_csv(
                path,
                arrow_csv.ReadOptions(
                    column_names=names,
                    skip_rows_after_names=header.row + 1,
                    block_size=max(BLOCK_BYTES, 1024 * header.width),
                    encoding=encoding,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=lambda row: (
                        "error" if row.text.strip(SEPARATORS + ' "\x1a') else "skip"
                    ),
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            ) as stream:
                yield from (batch.columns for batch in stream)
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise _undecodable(path, encoding, options) from None
            raise

    return Grid(header.cells, batches, header.row + 2, decimal_point=separator == ",")


def open_parquet(path: Path, expected: Collection[str], options: TableOptions) -> Grid:
    from pyarrow import parquet

    metadata, names = parquet.read_metadata(path), parquet.read_schema(path).names

    def batches() -> Iterator[list[pa.Array]]:
        # Text stays a dictionary, as it is stored: one long value repeated would otherwise fill the memory.
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16, read_dictionary=names) as file:
            for batch in file.iter_batches(limits.chunk_rows(len(names)), use_threads=False):
                yield batch.columns

    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = (
            group.total_byte_size
            // max(1, group.num_rows)
            * min(group.num_rows, limits.chunk_rows(len(names)))
        )
        limits.check(size, limits.UNPACKED_BYTES, f"A batch of rows in {path}", "bytes")
    return Grid(names, batches, rows=metadata.num_rows)


def open_workbook(path: Path, expected: Collection[str], options: TableOptions) -> Grid:
    import python_calamine as calamine

    try:
        _check_workbook_size(path)
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if key(options.sheet or name) == key(name)]
            if not names:
                raise InputError(f"{path} has no sheet '{options.sheet}', only {some(book.sheet_names)}.")
            best = None
            for sheet in map(book.get_sheet_by_name, names):
                top = [list(map(_cell_text, row)) for row in sheet.to_python(nrows=ROWS_SEARCHED)]
                if (header := find_header(top, expected)) and (
                    best is None or header.matches > best[0].matches
                ):
                    best = header, sheet
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    if best is None:
        raise InputError(f"{path} holds no table.")
    header, sheet = best
    first_row = (sheet.start or (0, 0))[0] + header.row + 1

    def batches() -> Iterator[list[pa.Array]]:
        rows = itertools.islice(sheet.iter_rows(), first_row, None)
        while chunk := list(itertools.islice(rows, limits.chunk_rows(8 * header.width))):
            yield [_mixed_column(cells) for cells in zip(*chunk, strict=True)][-header.width :]

    return Grid(header.cells, batches, first_row + 1, sheet.height - header.row - 1, decimal_point=False)


def open_frame(frame: Any) -> Grid:
    def column(series: Any) -> pa.Array:
        if series.dtype == object:
            return _mixed_column(series.where(series.notna(), "").tolist())
        array = pa.array(series, from_pandas=str(series.dtype) not in ("float32", "float64"))
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    def batches() -> Iterator[list[pa.Array]]:
        step = limits.chunk_rows(frame.shape[1])
        for start in range(0, len(frame), step):
            yield [column(series) for _, series in frame.iloc[start : start + step].items()]

    return Grid(list(frame.columns), batches, rows=len(frame))


def _undecodable(path: Path, encoding: str, options: TableOptions) -> InputError:
    return InputError(
        f"{path} is not {encoding} text: name its encoding, such as {options.prefix}encoding=cp1250."
    )


def _check_workbook_size(path: Path) -> None:
    """Calamine holds a sheet as one dense grid, so a single far cell can ask for any amount of memory."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check(size, limits.UNPACKED_BYTES, f"{path}, unpacked,", "bytes")
        for name in archive.namelist():
            if "worksheets/" not in name:
                continue
            columns, rows, tail = 0, 0, b""
            with archive.open(name) as sheet:
                while block := sheet.read(BLOCK_BYTES):
                    # Only cells with content count: a formatted, empty one closes itself.
                    cells = re.findall(rb"""\sr=["']([A-Z]{1,3})(\d+)["'][^>/]*>""", tail + block)
                    for letters in {cell[0] for cell in cells}:
                        columns = max(columns, sum((c - 64) * 26**i for i, c in enumerate(reversed(letters))))
                    rows = max([rows, *map(int, {cell[1] for cell in cells})])
                    tail = block[-256:]
                    limits.check(rows * columns, limits.SHEET_CELLS, f"A sheet of {path}", "cells")


def _mixed_column(cells: Sequence[Any]) -> pa.Array:
    if all(type(cell) is float or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array(map(_cell_text, cells), pa.string())


def _cell_text(cell: Any) -> str:
    # A number stays unmistakable as text: 1.234 might be a thousand, and 1.2340 cannot.
    text = str(cell)
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
