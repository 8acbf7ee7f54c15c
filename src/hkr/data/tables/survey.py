"""A first pass over a table: what kind of thing each column holds."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hkr.data.labels import key
from hkr.data.tables.cells import Chunk
from hkr.data.tables.numbers import Numbers
from hkr.errors import InputError

Kind = Literal["numeric", "categorical", "dates", "identifiers", "empty"]

# A column with more numbers than this share is numeric, and any text in it is a mistake.
NUMERIC_SHARE = 0.8

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_DATE = re.compile(
    rf"([a-z]+,? )?(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}"
    rf"|{_DAY}[ -]{_MONTH},?[ -]\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})"
    r"(,?[ t]\d.*)?|\d{1,2}:\d\d(:[\d.]+)?( ?[ap]m)?"
)
_ID_NAME = re.compile(r"(^|[\W_])(id|uuid|guid)$|^id[\W_]")
_SERIAL_NAME = re.compile(r"(id|number|key|(^|[\W_])(no|nr)\.?)$|^(index|unnamed|__index)")


@dataclass
class ColumnSurvey:
    name: str
    rows: int = 0
    numbers: int = 0
    texts: int = 0
    whole: bool = True
    low: float = np.inf
    high: float = -np.inf
    dates: bool = False
    unique: bool | None = None  # in the first chunk that holds anything
    first_text: InputError | None = None

    def add(self, chunk: Chunk, column: str, cells: Numbers, advice: str) -> None:
        """`column` is the chunk's spelling of the name, and `advice` ends the message for stray text."""
        values = cells.values[~np.isnan(cells.values)]
        self.rows += len(chunk)
        self.numbers += len(values)
        self.texts += int(cells.text.sum())
        if len(values):
            self.whole = self.whole and bool((values == np.rint(values)).all())
            self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        if cells.text.any() and self.first_text is None:
            self.first_text = chunk.fault(int(cells.text.argmax()), column, f"is not a number: {advice}")
            texts = [chunk.columns[column][row].as_py() for row in np.flatnonzero(cells.text)[:200]]
            self.dates = sum(bool(_DATE.fullmatch(key(text))) for text in texts) > 0.8 * len(texts)
        if self.unique is None and (len(values) or cells.text.any()):
            self.unique = (self.whole or self.texts > 0) and len(chunk.columns[column].unique()) == len(chunk)

    @property
    def kind(self) -> Kind:
        name = key(self.name)
        if not self.numbers and not self.texts:
            return "empty"
        if _ID_NAME.search(name) and (self.whole or self.texts):
            return "identifiers"
        if self.numbers <= NUMERIC_SHARE * (self.numbers + self.texts):
            return "dates" if self.dates else "identifiers" if self.unique else "categorical"
        counts_rows = self.high - self.low + 1 == self.rows >= 20
        serial = self.unique and self.whole and (counts_rows or _SERIAL_NAME.search(name))
        return "identifiers" if serial else "numeric"
