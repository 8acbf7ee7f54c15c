"""Excel workbooks, through calamine."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa

from hkr.data import limits
from hkr.data.labels import key, some
from hkr.data.options import TableOptions
from hkr.data.tables.formats import BLOCK_BYTES, Grid, cell_text, mixed_column
from hkr.data.tables.header import ROWS_SEARCHED, find_header
from hkr.errors import InputError

# A cell with content: a formatted, empty one closes itself.
_CELL = re.compile(rb"""r=["']([A-Za-z]{1,8})(\d{1,12})["'][^>/]{0,200}>""")
_SHARED_TEXT = re.compile(rb"""t=["']s["'][^>]{0,200}>\s*<(?:\w+:)?v>(\d{1,12})<""")
_TEXT_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")


def open_workbook(path: Path, expected: Collection[str], options: TableOptions) -> Grid:
    """The named sheet, or the first of those that have most of the expected columns."""
    import python_calamine as calamine

    best = None
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, archive)
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if key(options.sheet or name) == key(name)]
            if not names:
                raise InputError(f"{path} has no sheet '{options.sheet}', only {some(book.sheet_names)}.")
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                limits.check(sheet.width, limits.TABLE_COLUMNS, path, "columns")
                top = [list(map(cell_text, row)) for row in sheet.to_python(nrows=ROWS_SEARCHED)]
                header = find_header(top, expected)
                if header and (best is None or header.matches > best[0].matches):
                    best = header, sheet
                if best and best[0].matches == len(expected):
                    break
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    if best is None:
        raise InputError(f"{path} holds no table.")
    header, sheet = best
    rows_above = (sheet.start or (0, 0))[0] + header.row + 1

    def batches() -> Iterator[list[pa.Array]]:
        rows = itertools.islice(sheet.iter_rows(), rows_above, None)
        while chunk := list(itertools.islice(rows, limits.chunk_rows(8 * header.width))):
            yield [mixed_column(cells) for cells in zip(*chunk, strict=True)][-header.width :]

    return Grid(header.cells, batches, rows_above + 1, sheet.height - header.row - 1, decimal_point=False)


def _check_size(path: Path, archive: zipfile.ZipFile) -> None:
    """Calamine holds a sheet as one dense grid, with a copy of a shared text in each cell that uses it.

    So a small file with one far cell, or with one long text used often, can ask for any amount of memory.
    """
    members = archive.infolist()
    limits.check(sum(m.file_size for m in members), limits.UNPACKED_BYTES, f"{path}, unpacked,", "bytes")
    lengths: list[int] = []
    for member in members:
        if member.filename.lower().endswith("sharedstrings.xml"):
            ends = [0, *(end.end() for end in _TEXT_END.finditer(archive.read(member)))]
            lengths = [end - start for start, end in itertools.pairwise(ends)]
    for member in members:
        columns = rows = text = 0
        with archive.open(member) as file:
            tail = b""
            while block := file.read(BLOCK_BYTES):
                window, tail = tail + block, block[-256:]
                cells = _CELL.findall(window)
                for letters in {cell[0].upper() for cell in cells}:
                    columns = max(columns, sum((c - 64) * 26**i for i, c in enumerate(reversed(letters))))
                rows = max([rows, *map(int, {cell[1] for cell in cells})])
                text += sum(lengths[i] for i in map(int, _SHARED_TEXT.findall(window)) if i < len(lengths))
                limits.check(rows * columns, limits.SHEET_CELLS, f"A sheet of {path}", "cells")
                limits.check(text, limits.UNPACKED_BYTES, f"A sheet of {path}", "bytes of text")
