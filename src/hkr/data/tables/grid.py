"""What every format is read into: a header, and batches of columns."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hkr.data.labels import key
from hkr.data.options import Dialect

ROWS_SEARCHED = 50
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")

Batch = tuple[list[pa.Array], np.ndarray]  # the columns, and each row's line as an editor counts


class Grid(NamedTuple):
    header: Sequence[Any]
    batches: Callable[[], Iterator[Batch]]
    dialect: Dialect = Dialect()
    above: int | None = None  # lines passed over above the header; None where the format allows none
    rows: int | None = None
    odd_rows: Mapping[str, Sequence[int]] = {}  # the lines of those read so far, by what is odd about them


class Header(NamedTuple):
    """Of two headers, the greater is the likelier."""

    matches: int  # how many of the expected names it has
    agreeing: int  # how many rows are about as wide as it is
    row: int


def find_header(
    rows: Sequence[Sequence[str]], expected: Collection[str], header: bool | None
) -> Header | None:
    """The header among a table's first rows: titles above it are narrower, or lack the expected names."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    if not any(filled):
        return None
    keys, usual = set(map(key, expected)), Counter(filter(None, filled)).most_common(1)[0][0]
    matches: dict[int, int] = {}
    for index, count in enumerate(filled):
        if (count >= usual / 2 or header is False) and (count > 1 or usual == 1):
            matches[index] = len(keys.intersection(map(key, rows[index])))
            if matches[index] == len(keys) and count >= usual - 1 or header is False:
                break
    row = max(matches, key=lambda index: (matches[index], filled[index] >= usual - 1, -index))
    agreeing = sum(len(cells) > 1 and abs(len(cells) - len(rows[row])) <= 1 for cells in rows[row:])
    return Header(matches[row], agreeing, row)


def header_cells(row: Sequence[str], header: bool | None) -> tuple[list[str], bool]:
    """The column names, and whether the row gives them. Without a header they count from 0, as in pandas."""
    positions = list(map(str, range(len(row))))
    return (list(row), True) if header is not False or list(row) == positions else (positions, False)


def mixed_column(cells: Sequence[Any]) -> pa.Array:
    """Python's values as numbers if all are, else as text. None and "" are empty."""
    if all(type(cell) is float or cell is None or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64(), from_pandas=True)
    return pa.array(
        [None if cell is None or cell != cell else cell_text(cell) for cell in cells], pa.string()
    )


def cell_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # A number stays unmistakable as text: 1.234 might be a thousand, and 1.2340 cannot.
    text = str(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
