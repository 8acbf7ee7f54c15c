"""The columns that decide a table's split: the user's own splits, groups, and time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hkr.data.labels import key, some
from hkr.data.splits import SPLIT_NAMES, TRAIN, Column
from hkr.data.tables.columns import ID_NAME
from hkr.data.tables.dates import DATE, MONTH, in_order, readings
from hkr.data.tables.numbers import EMPTY
from hkr.data.tables.whole import WholeTable
from hkr.errors import InputError

_WHO = (
    "patient|subject|subj|participant|person|individual|customer|client|user|member|student|employee|account"
    "|household|family|animal|mouse|speaker|driver|player|donor|specimen|case|session|recording|device|machine|mrn"
)
_WHO_NAME = re.compile(rf"({_WHO})s?[\W_]*(id|no|nr|nbr|num|number|code|key|name|ref)?\W*|[ps]id")
_CAMEL_ID = re.compile(r"[a-z](ID|Id)$")
_TIME_NAME = re.compile(r"(^|[\W_])(timestamp|datetime|date|datum|epoch)($|[\W_])|^(time|ts|day|week|year)$")
_FRACTION = re.compile(r"(^| )-?\d*[.,]\d*[1-9]\d*($| )")
_FEWEST_GROUPS = 10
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
    """`keys` name the split, group and time columns. With `detect`, a None is sought among `names`."""
    split, group, time = (k and k.lower() != "none" and table.tables[0].require(k) for k in keys)
    names = [name for name in names if detect and name not in (split, group, time)]
    split = _find_splits(table, names) if split is None else split
    groups = _read_groups(table, group) if group else _find_groups(table, names) if group is None else None
    times = _read_times(table, time) if time else _find_times(table, names) if time is None else None
    used = {name for name in (split, groups and groups.name, times and times.name) if name}
    return Structure(_read_splits(table, split, labelled) if split else None, groups, times, used)


def _find_splits(table: WholeTable, names: Sequence[str]) -> str | None:
    """A column that holds only words such as train and test."""
    for name in names:
        if key(_first_cell(table, name)) in SPLIT_NAMES:
            parts = {SPLIT_NAMES.get(key(cell)) for cell in table.text(name).values if cell.strip()}
            if None not in parts and TRAIN in parts and len(parts) > 1:
                return name
    return None


def _read_splits(table: WholeTable, name: str, labelled: np.ndarray) -> np.ndarray:
    cells, which = table.text(name)
    parts = np.array([SPLIT_NAMES.get(key(cell), -1) for cell in cells])[which]
    if (unknown := (parts < 0) & labelled).any():
        advice = f"names no split: write one of {some(list(SPLIT_NAMES), 9)}, or set data.split=none."
        raise table.fault(int(unknown.argmax()), name, advice)
    return parts


def _find_groups(table: WholeTable, names: Sequence[str]) -> Column | None:
    """An identifier that repeats. Of several: a person's, and then that with the fewest groups."""
    found = []
    for name in names:
        who = _WHO_NAME.fullmatch(key(name))
        if not (who or ID_NAME.search(key(name)) or _CAMEL_ID.search(name)) or table.never_repeats(name):
            continue
        first = " ".join(table.text(name, _FIRST_ROWS).values)
        if _FRACTION.search(first):
            continue
        groups = _read_groups(table, name)
        sizes = np.bincount(groups.values[groups.values >= 0])
        # A column "subject" may hold a few school subjects, and "region id" a few regions.
        coded = who and (who[2] or any(map(str.isdigit, first)))
        if len(sizes) >= _FEWEST_GROUPS * (1 if coded else 2) and 1 < sizes.max() <= len(table) / 4:
            found.append((not who, len(sizes), groups))
    return min(found, key=lambda candidate: candidate[:2])[2] if found else None


def _read_groups(table: WholeTable, name: str) -> Column:
    cells, which = table.text(name)
    codes = dict.fromkeys(EMPTY, -1)
    return Column(
        name, np.array([codes.setdefault(key(cell), len(codes) - len(EMPTY)) for cell in cells])[which]
    )


def _find_times(table: WholeTable, names: Sequence[str]) -> Column | None:
    """The first column of dates in whose order the rows stand."""
    for name in names:
        first = key(_first_cell(table, name))
        if DATE.fullmatch(first) or MONTH.fullmatch(first) or _TIME_NAME.search(key(name)):
            start = readings(table.text(name, _FIRST_ROWS))
            if start and not all(0 < in_order(times) < 0.8 for times in start):
                times = max(readings(table.text(name)), key=in_order, default=None)
                if times is not None and in_order(times) >= _ORDERED_STEPS:
                    return Column(name, times)
    return None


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
    cells = table.parts(name)[0][:10].to_pylist()
    return next((cell for cell in cells if isinstance(cell, str) and key(cell) not in EMPTY), "")
