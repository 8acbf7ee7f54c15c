"""From cells to typed columns: what kind of thing each holds, and its numbers or categories."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hkr.data import cache
from hkr.data.labels import key
from hkr.data.tables.chunk import Text
from hkr.data.tables.dates import DATE
from hkr.data.tables.numbers import EMPTY, NO_NUMBER, Numbers
from hkr.data.tables.whole import KEPT_BYTES, WholeTable

Kind = Literal["numeric", "categorical", "identifiers", "dates", "free text", "constant", "empty"]

# A column with more numbers than this share is numeric, and any text in it is a mistake.
NUMERIC_SHARE = 0.8
# Text that is mostly different in this many rows is not gathered from the rest.
_TEXT_ROWS = 200_000

ID_NAME = re.compile(r"(^|[\W_])(id|uuid|guid)$|^id[\W_]")
_SERIAL_NAME = re.compile(r"(id|number|key|(^|[\W_])(no|nr)\.?)$|^(index|unnamed|__index)")
_WITH_UNIT = re.compile(r"\s*[-+]?\d[\d.,]*\s*((?:[^\W\d]|°)[^\s\d]{0,9}[23]?)\s*")


@dataclass
class Columns:
    """For each name one value a row: a number, NaN for a gap, or a position in its `categories`."""

    rows: int
    values: dict[str, np.ndarray] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict)
    # The rest is known only of training tables.
    subject: str = ""
    forced: Mapping[str, Kind] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    id_column: str | None = None

    def matrix(self, names: Sequence[str], rows: slice) -> np.ndarray:
        """(names, rows)."""
        return np.array([self.values[name][rows] for name in names]).reshape(
            len(names), len(range(self.rows)[rows])
        )


def typed_columns(
    table: WholeTable, names: Sequence[str], forced: Mapping[str, Kind] | None = None
) -> Columns:
    """The columns that can be features. `forced` overrules what their cells suggest.

    >>> columns = typed_columns(WholeTable([Cells(frame, (), TableOptions())]), ["age", "town"])
    """
    columns = Columns(len(table), subject=table.tables[0].subject, forced=forced or {})
    # An even sample shows the columns that are plainly text, which saves parsing them.
    samples = {name: _sample(table, name) for name in names if columns.forced.get(name) != "categorical"}
    for name in samples:
        if columns.forced.get(name) and (unit := _unit(samples[name], 1)):
            columns.units[name] = unit
    parsed = [n for n, cells in samples.items() if columns.forced.get(n) or not _plainly_text(cells, table)]
    table.expect_numbers(parsed, columns.units)
    kept: list[str] = []

    def arrays(may_be_numbers: set[str]) -> Iterator[np.ndarray]:
        for name in names:
            numbers = table.numbers(name) if name in may_be_numbers else None
            if (values := _typed(table, name, numbers, samples.get(name, []), columns)) is not None:
                kept.append(name)
                yield values[None]

    stream = arrays(set(parsed))
    large = 8 * len(table) * len(names) > KEPT_BYTES
    rows = np.asarray(cache.spool(stream)) if large else [values[0] for values in stream]
    columns.values = dict(zip(kept, rows, strict=True))
    return columns


def _typed(
    table: WholeTable, name: str, numbers: Numbers | None, sample: list[str], columns: Columns
) -> np.ndarray | None:
    """The column's values, or None once it is entered among those left out."""
    kind, text = columns.forced.get(name), None
    found = numbers.values[~np.isnan(numbers.values)] if numbers else np.empty(0)
    texts = len(table) if numbers is None else 0 if numbers.text is None else int(numbers.text.sum())
    if kind is None:
        whole = all((part == np.rint(part)).all() for part in (found[:99], found))
        if not len(found) and not texts:
            kind = "empty"
        elif ID_NAME.search(key(name)) and (whole or texts):
            kind = "identifiers"
        elif len(found) > NUMERIC_SHARE * (len(found) + texts):
            kind = "identifiers" if whole and _is_serial(name, found, len(table)) else "numeric"
        else:
            text = table.text(name, _TEXT_ROWS)
            kind = _kind_of_text(text, sample)
            if kind != "dates" and not table.options.first_rules:
                _refuse_hidden_numbers(table, name, numbers, text, sample)
    if kind == "numeric" and numbers:
        if numbers.text is not None:
            raise table.fault(int(numbers.text.argmax()), name, _advice(table))
        if np.isinf(found).any():
            raise table.fault(int(np.isinf(numbers.values).argmax()), name, "is not a finite number.")
        return numbers.values
    if kind == "categorical":
        columns.categories[name], which = text if text and len(table) <= _TEXT_ROWS else table.text(name)
        return which.astype(np.float64)
    columns.left_out.setdefault(kind, []).append(name)
    if kind == "identifiers" and not columns.id_column:
        values, which = text or table.text(name, _TEXT_ROWS)
        columns.id_column = name if len(values) == len(which) else None
    return None


