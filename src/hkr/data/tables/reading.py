"""New rows for a trained model."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hkr.data.arrays.convert import as_batch
from hkr.data.arrays.files import Part
from hkr.data.labels import key, match, some
from hkr.data.options import ReadOptions
from hkr.data.preprocessing import ArrayPreprocessing
from hkr.data.tables.cells import UNRECORDED, Cells
from hkr.data.tables.chunk import Chunk, Text, as_text
from hkr.data.tables.columns import Columns
from hkr.data.tables.encode import Encoder
from hkr.data.tables.numbers import NumberReader
from hkr.data.tables.own_cells import OwnCells
from hkr.data.tables.preprocessing import TablePreprocessing
from hkr.errors import InputError

_DEFAULTS = ReadOptions()


class Rows(NamedTuple):
    """One chunk. `faults` names what was unreadable in each row, or is ""."""

    inputs: Iterator[np.ndarray]
    ids: np.ndarray
    labelled: tuple[np.ndarray, np.ndarray] | None
    faults: np.ndarray
    cells: OwnCells


def encode(raw: Any, encoder: Encoder) -> np.ndarray:
    """The network inputs (rows, width) of a data frame, a dict or a list of dicts.

    >>> encode({"age": 41, "town": "Oslo"}, Encoder(run.preprocessing))
    """
    table = NewTable(raw, encoder.preprocessing, _DEFAULTS, encoder)
    return np.concatenate([piece for rows in table.rows(None) for piece in rows.inputs])


class NewTable:
    """A table whose columns are matched to a model's features by name, or else by position."""

    def __init__(
        self,
        raw: Any,
        features: TablePreprocessing | ArrayPreprocessing,
        options: ReadOptions,
        encoder: Encoder | None = None,
    ) -> None:
        if isinstance(features, ArrayPreprocessing):
            table = Cells(raw, (), options)
            features = _by_position(table, features)
        else:
            if isinstance(raw, Part):
                raw = as_columns(raw, features.columns, features.label)
                options = options.model_copy(update={"label": None})
            table = Cells(raw, features.columns, options, features.dialect or UNRECORDED)
        self._spellings = _spellings(table, features)
        self._table, self._features, self._options, self.origin = table, features, options, table.origin
        self._encoder = encoder or Encoder(features)
        numeric = [self._spellings[name] for name in self._encoder.numeric]
        self._reader = NumberReader(
            table, numeric, {self._spellings[f.name]: f.unit for f in features.numeric}
        )

    def rows(self, classes: Sequence[str] | None) -> Iterator[Rows]:
        """Without `classes`, labels are not read."""
        table, features = self._table, self._features
        label = self._options.label or (features.label and table.find(features.label))
        label = table.require(label) if label and classes is not None else None
        id_column = features.id_column and table.find(features.id_column)
        missing = {*self._options.missing, *(features.dialect.missing if features.dialect else ())}
        for chunk in table.chunks():
            columns, faults = self._typed(chunk)
            ids = row_ids(chunk.columns[id_column]) if id_column else chunk.start + np.arange(len(chunk))
            labelled = match(*Text.of([chunk.columns[label]]), classes or ()) if label else None
            own = chunk.columns, columns, self._spellings, self._encoder.numeric, missing
            cells = OwnCells(*own, np.arange(len(chunk)))
            yield Rows(self._encoder.inputs(columns, missing), ids, labelled, faults, cells)
        for remark in table.remarks():
            logging.getLogger("hkr").info("%s", remark)

    def _typed(self, chunk: Chunk) -> tuple[Columns, np.ndarray]:
        columns, faults = Columns(len(chunk)), np.full(len(chunk), "", object)
        for feature in self._features.categorical:
            text = Text.of([chunk.columns[self._spellings[feature.name]]])
            columns.categories[feature.name], columns.values[feature.name] = text
        read = [self._reader.read(chunk, self._spellings[name]) for name in self._encoder.numeric]
        cells = np.array([numbers.values for numbers in read]).reshape(len(read), len(chunk))
        usable = np.isfinite(self._encoder.standardised(cells))
        for index in np.flatnonzero(~usable.all(1)).tolist():
            self._check(chunk, index, cells[index], read[index].text, usable[index], faults)
        if chunk.totals:
            far = self._features.ranges and self._features.ranges.far.outside(cells[:, -1:].T).any()
            faults[-1] = "" if far and not faults[-1] else "a row of totals"
        columns.values.update(zip(self._encoder.numeric, cells, strict=True))
        return columns, faults

    def _check(
        self,
        chunk: Chunk,
        index: int,
        cells: np.ndarray,
        text: np.ndarray | None,
        usable: np.ndarray,
        faults: np.ndarray,
    ) -> None:
        """Of a numeric column's cells without a usable number, mend True and False, and leave the gaps."""
        feature = self._features.numeric[index]
        name = self._spellings[feature.name]
        column, wrong = chunk.columns[name], ~usable & ~np.isnan(cells)
        if text is not None:
            words, which = Text.of([column])
            truth = np.array([{"true": 1, "false": 0}.get(key(word), np.nan) for word in words])[which]
            cells[text] = truth[text]
            wrong |= text & np.isnan(cells)
        if not feature.gaps:  # where training saw no gap, NaN is a failed computation
            wrong |= _holds_nan(column)
        sample_rows = wrong[: len(chunk) - chunk.totals]
        if sample_rows.any() and not self._options.skip_unreadable:
            raise chunk.fault(
                int(wrong.argmax()),
                name,
                "is not a finite number: correct it, or add it to the marks of a gap in missing. "
                "skip_unreadable=true flags its row and goes on.",
            )
        cells[wrong] = np.nan
        faults[wrong] += np.where(faults[wrong] == "", "", ", ").astype(object) + feature.name


