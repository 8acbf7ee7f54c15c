"""Files that appear whole or not at all, and CSV whose text stays text in a spreadsheet."""

import csv
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PARTIAL_PREFIX = ".partial-"

_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix. It replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_files(folder: Path) -> list[Path]:
    """What `atomic_path` left under `folder` when its process was killed."""
    return list(folder.rglob(f"{PARTIAL_PREFIX}{'[0-9a-f]' * 32}*"))


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextmanager
def csv_rows(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[Iterable[Any]]], None]]:
    """Yield a function that appends rows to a CSV file. Floats keep every digit: no radius rounds up."""
    with atomic_path(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(escaped, header))
        yield lambda rows: writer.writerows(map(escaped, row) for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with csv_rows(path, header) as write:
        write(rows)


def write_columns(path: Path, columns: Mapping[str, Any]) -> None:
    """Write lists, arrays or tensors of one length as the columns of a CSV file."""
    values = [column.tolist() if hasattr(column, "tolist") else column for column in columns.values()]
    write_csv(path, list(columns), zip(*values, strict=True))


def read_columns(path: Path) -> dict[str, list[str]]:
    """Read back a CSV file that this module wrote, as columns of text."""
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return {_unescape(name): [_unescape(row[i]) for row in rows] for i, name in enumerate(header)}


def escaped(cell: Any) -> Any:
    # A leading apostrophe stops a spreadsheet from running the cell as a formula.
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
