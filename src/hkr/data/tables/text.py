"""CSV and its relatives. Python's reader takes any block of lines that is too irregular for Arrow's."""

import csv
import io
import itertools
import statistics
from array import array
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from hkr.data.labels import GAPS
from hkr.data.options import Dialect, TableOptions
from hkr.data.tables.encoding import BLOCK_BYTES, encoding_of, open_unpacked
from hkr.data.tables.grid import NUMBER, ROWS_SEARCHED, Batch, Grid, find_header, header_cells
from hkr.errors import InputError

SEPARATORS = "\t;|, "  # on a tie the first wins, since a comma may be a decimal mark
BYTES_A_COLUMN = 4096  # at least, in a block: Arrow spends time on each column of each block
_SHORT, _SPANNING = "that lack their last cells, which count as empty", "with a quoted cell of several lines"


def open_text(path: Path, expected: Collection[str], options: TableOptions, usual: Dialect) -> Grid:
    """`usual` is how the training file was written, which counts where this file does not show otherwise."""
    encoding = encoding_of(path, options, usual)
    csv.field_size_limit(max(csv.field_size_limit(), 4 * BLOCK_BYTES))

    def opened() -> IO[str]:
        return open_unpacked(
            path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline=""
        )

    with opened() as file:
        top = list(itertools.islice(file, ROWS_SEARCHED))
    found = []
    for separator in options.separator or dict.fromkeys(SEPARATORS + (usual.separator or "")):
        quotes = usual.quotes if options.quotes is None and separator == usual.separator else options.quotes
        dialect = Dialect(encoding=encoding, separator=separator, quotes=quotes)
        reader = _reader(top, dialect)
        rows, ends = zip(([], 0), *((row, reader.line_num) for row in reader), strict=True)
        if header := find_header(rows[1:], expected, options.header):
            # Spaces are in any text, so they separate only where nothing else does.
            rank = header.matches > 0, separator != " " and header.agreeing > 1, *header[:2]
            found.append((rank, dialect, rows[header.row + 1 :], ends[header.row :]))
    if not found:
        raise InputError(f"{path} holds no table.")
    _, dialect, rows, ends = max(found, key=lambda candidate: candidate[0])
    names, has_header = header_cells(rows[0], options.header)
    names = _as_wide_as([row for row in rows[1:] if len(row) > 1], names) if has_header else names
    odd_rows = {_SHORT: array("q"), _SPANNING: array("q")}

    def batches() -> Iterator[Batch]:
        with opened() as file:
            line = len(list(itertools.islice(file, ends[has_header])))
            while block := file.read(max(BLOCK_BYTES, BYTES_A_COLUMN * len(names))) + file.readline():
                batch, line = _regular(block, line, len(names), dialect) or _irregular(
                    block, file, line, len(names), dialect, path, options.prefix, odd_rows
                )
                yield batch

    return Grid(names, batches, dialect.model_copy(update={"header": has_header}), ends[0], None, odd_rows)


def _reader(lines: Iterable[str], dialect: Dialect) -> Any:
    return csv.reader(
        (line.strip() + "\n" for line in lines) if dialect.separator == " " else lines,
        delimiter=dialect.separator or ",",
        quoting=csv.QUOTE_NONE if dialect.quotes is False else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )


def _as_wide_as(rows: list[list[str]], names: list[str]) -> list[str]:
    """Rows may end in a separator that the header lacks, or start with a name, as R writes them."""
    width = statistics.mode([*map(len, rows), len(names)])
    rows = [row for row in rows if len(row) == width]
    if not "".join(cell.strip() for row in (names, *rows) for cell in row[min(width, len(names)) :]):
        return [*names, *[""] * width][:width]
    unique = len({row[0] for row in rows}) == len(rows) and not names[0].lower().endswith("id")
    return ["", *names] if width == len(names) + 1 and unique else names


def _regular(block: str, line: int, width: int, dialect: Dialect) -> tuple[Batch, int] | None:
    """The block and its last line, if each line is one row with all its cells."""
    quoted = dialect.quotes is not False and '"' in block
    if dialect.separator == " " or (quoted and f'{dialect.separator} "' in block):
        return None
    names, data = list(map(str, range(width))), block.encode()
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator, quote_char=quoted and '"', ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and (len(table) != len(data.splitlines()) or (table[-1][-1].as_py() or " ")[-1] in "\r\n"):
        return None
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    return (columns, line + 1 + np.arange(len(table))), line + len(table)


def _irregular(
    block: str,
    rest: IO[str],
    line: int,
    width: int,
    dialect: Dialect,
    path: Path,
    prefix: str,
    odd_rows: dict[str, array],
) -> tuple[Batch, int]:
    """Likewise for any block. Short rows get empty cells, and a quoted cell may run on into the `rest`."""
    own = io.StringIO(block, newline="").readlines()
    reader, rows, starts = _reader(itertools.chain(own, rest), dialect), [], []
    while reader.line_num < len(own):
        starts.append(start := line + reader.line_num + 1)
        try:
            row = next(reader)
        except csv.Error:  # a cell of megabytes
            row = None
        spans_lines = line + reader.line_num > start
        if row is None or (spans_lines and not dialect.quotes and _holds_rows(row, width, dialect)):
            raise InputError(
                f"{path}, line {start}: a quote opens a cell that takes in the rows below. Remove it, "
                f"or set {prefix}quotes=false to read quotes as text ({prefix}quotes=true keeps it one cell)."
            )
        if len(row) > width and "".join(row).strip():
            raise InputError(
                f"{path}, line {start}: the row has {len(row)} cells, and the table {width} columns."
            )
        if 1 < len(row) < width and any(row):
            odd_rows[_SHORT].append(start)
        if spans_lines:
            odd_rows[_SPANNING].append(start)
        rows.append(row if len(row) == width else [*row, *[""] * width][:width])
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*rows, strict=True)]
    return (columns, np.array(starts)), line + reader.line_num


def _holds_rows(row: list[str], width: int, dialect: Dialect) -> bool:
    """Whether a row of several lines is really several rows, rather than a row with a long remark."""
    separator = dialect.separator or ","
    first, *later = (line.split(separator) for line in separator.join(row).splitlines() or [""])
    place = next((index for index, cell in enumerate(row) if "\n" in cell or "\r" in cell), 0)
    if 2 * sum(len(cells) == width for cells in later) > max(4, len(later)):
        return True
    if numbers := [index for index in range(place) if NUMBER.fullmatch(row[index])]:
        starts = [[cells[index].strip('"') for index in numbers] for cells in later if len(cells) > place]
        if any(all(NUMBER.fullmatch(cell) or cell in ("", *GAPS) for cell in start) for start in starts):
            return True
    # In prose a space follows each comma.
    bare = row[place].count(separator) - row[place].count(separator + " ") * (separator != " ")
    return not numbers and (
        bare >= (width - 1) / 2 or min(len(first), max(map(len, later), default=0)) >= width
    )
