"""Excel workbooks, through calamine."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hkr.data import limits
from hkr.data.labels import key, some
from hkr.data.options import Dialect, TableOptions
from hkr.data.tables.encoding import BLOCK_BYTES
from hkr.data.tables.grid import (
    ROWS_SEARCHED,
    Batch,
    Grid,
    cell_text,
    find_header,
    header_cells,
    mixed_column,
)
from hkr.errors import InputError

# A cell with content: a formatted, empty one closes itself.
_CELL = re.compile(rb"""r=["']([A-Za-z]{1,8})(\d{1,12})["'][^>/]{0,200}>""")
_SHARED_TEXT = re.compile(rb"""t=["']s["'][^>]{0,200}>\s*<(?:\w+:)?v>(\d{1,12})<""")
_TEXT_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")


def open_workbook(path: Path, expected: Collection[str], options: TableOptions, usual: Dialect) -> Grid:
    """The named sheet, or of the visible ones the first that has most of the expected columns."""
    import python_calamine as calamine

    best = None
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, archive)
        with calamine.CalamineWorkbook.from_path(path) as book:
            visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
            names = book.sheet_names if options.sheet or options.first_rules else visible
            if not (names := [name for name in names if key(options.sheet or name) == key(name)]):
                raise InputError(f"{path} has no sheet '{options.sheet}', only {some(book.sheet_names)}.")
            for name in sorted(names, key=lambda name: name != usual.sheet):
                sheet = book.get_sheet_by_name(name, load_merged_cells=not options.first_rules)
                limits.check(sheet.width, limits.TABLE_COLUMNS, path, "columns")
                rows = itertools.islice(_rows(sheet, options), (sheet.start or (0, 0))[0], None)
                top = [list(map(cell_text, row)) for row in itertools.islice(rows, ROWS_SEARCHED)]
                header = find_header(top, expected, options.header)
                if header and (best is None or header.matches > best[0].matches):
                    best = header, sheet, top[header.row]
                if best and best[0].matches == len(expected):
                    break
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    if best is None:
        raise InputError(f"{path} holds no table.")
    header, sheet, cells = best
    names, has_header = header_cells(cells, options.header)

    def batches() -> Iterator[Batch]:
        line = (sheet.start or (0, 0))[0] + header.row + has_header + 1
        rows = itertools.islice(_rows(sheet, options), line - 1, None)
        while chunk := list(itertools.islice(rows, limits.chunk_rows(8 * len(names)))):
            yield (
                list(map(mixed_column, zip(*chunk, strict=True))),
                np.arange(line, line := line + len(chunk)),
            )

    return Grid(names, batches, Dialect(sheet=sheet.name, header=has_header), header.row, sheet.height)


def _rows(sheet: Any, options: TableOptions) -> Iterator[list[Any]]:
    """From the sheet's first row on. A cell that is merged over several rows stands in each of them."""
    if sheet.start is None:
        return
    merges = [] if options.first_rules else sheet.merged_cell_ranges
    waiting = sorted(
        ((top, left - sheet.start[1], bottom) for (top, left), (bottom, _) in merges), reverse=True
    )
    running: dict[int, tuple[int, Any]] = {}
    for index, row in enumerate(sheet.iter_rows()):
        row = row[-sheet.width :]
        while waiting and waiting[-1][0] <= index:
            _, column, bottom = waiting.pop()
            if 0 <= column < len(row):
                running[column] = bottom, row[column]
        for column, (bottom, cell) in running.items():
            row[column] = cell if index <= bottom else row[column]
        yield row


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