def row_ids(column: pa.Array) -> np.ndarray:
    cells = pc.utf8_trim_whitespace(as_text(column).fill_null(""))
    return pc.utf8_slice_codeunits(cells, 0, 100).to_numpy(zero_copy_only=False)


def as_columns(given: Part, columns: Sequence[str], label: str | None) -> dict[str, Any]:
    """An array for a table model holds the training file's columns in their order, less the label."""
    part = Part(as_batch(given.x, (len(columns),)), given.y)
    if part.x.shape[1:] != (len(columns),):
        raise InputError(
            f"{part.x.name} has the shape {given.x.shape}: give a table, or an array with the "
            f"{len(columns)} columns of the training file ({some(columns)})."
        )
    # As Arrow arrays, in which NaN stays apart from an empty cell.
    cells = [pa.array(column) if column.dtype.kind == "f" else column for column in part.x.whole().T]
    labels = {} if part.y is None or label is None else {label: part.labels()}
    return dict(zip(columns, cells, strict=True)) | labels


def _holds_nan(column: pa.Array) -> np.ndarray:
    if column.type == pa.string():
        holds = pc.match_substring_regex(column, r"^\s*[-+]?nan\s*$", ignore_case=True)
    else:
        holds = pc.is_nan(column)
    return holds.fill_null(False).to_numpy(zero_copy_only=False)


def _spellings(table: Cells, features: TablePreprocessing) -> dict[str, str]:
    """The table's name for each feature."""
    names = [f.name for f in features.numeric] + [f.name for f in features.categorical]
    absent = [name for name in names if table.find(name) is None]
    spare = len(table.names) - len(features.columns)
    if table.grid.dialect.header is False and features.columns and (absent or spare not in (0, 1)):
        raise InputError(
            f"{table.subject} has no header and {len(table.names)} columns: give it a header, or exactly "
            f"the training file's {len(features.columns)} columns without the label."
        )
    if len(absent) > 1:
        raise InputError(f"{table.subject} lacks the columns {some(absent, 12)}.")
    spellings = {name: table.require(name) for name in names}
    if len(set(spellings.values())) < len(names):
        raise InputError(f"{table.subject} lacks a column whose name differs from another's only in case.")
    return spellings


def _by_position(table: Cells, vectors: ArrayPreprocessing) -> TablePreprocessing:
    """A model of plain vectors knows no column names, so it takes a table's columns in order."""
    label = table.require(table.options.label) if table.options.label else table.find("label")
    if len(names := [name for name in table.names if name != label]) != vectors.shape[0]:
        raise InputError(
            f"The model takes {vectors.shape[0]} numbers a sample, and the table has columns {some(names)}."
        )
    return vectors.as_table(names, label)
