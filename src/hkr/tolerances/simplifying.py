"""Making a counterexample easy to read, while it stays one."""

from collections.abc import Callable

import numpy as np

from hkr.tolerances.region import Region

Flips = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes some rows and values (rows, inputs) for them, and says which get another class."""

_MOST_TRIES = 64
_DIGITS = 2, 3, 4, 5, 7  # from the easiest to read to all that float32 holds


def simplified(values: np.ndarray, region: Region, flips: Flips) -> np.ndarray:
    """Undo the changes that are not needed, name a category in place of an unknown one, and drop digits."""
    values, table = values.copy(), region.axes.table
    if table is None:
        return values

    def adopt(rows: np.ndarray, part: slice, new: np.ndarray) -> np.ndarray:
        """Change this part of the rows in which that still flips, and give the others."""
        trial = values[rows]
        trial[:, part] = new
        works = flips(rows, trial) if len(rows) else np.zeros(0, bool)
        values[rows[works]] = trial[works]
        return rows[~works]

    is_changed = region.changed(values)
    parts = [part for part in region.axes.columns.values() if is_changed[:, part].any()]
    for part in parts[:_MOST_TRIES]:
        rows = np.flatnonzero(is_changed[:, part].any(1))
        rows = adopt(rows, part, region.own[rows, part])
        if part.start >= len(table.numeric):
            rows, width = rows[~values[rows, part].any(1)], part.stop - part.start
            for category in np.eye(min(width, _MOST_TRIES), width):
                rows = adopt(rows, part, category)
    rows = np.arange(len(values))
    for digits in _DIGITS:
        rows = adopt(rows, slice(None), region[rows].rounded(values[rows], digits))
    return values
