"""Which reader a file needs, and whether its first row is a header."""

import csv
import lzma
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from hkr.data.labels import key, tidy
from hkr.data.options import Dialect, TableOptions
from hkr.data.tables.encoding import UNPACKERS
from hkr.data.tables.frames import open_parquet
from hkr.data.tables.grid import NUMBER, Grid
from hkr.data.tables.text import open_text
from hkr.data.tables.workbook import open_workbook
from hkr.errors import InputError

_READERS: dict[str, Any] = dict.fromkeys((".xlsx", ".xlsm", ".xls"), open_workbook)
_READERS |= dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat", *UNPACKERS), open_text)
SUFFIXES = {*_READERS, ".parquet", ".pq"}


def open_file(path: Path, expected: Sequence[str], options: TableOptions, usual: Dialect | None) -> Grid:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() or path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not a table: save it as .csv, .tsv, .parquet or .xlsx.")
    if not (read := _READERS.get(path.suffix.lower())):
        return open_parquet(path)
    header = False if options.header is None and usual and usual.header is False else options.header
    if header is False and options.header is None:
        # A file of counterexamples names its columns, even if the training file did not.
        grid = read(path, (), options.model_copy(update={"header": True}), usual or Dialect())
        if grid.header[0] == "id" and set(expected) <= set(grid.header):
            return grid
    if header is not False:
        # A number among the expected names would also match a row of data.
        grid = read(
            path, [name for name in expected if not NUMBER.fullmatch(name)], options, usual or Dialect()
        )
        if header or options.first_rules or not _is_data(grid.header, expected, options.label):
            return grid
        if usual or not (options.label or "").isdigit():
            raise InputError(
                f"The first row of {path} holds numbers, and none of the expected names. If it is no header, "
                f"set {options.prefix}header=false: the columns are then 0 to {len(grid.header) - 1}. "
                f"Otherwise set {options.prefix}header=true."
            )
    return read(path, (), options.model_copy(update={"header": False}), usual or Dialect())


def _is_data(row: Sequence[str], expected: Sequence[str], label: str | None) -> bool:
    cells = list(map(tidy, row))
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    if len(numbers) > 1 and numbers in (list(map(str, range(n, n + len(cells)))) for n in (0, 1)):
        return False
    if label and label.isdecimal() and int(label) < len(cells):
        return bool(numbers)
    return len(numbers) >= len(cells) / 2 and not {*map(key, expected)} & {*map(key, cells)}


@contextmanager
def read_errors(subject: str, options: TableOptions) -> Iterator[None]:
    """Turn the readers' errors into messages."""
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{subject} is not in the encoding that it was read in: save it as UTF-8, "
            f"or name its own, such as {options.prefix}encoding=cp1250."
        ) from None
    except (pa.ArrowException, OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
        raise InputError(f"{subject} cannot be read: {cause}") from None