def _sample(table: WholeTable, name: str) -> list[str]:
    """Up to a few hundred filled cells, or none of a column that is not text."""
    step = max(1, len(table) // 200)
    cells = (
        cell for part in table.parts(name) for cell in part.take(np.arange(0, len(part), step)).to_pylist()
    )
    return [cell for cell in cells if isinstance(cell, str)]


def _plainly_text(sample: list[str], table: WholeTable) -> bool:
    words = sum(cell[:1].isalpha() and len(cell) > 1 and cell.lower() not in NO_NUMBER for cell in sample)
    dates = bool(sample) and all(DATE.fullmatch(cell.lower()) for cell in sample[::10])
    return not table.options.missing and len(sample) >= 100 and (words == len(sample) or dates)


def _is_serial(name: str, numbers: np.ndarray, rows: int) -> bool:
    counts_rows = np.ptp(numbers) + 1 == rows >= 20
    return (
        bool(counts_rows or _SERIAL_NAME.search(key(name)))
        and len(np.unique(numbers)) + (len(numbers) < rows) == rows
    )


def _kind_of_text(text: Text, sample: list[str]) -> Kind:
    words = [word for cell in sample[:: 1 + len(sample) // 30] if (word := key(cell)) not in EMPTY]
    words = words or [word for cell in text.values[:30] if (word := key(cell)) not in EMPTY]
    if sum(bool(DATE.fullmatch(word)) for word in words) > 0.8 * len(words):
        return "dates"
    if len(text.values) == len(text.which):
        return "identifiers"
    return "free text" if len(text.values) > _TEXT_ROWS / 2 else "categorical"


def _unit(sample: list[str], most: int) -> str:
    """The commonest unit, if most cells are a number and one of at most `most` units."""
    units = Counter(match[1] for match in map(_WITH_UNIT.fullmatch, sample) if match)
    return units.most_common(1)[0][0] if units.total() > len(sample) / 2 and len(units) <= most else ""


def _refuse_hidden_numbers(
    table: WholeTable, name: str, numbers: Numbers | None, text: Text, sample: list[str]
) -> None:
    """A measurement that reads as text would be lost, or taken as a heap of categories."""
    if numbers is None or numbers.text is None or len(text.values) <= 20:
        return
    row, prefix = int(numbers.text.argmax()), table.options.prefix
    if unit := _unit(sample, 3):
        way_on = f"list the column in {prefix}numeric if '{unit}' is its only unit, or in {prefix}ignore"
        raise table.fault(row, name, f"has a unit: {way_on if prefix else 'remove the units'}.")
    marks = len(np.unique(text.which[numbers.text[: len(text.which)]]))
    if marks <= 5 and len(text.values) > 30 and np.isfinite(numbers.values).sum() > numbers.text.sum() / 4:
        raise table.fault(row, name, _advice(table))


def _advice(table: WholeTable) -> str:
    prefix = table.options.prefix
    kinds = f", or list the column in {prefix}categorical" * bool(prefix)
    return f"is not a number: correct it, or add it to the marks of a gap in {prefix}missing{kinds}."
