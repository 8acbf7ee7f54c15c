"""Changed samples in the form of the user's own data, which `hkr certify` reads again."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hkr.data.labels import key
from hkr.data.preprocessing import Preprocessing
from hkr.data.reading import Counterexamples
from hkr.data.samples import Samples
from hkr.data.tables.preprocessing import TablePreprocessing
from hkr.tolerances.region import Region

Written = dict[str, list[Any]] | np.ndarray
"""A table's columns, with None for an empty cell. Or an array (N, ...) of signals, vectors or pixels."""

UNKNOWN = "(unknown)"
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def written(values: np.ndarray, region: Region, samples: Samples, classes: Sequence[str]) -> Written:
    """The `samples` with these values. A table has `id` and the input's own columns."""
    preprocessing: Preprocessing = region.axes.preprocessing
    if not isinstance(preprocessing, TablePreprocessing):
        array = values.reshape(len(values), *preprocessing.shape)
        return np.moveaxis(array, 1, -1) if preprocessing.channels_last else array
    cells, is_changed = samples.cells, region.changed(values)
    own: dict[str, list[Any]] = cells.text() if cells else {}
    features: dict[str, list[Any]] = {}
    for feature, column in zip(preprocessing.numeric, values.T, strict=False):
        features[feature.name] = [_number(value) for value in column.tolist()]
    for category, part in zip(preprocessing.categorical, preprocessing.category_slices(), strict=True):
        spelling = cells.spellings(category) if cells else {}
        names = np.array([*(spelling.get(name, name) for name in category.categories), UNKNOWN], object)
        chosen = names[np.where(values[:, part].any(1), values[:, part].argmax(1), -1)]
        if cells:
            chosen = np.where(is_changed[:, part].any(1), chosen, cells.categories(category.name))
        features[category.name] = [name or None for name in chosen.tolist()]
    if cells:
        features = {cells.headings[name]: column for name, column in features.items()}
    else:
        own = {name: features[name] for name in preprocessing.columns if name in features}
        if preprocessing.label and classes and samples.labels is not None:
            own[preprocessing.label] = [classes[label] if label >= 0 else None for label in samples.labels]
    ids = {} if "id" in map(key, features) else {"id": list(samples.ids)}
    return Counterexamples(ids | own | features | ids)


def joined(parts: Sequence[Written]) -> Written:
    if isinstance(first := parts[0], np.ndarray):
        return np.concatenate(parts)  # type: ignore[arg-type]
    return Counterexamples({name: [cell for part in parts for cell in part[name]] for name in first})


def csv_cells(table: dict[str, list[Any]]) -> Iterator[Iterable[Any]]:
    """The rows, for `hkr.files.csv_rows`. 1.234 becomes 1.2340, which no decimal comma can make 1234."""
    for row in zip(*table.values(), strict=True):
        yield [f"{c}0" if isinstance(c, float) and _LIKE_THOUSANDS.fullmatch(str(c)) else c for c in row]


def _number(value: float) -> float | int | None:
    if np.isnan(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
