"""The smallest change found that flips a table row's prediction, as cells that a user could type."""

import math

import numpy as np
import torch
from torch import Tensor

from hkr.attacks.nearest import nearest_flip
from hkr.attacks.scores import Classifier, as_logits, margins
from hkr.attacks.target import Target, prepare, untouched
from hkr.attacks.verdict import fooling_distance, l2
from hkr.data.tables.preprocessing import FeatureChange, TablePreprocessing

# New cells are rounded to the coarsest of these steps, in standard deviations, that keeps the flip.
_STEPS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-7)
_ROUNDING_ALLOWANCE = 1.005  # how much longer rounding may make the change
_OPTIONS_AT_ONCE = 256


def flip_rows(
    model: Classifier, x: Tensor, labels: Tensor, table: TablePreprocessing
) -> tuple[Tensor, list[list[FeatureChange]]]:
    """The changed network inputs, and each row's changed cells in the user's units, largest first.

    Observed numbers move freely, an empty number stays empty, and a category changes whole or not at all.
    The inputs are encoded from the very cells that are reported, and the flip is verified on them. A row for
    which nothing was found comes back unchanged, with no cells.
    """
    model, x, _ = prepare(model, x)
    nearest = _search(model, x, labels, table)
    longest = _ROUNDING_ALLOWANCE * l2(x, nearest)
    count = len(table.numeric)
    mean, scale = (np.array([getattr(f, key) for f in table.numeric]) for key in ("mean", "scale"))
    old, new = (points[:, :count].double().numpy() for points in (x, nearest))
    changed, cells = x.clone(), np.zeros_like(old)
    pending = torch.ones(len(x), dtype=torch.bool)
    for step in _STEPS:
        typed = _rounded(mean + scale * new, step * scale)
        trial = nearest.clone()
        moved = np.abs(new - old) > step / 2
        trial[:, :count] = torch.from_numpy(np.where(moved, (typed - mean) / scale, old))
        accepted = pending & (fooling_distance(model, x, labels, trial) <= longest)
        changed[accepted], cells[accepted.numpy()] = trial[accepted], typed[accepted.numpy()]
        pending &= ~accepted
        if not pending.any():
            break
    # float32 has blurred the last digits of the cells that were read.
    before = _rounded(mean + scale * old, 2.0**-19 * scale * np.maximum(np.abs(old), 1e-6))
    rows = zip(x, changed, before.tolist(), cells.tolist(), strict=True)
    return changed, [_changed_cells(table, *row) for row in rows]


def _changed_cells(
    table: TablePreprocessing, x: Tensor, changed: Tensor, before: list[float], after: list[float]
) -> list[FeatureChange]:
    features = table.changes(x.numpy(), changed.numpy())
    for i in range(len(table.numeric)):
        features[i] = features[i]._replace(before=before[i], after=after[i])
    return sorted((feature for feature in features if feature.size), key=lambda feature: -feature.size)


def _rounded(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Round each value to the power of ten at or below its step."""
    decimals = np.broadcast_to(-np.floor(np.log10(steps)).astype(int), values.shape)
    # Python's round gives the float that the short decimal stands for; NumPy's may be one bit off.
    rounded = map(round, values.ravel().tolist(), decimals.ravel().tolist())
    return np.fromiter(rounded, np.float64).reshape(values.shape) + 0.0


def _search(model: Target, x: Tensor, labels: Tensor, table: TablePreprocessing) -> Tensor:
    """Move the numbers alone; then change one category after another, for as long as that can be shorter."""
    free = torch.zeros_like(x, dtype=torch.bool)
    free[:, : len(table.numeric)] = torch.from_numpy(table.observed(x.numpy()))
    best, shortest = x.clone(), torch.full((len(x),), math.inf, dtype=torch.float64)
    start, rows = x.clone(), torch.arange(len(x))
    for remaining in range(len(table.categorical), -1, -1):
        reached = start[rows]
        standing = fooling_distance(model, x[rows], labels[rows], reached).isnan()
        if standing.any() and free.any():
            todo = rows[standing]
            reached[standing] = nearest_flip(model, start[todo], labels[todo], free[todo])
        distance = fooling_distance(model, x[rows], labels[rows], reached)
        shorter = distance < shortest[rows]
        best[rows[shorter]], shortest[rows[shorter]] = reached[shorter], distance[shorter]
        # Any further category adds at least 1 to the squared length.
        rows = rows[standing & (l2(x[rows], start[rows]).square() + 1 < shortest[rows].square())]
        if not remaining or not len(rows):
            break
        for row in rows.tolist():
            start[row] = _best_category_change(model, x[row], start[row], labels[row], table)
    return best


def _best_category_change(
    model: Classifier, original: Tensor, row: Tensor, label: Tensor, table: TablePreprocessing
) -> Tensor:
    """`row` with the one new category, in a column not yet changed, that lowers its margin most."""
    options = [
        (part, position)
        for part in table.category_slices()
        if torch.equal(row[part], original[part])
        for position in range(part.start, part.stop)
        if not row[position]
    ]
    best, lowest = row, math.inf
    for first in range(0, len(options), _OPTIONS_AT_ONCE):
        chunk = options[first : first + _OPTIONS_AT_ONCE]
        trials = row.repeat(len(chunk), 1)
        for trial, (part, position) in zip(trials.numpy(), chunk, strict=True):
            trial[part] = 0
            trial[position] = 1
        with untouched(model):
            margin, index = margins(as_logits(model(trials)), label.expand(len(trials))).min(dim=0)
        if margin < lowest:
            best, lowest = trials[index], float(margin)
    return best
