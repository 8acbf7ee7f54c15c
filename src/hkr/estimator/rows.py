"""From what scikit-learn's users hand over to the tables that `hkr.data` reads."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from hkr.data import Samples, splits
from hkr.data.samples import with_ranges
from hkr.data.tables.cells import Cells
from hkr.data.tables.encode import Encoder
from hkr.data.tables.features import FeatureOptions
from hkr.data.tables.fit import fit_features
from hkr.data.tables.groups import find_copies
from hkr.data.tables.preprocessing import IMPUTED, TablePreprocessing
from hkr.data.tables.reading import encode
from hkr.data.tables.whole import WholeTable


class Learned(NamedTuple):
    """The encoded training rows, and sentences on how they were read."""

    samples: Samples
    preprocessing: TablePreprocessing
    notes: list[str]


def has_names(x: Any) -> bool:
    """Whether `x` is a data frame with text for column names, a dict or a list of dicts."""
    if hasattr(x, "columns"):
        return all(isinstance(name, str) for name in x.columns)
    return isinstance(x[0] if isinstance(x, list) and x else x, Mapping) and not sparse.issparse(x)


def as_table(x: Any) -> Any:
    """A data frame, or an array (N, D) in float64 if `x` is one of numbers and gaps alone."""
    if isinstance(x, pd.DataFrame):
        return x
    if has_names(x):
        return pd.DataFrame({name: x[name].to_numpy() for name in x.columns} if hasattr(x, "columns") else x)
    if isinstance(x, list | tuple):
        x = np.array(x, object)
    cells = check_array(x, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    cells = cells.toarray() if sparse.issparse(cells) else cells
    if cells.dtype.kind in "OSU":
        try:
            cells = np.where(pd.isna(cells), np.nan, cells.astype(object)).astype(np.float64)
        except ValueError:  # some of it is text
            return pd.DataFrame(cells).infer_objects()
    if np.isinf(cells := cells.astype(np.float64, copy=False)).any():
        raise ValueError("X holds an infinity. Write a gap as NaN.")
    return cells


def named(table: pd.DataFrame | np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(table).set_axis(list(names), axis=1)


def learn_features(
    frame: pd.DataFrame, options: FeatureOptions, labels: np.ndarray, groups: np.ndarray | None
) -> Learned:
    """Fit the features as `data=table` does. `groups` take the place of any that the columns show."""
    table = WholeTable([Cells(frame, (), options)])
    names = table.tables[0].names
    columns, found = options.columns(table, list(names), np.ones(len(frame), bool))
    features, notes = fit_features(columns, **options.feature_settings())
    for name in [each.name for each in features.numeric] + [each.name for each in features.categorical]:
        table.tables[0].require(name)  # refuses a name that two columns have
    features = features.model_copy(
        update={"label": options.label, "columns": tuple(names), "dialect": table.dialect()}
    )
    given = found.groups if groups is None else splits.Column("groups", pd.factorize(groups)[0])
    copies = find_copies(columns)
    ties = splits.known_ties(len(frame), given, found.times, copies.sets() if copies else None)
    samples = Samples(np.concatenate([*Encoder(features).inputs(columns)]), labels, ties=ties)
    fitted: Any = with_ranges(features, samples)
    return Learned(samples, fitted, notes)


def network_inputs(table: Any, encoder: Encoder) -> np.ndarray:
    """(N, width) in float32, from a table with names or an array of the training table's columns."""
    features = encoder.preprocessing
    if not isinstance(table, np.ndarray):
        return encode(table, encoder)
    if tuple(encoder.numeric) != features.columns:
        return encode(named(table, features.columns), encoder)
    inputs = encoder.standardised(table.T).T
    if np.isinf(inputs).any():
        raise ValueError("X holds a number that is too large for the model.")
    return np.where(np.isnan(inputs), np.float32(IMPUTED), inputs)
