"""Numbers as people write them: with a decimal point or comma, grouped, in a currency or as a percentage."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hkr.data.tables.cells import Cells
from hkr.data.tables.chunk import Chunk, Text
from hkr.data.tables.grid import NUMBER

# What stands for an empty cell in any column, and in a column of numbers alone.
EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")
NO_NUMBER = {*EMPTY, "\\n", "n.a.", "none", "missing", "unknown", "?", "-", "--", "\u2013", "\u2014", "."}
_FIRST_CELLS = 16
_TO_FLOAT = pc.CastOptions(pa.float64())


def _pattern(mark: str) -> re.Pattern[str]:
    space, money, sign = "[ \xa0\u202f\u2009]", "[$€£¥]", "[-+\u2212]"
    group = rf"(?:[{'.' if mark == ',' else ','}'’]|{space})"
    plain = rf"(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{mark}]\d*)?"
    before = rf"(?:{sign}?(?:{money}{space}?)?|{money}{space}?{sign})"
    amount = rf"(?:{plain}|{grouped})(?:{space}?(?:{money}|%))?"
    # Accountants write -5 as (5) or 5-.
    return re.compile(rf"\s*(?:{before}{amount}|\({money}?{amount}\)|{amount}-)\s*", re.ASCII)


_PATTERNS = {"point": _pattern("."), "comma": _pattern(",")}
_DECORATION = dict.fromkeys(map(ord, " \xa0\u202f\u2009$€£¥%'’()")) | {0x2212: "-"}
_DIGITS = {"point": _DECORATION | {ord(","): None}, "comma": _DECORATION | {ord("."): None, ord(","): "."}}


class Numbers(NamedTuple):
    values: np.ndarray  # float64, with NaN where there is no number
    text: np.ndarray | None = None  # where the cell holds something else; None if nowhere


class NumberReader:
    """Reads a table's columns as numbers, and keeps the decimal mark of each. `units` may follow a number."""

    def __init__(self, table: Cells, names: Sequence[str], units: Mapping[str, str]) -> None:
        self._table, self._names, self._units = table, names, units
        given, self._searched = table.options.decimal, set[int]()
        self.marks: dict[str, str] = dict.fromkeys(names, given) if given else {}
        missing = [*table.options.missing, *(table.usual.missing if table.usual else ())]
        self._gaps = {mark.strip().lower() for mark in missing} | NO_NUMBER
        self._gap_codes = gap_codes(missing)
        self._doubts: dict[str, tuple[Chunk, int]] = {}

    def read(self, chunk: Chunk, name: str) -> Numbers:
        column = self._cells(chunk, name)
        if column.type == pa.string():
            numbers = _parse(column, self._mark(chunk, name), self._gaps)
        else:
            numbers = Numbers(column.to_numpy(zero_copy_only=False).astype(np.float64, copy=False))
        if self._gap_codes:
            return numbers._replace(
                values=np.where(np.isin(numbers.values, self._gap_codes), np.nan, numbers.values)
            )
        return numbers

    def _cells(self, chunk: Chunk, name: str) -> pa.Array:
        column, unit = chunk.columns[name], self._units.get(name)
        if unit and column.type == pa.string():
            return pc.replace_substring_regex(column, rf"\s*{re.escape(unit)}\s*$", "")
        return column

    def _mark(self, chunk: Chunk, name: str) -> str:
        if name not in self.marks and chunk.start not in self._searched:
            self._searched.add(chunk.start)
            for other in self._names:
                if other not in self.marks and other not in self._doubts:
                    self._search(chunk, other)
        if name not in self.marks and name in self._doubts:
            self.marks[name] = self._borrowed(name)
        return self.marks.get(name, "point")

    def _search(self, chunk: Chunk, name: str) -> None:
        """Note the column's mark if its cells show it, or else a cell that could have either."""
        if (column := self._cells(chunk, name)).type != pa.string():
            return
        content = bytes(column.buffers()[2] or b"")
        for cells in (column[:4], column[:64], column) if b"." in content or b"," in content else ():
            marked = [cell for cell in cells.to_pylist() if cell and ("." in cell or "," in cell)]
            point, comma = ({c for c in marked if pattern.fullmatch(c)} for pattern in _PATTERNS.values())
            if len(point) != len(comma):
                self.marks[name] = "point" if len(point) > len(comma) else "comma"
                return
            if cells is column and (either := next((cell for cell in marked if cell in point & comma), None)):
                self._doubts[name] = chunk, column.index(either).as_py()

    def _borrowed(self, name: str) -> str:
        """The mark of a column such as 41.500: as the other columns and the training file have it."""
        (chunk, row), table = self._doubts[name], self._table
        separator, usual = table.grid.dialect.separator, table.usual
        shown = {mark for other, mark in self.marks.items() if other not in self._doubts}
        if usual and usual.decimal and shown <= {usual.decimal} and separator in (usual.separator, None):
            return usual.decimal
        cells = [
            cell for cell in self._cells(chunk, name).to_pylist() if cell and ("." in cell or "," in cell)
        ]
        points = not any("," in cell for cell in cells)
        # Where a decimal comma is the custom, or the cells look like round thousands, 250.01 may be a code.
        thousands = separator == ";" or (
            separator != "," and len(cells) > 5 and all(c[-1] == "0" for c in cells)
        )
        if shown == {"point"} and points and thousands and table.wary:
            shown = set()
        elif not shown and points and (separator == "," or table.grid.above is None):
            shown = {"point", usual and usual.decimal or "point"}
        if len(shown) != 1:
            option = f"{table.options.prefix}decimal"
            raise chunk.fault(row, name, f"can be read in two ways: set {option}=point or {option}=comma.")
        return shown.pop()


