"""Where a table's header is, and what its columns are called."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hkr.data import limits
from hkr.data.labels import key, tidy
from hkr.errors import InputError

ROWS_SEARCHED = 50


class Header(NamedTuple):
    """Of two headers, the greater is the likelier."""

    matches: int  # how many of the expected names it has
    agreeing: int  # how many rows are as wide as it is
    width: int
    row: int
    cells: Sequence[str]


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> Header | None:
    """The header among a table's first rows: titles above it are narrower, or lack the expected names."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    if not any(filled):
        return None
    keys = {key(name) for name in expected}
    usual = Counter(filter(None, filled)).most_common(1)[0][0]
    wide = [index for index, count in enumerate(filled) if count >= usual / 2 and (count > 1 or usual == 1)]
    matches = {index: len(keys.intersection(map(key, rows[index]))) for index in wide}
    row = max(wide, key=lambda index: (matches[index], filled[index] >= usual - 1, -index))
    widths = Counter(
        len(cells) for cells, count in zip(rows[row + 1 :], filled[row + 1 :], strict=True) if count
    )
    width = widths.most_common(1)[0][0] if widths else len(rows[row])
    # Rows that end in a separator are wider than their header.
    agreeing = widths[width] if len(rows[row]) > 1 and abs(width - len(rows[row])) <= 1 else 0
    if not any(cell.strip() for cells in rows[row:] for cell in cells[len(rows[row]) :]) and width > len(
        rows[row]
    ):
        return Header(matches[row], agreeing, width, row, [*rows[row], *[""] * (width - len(rows[row]))])
    cells = rows[row][:width] if not "".join(rows[row][width:]).strip() else rows[row]
    return Header(matches[row], agreeing, len(cells), row, cells)


def column_names(cells: Sequence[object], subject: object) -> list[str]:
    """The header's names, tidied. Those that it leaves empty become "unnamed 1" and so on."""
    limits.check(len(cells), limits.TABLE_COLUMNS, subject, "columns")
    unnamed = iter(range(1, len(cells) + 1))
    names = [tidy(str(cell)) or f"unnamed {next(unnamed)}" for cell in cells]
    # Two names that differ only in case, such as B and b, are kept apart.
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{subject} has {count} columns named '{name}': each needs a name of its own.")
    return names
