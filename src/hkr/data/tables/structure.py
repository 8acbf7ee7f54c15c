"""The columns that decide a table's split: the user's own splits, groups, and time."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hkr.data.labels import key
from hkr.data.splits import TRAIN, Column, split_named
from hkr.data.tables.columns import ID_NAME
from hkr.data.tables.dates import DATE, MONTH, in_order, readings
from hkr.data.tables.groups import find_groups, read_groups
from hkr.data.tables.numbers import EMPTY
from hkr.data.tables.opening import SUFFIXES
from hkr.data.tables.whole import WholeTable
from hkr.errors import InputError

_TIME_NAME = re.compile(
    r"(^|[\W_])(timestamp|datetime|date|datum|epoch)($|[\W_])|^(time(\W*|_)(m?s|sec|min|h)?\W*|ts|day|week|year)$"
)
# The years 2000 to 2040 as a spreadsheet's days, as 20240131, and as Unix seconds and milliseconds.
_CLOCKS = ((36_526, 51_136), (20_000_101, 20_400_101), (9.4e8, 2.2e9), (9.4e11, 2.2e12))
_FIRST_ROWS = 500
_ORDERED_STEPS = 0.95


class Structure(NamedTuple):
    given: np.ndarray | None
    groups: Column | None
    times: Column | None
    names: set[str]  # of the columns that these came from


def find_structure(
    table: WholeTable, names: Sequence[str], labelled: np.ndarray, keys: Sequence[str | None], detect: bool
) -> Structure:
    """`keys` name the split, group and time columns, or say "none".

    One that is None is sought among `names`, but a group or a time only with `detect`.
    """
    split, group, time = (k and k.lower() != "none" and table.tables[0].require(k) for k in keys)
    names = [name for name in names if name not in (split, group, time)]
    marks = split or (None if table.options.first_rules else _find_splits(table, names))
    names = names if detect else []
    groups = read_groups(table, group) if group else find_groups(table, names) if group is None else None
    times = (
        _read_times(table, time) if time else None if time is False or groups else _find_times(table, names)
    )
    used = {name for name in (marks, groups and groups.name, times and times.name) if name}
    given = _read_splits(table, marks, labelled) if marks and split is not False else None
    return Structure(given, groups, times, used)


def split_files(folder: Path) -> dict[int, Path]:
    """A folder's tables by split, as in train.csv and adult_test.csv.gz."""
    files: dict[int, Path] = {}
    for path in sorted(folder.iterdir()):
        part = split_named(path.name)
        if part is None or path.suffix.lower() not in SUFFIXES or path.name.startswith((".", "~$")):
            continue
        if (other := files.setdefault(part, path)) != path:
            raise InputError(
                f"{other} and {path.name} are named for one split: choose with data.path and data.test_path."
            )
    if TRAIN not in files:
        raise InputError(f"{folder} holds no table with 'train' in its name: name the file with data.path.")
    return files


def _find_splits(table: WholeTable, names: Sequence[str]) -> str | None:
    """A column that holds only words such as train and test, or is named split and holds some."""
    for name in names:
        named = key(name) == "split"
        if named or (len(first := _first_cell(table, name)) < 20 and split_named(first) is not None):
            parts = {split_named(cell) for cell in table.text(name).values if cell.strip()}
            if (named or None not in parts) and TRAIN in parts and len(parts) > 1:
                return name
    return None


def _read_splits(table: WholeTable, name: str, labelled: np.ndarray) -> np.ndarray:
    cells, which = table.text(name)
    parts = np.array([-1 if part is None else part for part in map(split_named, cells)])[which]
    if (unknown := (parts < 0) & labelled).any():
        advice = "names no split: write train, val or test, or set data.split=none."
        raise table.fault(int(unknown.argmax()), name, advice)
    return parts


def _find_times(table: WholeTable, names: Sequence[str]) -> Column | None:
    """The first column of dates in whose order the rows stand."""
    for name in names:
        first = key(_first_cell(table, name))
        named = DATE.fullmatch(first) or MONTH.fullmatch(first) or _TIME_NAME.search(key(name))
        if not named and not (first.replace(".", "", 1).isdecimal() and _is_clock(np.array([float(first)]))):
            continue
        if any(not 0 < in_order(times) < 0.8 for times in readings(table.text(name, _FIRST_ROWS))):
            times = max(readings(table.text(name)), key=in_order, default=np.empty(0))
            if in_order(times) >= _ORDERED_STEPS and (
                named or (_is_clock(times) and not ID_NAME.search(key(name)))
            ):
                return Column(name, times)
    return None


def _is_clock(numbers: np.ndarray) -> bool:
    """Whether they could be dates."""
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    return any(start <= low and high <= end for start, end in _CLOCKS)


def _read_times(table: WholeTable, name: str) -> Column:
    if not (found := readings(table.text(name))):
        raise InputError(f"data.time={name} must hold only numbers, or dates such as 2024-01-31.")
    times = max(found, key=in_order)
    orders = [np.argsort(reading, kind="stable") for reading in found]
    if in_order(times) < _ORDERED_STEPS and not np.array_equal(orders[0], orders[-1]):
        raise InputError(
            f"The dates in '{name}' may have the day or the month first: write them as 2024-01-31."
        )
    return Column(name, times)


def _first_cell(table: WholeTable, name: str) -> str:
    cells = (str(cell.as_py()) for cell in table.parts(name)[0][:10] if cell.is_valid)
    return next((cell for cell in cells if key(cell) not in EMPTY), "")
