"""The columns of a run's CSV files as arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from hkr.data.flags import FAR
from hkr.runs import Results

Columns = Mapping[str, Sequence[str]]


def table_of(results: Results, name: str) -> Columns:
    table = results.table(name)
    if table is None:
        raise FileNotFoundError(f"The run has no {name}.csv.")
    return table


def numbers(table: Columns, name: str) -> np.ndarray:
    """One column as floats. An empty cell is NaN, and so is every cell of an absent column."""
    if name not in table:
        return np.full(len(next(iter(table.values()))), np.nan)
    return np.array([float(cell) if cell else np.nan for cell in table[name]])


def is_right(predictions: Columns) -> np.ndarray:
    pairs = zip(predictions["label"], predictions["prediction"], strict=True)
    return np.array([label == prediction for label, prediction in pairs], dtype=bool)


def is_in_range(predictions: Columns) -> np.ndarray:
    """The rows that are not flagged as outliers, which would squash all others in a plot. Else all rows."""
    flags = predictions.get("flags") or [""] * len(predictions["id"])
    in_range = np.array([FAR not in flag for flag in flags], dtype=bool)
    return in_range if in_range.any() else ~in_range


def class_indices(labels: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    index = {name: position for position, name in enumerate(classes)}
    return np.array([index[name] for name in labels], dtype=int)