def gap_codes(missing: Iterable[str]) -> list[float]:
    """The marks of a gap that are numbers, such as -999."""
    return [_number(mark, "point") for mark in missing if NUMBER.fullmatch(mark)]


def in_percent(column: pa.Array) -> bool:
    """Whether a cell of these numbers has a % sign."""
    return column.type == pa.string() and b"%" in bytes(column.buffers()[2] or b"") and _shows(column, "%")


def _shows(column: pa.Array, sign: str) -> bool:
    """An array's buffer may hold more than its own cells."""
    return bool(pc.any(pc.match_substring(column, sign)).as_py())


def _number(cell: str, mark: str) -> float:
    """NaN if the cell is no number."""
    if not _PATTERNS[mark].fullmatch(cell):
        return {"inf": np.inf, "infinity": np.inf}.get(cell.lower().lstrip("+-"), np.nan)
    sign = -1 if cell[-1] in ")-" else 1
    return sign * float(cell.translate(_DIGITS[mark]).removesuffix("-")) / (100 if "%" in cell else 1)


def _cast(column: pa.Array, mark: str) -> Numbers:
    if mark == "comma":
        column = pc.replace_substring(pc.replace_substring(column, ".", "!"), ",", ".")
    return Numbers(pc.call_function("cast", [column], _TO_FLOAT).to_numpy(zero_copy_only=False))


def _parse(column: pa.Array, mark: str, gaps: set[str]) -> Numbers:
    with suppress(pa.ArrowInvalid):
        return _cast(column, mark)
    if any(NUMBER.fullmatch(cell or "") for cell in column[:_FIRST_CELLS].to_pylist()):
        with suppress(pa.ArrowInvalid):
            words = pc.ascii_lower(pc.utf8_trim_whitespace(column))
            return _cast(pc.if_else(pc.is_in(words, pa.array(gaps)), None, words), mark)
    cells, which = Text.of([column])
    cells = [cell.strip() for cell in cells]
    filled = np.array([cell.lower() not in gaps for cell in cells])
    values = np.where(filled, [_number(cell, mark) for cell in cells], np.nan)
    text = filled & np.isnan(values)
    return Numbers(values[which], text[which] if text.any() else None)
