"""Two inputs in one space, for comparing them without a trained model."""

import logging
from typing import Any

import numpy as np

from hkr.data import cache
from hkr.data.arrays.files import Array, Part
from hkr.data.arrays.fit import fit_arrays
from hkr.data.images import survey
from hkr.data.inputs import Pictures, Tabular, identify
from hkr.data.labels import some
from hkr.data.options import ReadOptions
from hkr.data.preprocessing import ArrayPreprocessing, ImagePreprocessing, Preprocessing
from hkr.data.reading import read_identified
from hkr.data.samples import Samples
from hkr.data.tables.preprocessing import TablePreprocessing
from hkr.errors import InputError


def read_pair(
    a: Any, b: Any, label: str | None = None, *, standardise: bool = True, options: ReadOptions | None = None
) -> tuple[Samples, Samples, Preprocessing]:
    """Read two inputs through one preprocessing, fitted on both. The `label` column is left out."""
    options = options or ReadOptions()
    label = label or options.label
    sides = [identify(raw, None) for raw in (a, b)]
    pictures = [source for side in sides if isinstance(side, Pictures) for source in side.sources]
    arrays = [side.x for side in sides if isinstance(side, Part)]
    tables = [side.raw for side in sides if isinstance(side, Tabular)]
    preprocessing: Preprocessing
    if tables and pictures:
        raise InputError("A table cannot be compared with images.")
    if tables:
        preprocessing = _fit_tables(sides, label, options)
    elif len(arrays) == 2 and options.pixel_range is None and not _bytes_beside_floats(arrays):
        preprocessing, pixel_range = fit_arrays(arrays)
        options = options.model_copy(update={"pixel_range": pixel_range})
    elif arrays:
        preprocessing = fit_arrays(arrays[:1], "image")[0]
        if not isinstance(preprocessing, ImagePreprocessing):
            preprocessing = ImagePreprocessing.model_validate({"shape": preprocessing.shape})
    else:
        preprocessing = survey.fit(pictures, None, None)
    if not standardise:
        preprocessing = _in_own_units(preprocessing)
    return _inputs(sides[0], preprocessing, options), _inputs(sides[1], preprocessing, options), preprocessing


def _bytes_beside_floats(arrays: list[Array]) -> bool:
    """Images that each side stores in its own way, so that no one pixel range fits both."""
    return len(arrays[0].shape) > 2 and {array.dtype == np.uint8 for array in arrays} == {True, False}


def _inputs(side: Pictures | Tabular | Part, preprocessing: Preprocessing, options: ReadOptions) -> Samples:
    options = options.model_copy(update={"label": None})
    if isinstance(side, Part):
        side = Part(side.x)
        if side.x.dtype == np.uint8:  # pixel_range is meant for the other side
            options = options.model_copy(update={"pixel_range": None})
    chunks = read_identified(side, preprocessing, (), options)
    return Samples(cache.spool(chunk.inputs().numpy()[~chunk.unreadable] for chunk in chunks))


def _fit_tables(sides: list[Any], label: str | None, options: ReadOptions) -> TablePreprocessing:
    from hkr.data.tables.cells import Cells
    from hkr.data.tables.columns import typed_columns
    from hkr.data.tables.fit import fit_features
    from hkr.data.tables.reading import as_columns
    from hkr.data.tables.whole import WholeTable

    def opened(raw: Any) -> Cells:
        return Cells(raw, [label] if label else [], options)

    tables = [opened(side.raw) for side in sides if isinstance(side, Tabular)]
    if label and not any(table.find(label) for table in tables):
        tables[0].require(label)
    own = [[name for name in table.names if not label or name != table.find(label)] for table in tables]
    columns = tuple(own[0])
    tables += [opened(as_columns(side, columns, None)) for side in sides if isinstance(side, Part)]
    shared = [name for name in columns if all(table.find(name) for table in tables)]
    if not shared:
        raise InputError(f"{tables[0].subject} and {tables[1].subject} have no column name in common.")
    whole = WholeTable(tables)
    # Nothing is stored, so the rarest category counts too.
    preprocessing, notes = fit_features(typed_columns(whole, shared), fewest_rows=1)
    if apart := [name for names in own for name in names if not all(table.find(name) for table in tables)]:
        notes.append(f"Columns left out as only one table has them: {some(apart)}.")
    read = (
        f"Read {size:,} rows from {table.origin}." for table, size in zip(tables, whole.sizes, strict=True)
    )
    for note in [*read, *notes]:  # The remarks on odd lines follow when the rows are encoded.
        logging.getLogger("hkr").warning("%s", note)
    return preprocessing.model_copy(update={"columns": columns, "dialect": whole.dialect()})


def _in_own_units(preprocessing: Preprocessing) -> Preprocessing:
    if isinstance(preprocessing, ArrayPreprocessing):
        return preprocessing.model_copy(update={"mean": (), "scale": ()})
    if isinstance(preprocessing, TablePreprocessing):
        if any(feature.gaps for feature in preprocessing.numeric):
            raise InputError(
                "Tables with empty cells can only be compared when standardised: add standardise=true."
            )
        numeric = tuple(
            feature.model_copy(update={"mean": 0.0, "scale": 1.0}) for feature in preprocessing.numeric
        )
        return preprocessing.model_copy(update={"numeric": numeric})
    return preprocessing
