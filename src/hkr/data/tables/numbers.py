"""Numbers as people write them: with a decimal point or comma, grouped, in a currency or as a percentage."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hkr.data.tables.cells import Cells, Chunk

# What stands for an empty cell in any column, and in a column of numbers alone.
EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")
_NO_NUMBER = (*EMPTY, "n.a.", "none", "missing", "unknown", "?", "-", "--", "\u2013", "\u2014", ".")

_MARKS = {"point": ".", "comma": ","}
_PLAIN_FRACTION = re.compile(r"-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))", re.ASCII)
_FIRST_CELLS = 64


def _pattern(mark: str) -> str:
    space, money, sign = r"[ \x{a0}\x{202f}\x{2009}]", r"[$€£¥]", r"[-+\x{2212}]"
    group = rf"(?:[{'.' if mark == ',' else ','}'’]|{space})"
    plain = rf"(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{mark}]\d*)?"
    before = rf"(?:{sign}?(?:{money}{space}?)?|{money}{space}?{sign})"
    amount = rf"(?:{plain}|{grouped})(?:{space}?(?:{money}|%))?"
    return rf"^(?:{before}{amount}|\({money}?{amount}\)|{amount}-)$"  # accountants write -5 as (5) or 5-


class Numbers(NamedTuple):
    values: np.ndarray  # float64, with NaN where there is no number
    text: np.ndarray  # where the cell holds something else
    nan: np.ndarray  # where it holds NaN itself


class NumberReader:
    """Reads a table's columns as numbers, and remembers the decimal mark that each has shown."""

    def __init__(self, cells: Cells, names: Iterable[str]) -> None:
        self._cells, self.names = cells, list(names)
        given = cells.options.decimal
        self._marks = dict.fromkeys(self.names, _MARKS[given]) if given else {}

    def read(self, chunk: Chunk) -> Iterable[tuple[str, Numbers]]:
        undecided = {name: self._learn(chunk, name) for name in self.names if name not in self._marks}
        for name in self.names:
            mark = self._marks.get(name) or self._borrow(chunk, name, undecided[name])
            if (name, mark) not in chunk.parsed:
                chunk.parsed[name, mark] = _parse(chunk.columns[name], mark)
            yield name, chunk.parsed[name, mark]

    def _learn(self, chunk: Chunk, name: str) -> int | None:
        """Note the column's mark if a cell shows it. Otherwise return a row that could have either."""
        column = chunk.columns[name]
        if column.type != pa.string():
            return None
        # The usual case, without the patterns below, which Arrow compiles anew for each column.
        first = column[:_FIRST_CELLS].drop_null().to_pylist()
        if "," not in "".join(first) and any(map(_PLAIN_FRACTION.fullmatch, first)):
            self._marks[name] = "."
            return None
        if not _where(column, "[.,]").any():
            return None
        column = pc.utf8_trim_whitespace(column)
        # The first few cells nearly always settle it.
        for cells in (column[:_FIRST_CELLS], column):
            point, comma = _where(cells, _pattern(".")), _where(cells, _pattern(","))
            if lead := int(point.sum()) - int(comma.sum()):
                self._marks[name] = "." if lead > 0 else ","
                return None
        either = np.flatnonzero(point & comma & _where(column, "[.,]"))
        return int(either[0]) if len(either) else None

    def _borrow(self, chunk: Chunk, name: str, doubtful: int | None) -> str:
        """The mark of a column that has shown none: the one that the other columns agree on."""
        if doubtful is None:
            return "."
        shown = set(self._marks.values())
        if not shown and self._cells.grid.decimal_point and not _where(chunk.columns[name], ",").any():
            shown = {"."}
        if len(shown) != 1:
            option = f"{self._cells.options.prefix}decimal"
            raise chunk.fault(
                doubtful, name, f"can be read in two ways: set {option}=point or {option}=comma."
            )
        return self._marks.setdefault(name, shown.pop())


def _where(column: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(column, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _parse(column: pa.Array, mark: str) -> Numbers:
    if column.type != pa.string() or mark == ".":
        with suppress(pa.ArrowInvalid):
            column[:16].cast(pa.float64(), safe=False)  # a cast that fails is slow: fail on few cells
            values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            nan = np.isnan(values)
            if column.null_count:
                nan &= column.is_valid().to_numpy(zero_copy_only=False)
            return Numbers(values, np.zeros(len(values), bool), nan)
    coded = column.fill_null("").dictionary_encode()
    words = pc.utf8_lower(pc.utf8_trim_whitespace(coded.dictionary))
    is_number = _where(words, _pattern(mark) + "|^[-+]?inf(inity)?$")
    digits = pc.replace_substring(pc.if_else(is_number, words, None), "\u2212", "-")
    digits = pc.replace_substring_regex(digits, r"^\(?(.*)[-)]$", r"-\1")
    digits = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^-+\w{mark}]", ""), ",", ".")
    values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False) / np.where(_where(words, "%$"), 100, 1)
    text = ~is_number & ~pc.is_in(words, pa.array(_NO_NUMBER)).to_numpy(zero_copy_only=False)
    which = coded.indices.to_numpy()
    return Numbers(values[which], text[which], _where(words, "^nan$")[which])
