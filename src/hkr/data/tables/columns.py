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
from hkr.data.tables.grid import NUMBER
from hkr.data.tables.numbers import EMPTY, NO_NUMBER, Numbers
from hkr.data.tables.whole import KEPT_BYTES, WholeTable

Kind = Literal["numeric", "categorical", "identifiers", "dates", "free text", "constant", "empty"]

# A column with more numbers than this share is numeric, and any text in it is a mistake.
NUMERIC_SHARE = 0.8
# Text that is mostly different in this many rows is not gathered from the rest.
_TEXT_ROWS = 200_000

ID_NAME = re.compile(r"(^|[\W_])(id|uuid|guid)$|^id[\W_]")
_SERIAL_NAME = re.compile(r"(id|number|key|(^|[\W_])(no|nr)\.?)$|^(index|unnamed|__index)")
_PERSONAL_NAME = re.compile(r"phone|mobile|contact|(first|last|sur|family).?name|^(tel|ssn|iban)")
_PERSONAL = re.compile(r"\S\s+\S|@|^\(?\d{3}\)?[-./](\d{2,3}[-./])?\d{4}$")
_WORDY = re.compile(r"[^\W\deE]|\d:\d|\d[-/.]\d+[-/]\d")  # what no number holds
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
    in_percent: set[str] = field(default_factory=set)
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
    for name in names:
        if columns.forced.get(name) == "numeric" and (unit := _unit(_sample(table, name), 1)):
            columns.units[name] = unit
    parsed = [name for name in names if columns.forced.get(name, _at_a_glance(table, name)) == "numeric"]
    table.expect_numbers(parsed, columns.units)
    kept: list[str] = []

    def arrays(may_be_numbers: set[str]) -> Iterator[np.ndarray]:
        for name in names:
            numbers = table.numbers(name) if name in may_be_numbers else None
            kind = columns.forced.get(name) or _kind(table, name, numbers)
            if kind == "numeric" and numbers:
                values = _finite(table, name, numbers)
                if table.is_in_percent(name):
                    columns.in_percent.add(name)
            elif kind == "categorical":
                columns.categories[name], values = table.text(name)
            else:
                columns.left_out.setdefault(kind, []).append(name)
                continue
            kept.append(name)
            yield values.astype(np.float64, copy=False)[None]

    stream = arrays(set(parsed))
    large = 8 * len(table) * len(names) > KEPT_BYTES
    rows = np.asarray(cache.spool(stream)) if large else [values[0] for values in stream]
    columns.values = dict(zip(kept, rows, strict=True))
    unique = filter(table.never_repeats, columns.left_out.get("identifiers", ()))
    columns.id_column = next((name for name in unique if _may_name_samples(table, name)), None)
    return columns


def _may_name_samples(table: WholeTable, name: str) -> bool:
    """A run stores its ids, so remarks, addresses and telephone numbers must not become them by accident."""
    meant = name == table.tables[0].names[0] or ID_NAME.search(key(name)) or table.options.first_rules
    personal = _PERSONAL_NAME.search(key(name)) or any(map(_PERSONAL.search, _sample(table, name)))
    return bool(meant) or not personal


def _at_a_glance(table: WholeTable, name: str) -> Kind:
    """Categorical if a sample shows words and no number, which saves parsing all the cells."""
    first = table.parts(name)[0][0].as_py()
    if not isinstance(first, str) or NUMBER.fullmatch(first) or len(table) < 1_000:
        return "numeric"
    gaps = {*NO_NUMBER, *map(str.lower, table.options.missing)}
    cells = [cell for cell in set(_sample(table, name)) if cell.strip().lower() not in gaps]
    return "categorical" if cells and all(map(_WORDY.search, cells)) and not _unit(cells, 3) else "numeric"


def _kind(table: WholeTable, name: str, numbers: Numbers | None) -> Kind:
    found = numbers.values if numbers else np.empty(0)
    found = found[~gaps] if (gaps := np.isnan(found)).any() else found
    texts = len(table) if numbers is None else 0 if numbers.text is None else int(numbers.text.sum())
    whole = all((part == np.rint(part)).all() for part in (found[:99], found))
    if not len(found) and not texts:
        return "empty"
    if ID_NAME.search(key(name)) and (whole or texts):
        return "identifiers"
    if len(found) > NUMERIC_SHARE * (len(found) + texts):
        serial = whole and (
            (len(table) >= 20 and np.ptp(found) + 1 in (len(table), max(table.sizes)))
            or _SERIAL_NAME.search(key(name))
            # A feature's extremes are stored, and would be two people's numbers.
            or (_PERSONAL_NAME.search(key(name)) and not table.options.first_rules)
        )
        return "identifiers" if serial and table.never_repeats(name) else "numeric"
    text = table.text(name, _TEXT_ROWS)
    words = [word for cell in text.values[:: 1 + len(text.values) // 30] if (word := key(cell)) not in EMPTY]
    if sum(bool(DATE.fullmatch(word)) for word in words) > 0.8 * len(words):
        return "dates"
    if numbers and not table.options.first_rules:
        _refuse_hidden_numbers(table, name, numbers, text)
    if len(text.values) == len(text.which):
        return "identifiers"
    return "free text" if len(text.values) > _TEXT_ROWS / 2 else "categorical"


def _finite(table: WholeTable, name: str, numbers: Numbers) -> np.ndarray:
    if numbers.text is not None:
        raise table.fault(int(numbers.text.argmax()), name, _advice(table))
    if (infinite := np.isinf(numbers.values)).any():
        raise table.fault(int(infinite.argmax()), name, "is not a finite number.")
    return numbers.values


def _sample(table: WholeTable, name: str) -> list[str]:
    """The text in about 200 evenly spread cells."""
    parts = (part.take(np.arange(0, len(part), 1 + len(table) // 200)) for part in table.parts(name))
    return [cell for part in parts for cell in part.to_pylist() if isinstance(cell, str)]


def _unit(sample: list[str], most: int) -> str:
    """The commonest unit, if most cells are a number and one of at most `most` units."""
    units = Counter(match[1] for match in map(_WITH_UNIT.fullmatch, sample) if match)
    return units.most_common(1)[0][0] if units.total() > len(sample) / 2 and len(units) <= most else ""


def _refuse_hidden_numbers(table: WholeTable, name: str, numbers: Numbers, text: Text) -> None:
    """A measurement that reads as text would be lost, or taken as a heap of categories."""
    if numbers.text is None or len(text.values) <= np.clip(len(table) / 5, 8, 20):
        return
    row, prefix = int(numbers.text.argmax()), table.options.prefix
    if unit := _unit(_sample(table, name), 3):
        way_on = f"list the column in {prefix}numeric if '{unit}' is its only unit, or in {prefix}ignore"
        raise table.fault(row, name, f"has a unit: {way_on if prefix else 'remove the units'}.")
    marks = len(np.unique(text.which[numbers.text[: len(text.which)]]))
    varied = len(text.values) > min(30, len(table) / 4)
    if marks <= 5 and varied and np.isfinite(numbers.values).sum() > numbers.text.sum() / 4:
        raise table.fault(row, name, _advice(table))


def _advice(table: WholeTable) -> str:
    prefix = table.options.prefix
    kinds = f", or list the column in {prefix}categorical" * bool(prefix)
    return f"is not a number: correct it, or add it to the marks of a gap in {prefix}missing{kinds}."
