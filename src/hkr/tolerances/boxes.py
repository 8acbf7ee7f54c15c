"""The box of network inputs that holds everything a tolerance allows."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hkr.data.samples import Samples
from hkr.tolerances.axes import EPSILON
from hkr.tolerances.tolerance import Tolerance, refuse_percentage


@dataclass(frozen=True)
class Box:
    """`lower`, `upper` (N, ...) and `groups` are as a `Verifier` takes them.

    `is_complete` (N,) is False for a sample that is unreadable, or empty in a cell that has a tolerance.
    Nothing says where such a cell lies, so it stays empty here, and a proof on its box is no proof.
    """

    lower: Tensor
    upper: Tensor
    groups: list[list[int]]
    is_complete: np.ndarray


def box_of(samples: Samples, tolerance: Tolerance, *, inverse: bool = False) -> Box:
    """For each sample, the inputs that the preprocessing can make of any values within the tolerance.

    With `inverse`, the values are those that have the sample within their own tolerance. That differs for
    a percentage: 110 is within 10 % of everything from 100 to 122.2.

    >>> box = box_of(samples, run.tolerance({"income": "5%"}))
    >>> low, high = Verifier(run.certifier).score_bounds(box.lower, box.upper, groups=box.groups)
    """
    axes, inputs = tolerance.axes, samples.inputs()
    _refuse_cells_in_percent(samples, tolerance)
    values, doubt = axes.values(samples)
    ends, own = [], inputs.flatten(1).numpy()
    is_fixed = np.isnan(values) | ~tolerance.moves
    for side in -1, 1:
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            end = _end(values + side * doubt, side, tolerance, inverse)
            end = side * np.maximum(side * end, side * _end(values - side * doubt, side, tolerance, inverse))
            # For reading decimals, and for the arithmetic here.
            end += side * 8 * EPSILON * (np.abs(values) + np.abs(end))
        # The preprocessing keeps the order of values, so the ends' inputs enclose those of all between.
        end = axes.inputs(end)
        if axes.table is None:  # This box is on the inputs, which are not rounded to the nearest.
            end = np.nextafter(end, side * np.finfo(np.float32).max).clip(axes.low, axes.high)
        ends.append(side * np.maximum(side * end, side * own))
    # A value that is the code of a gap is read as one, and gives the input 0.
    codes = (axes.inputs(np.full(len(axes.scale), code)) for code in _gap_codes(samples, tolerance))
    may_be_gap = np.any([(ends[0] <= code) & (code <= ends[1]) for code in codes], axis=0)
    for index, side in enumerate((-1, 1)):
        end = np.where(is_fixed, own, np.where(may_be_gap & (side * ends[index] < 0), 0, ends[index]))
        for group in tolerance.free:
            end[:, group] = side > 0
        ends[index] = end.astype(np.float32)
    lower, upper = (torch.from_numpy(end).view(inputs.shape) for end in ends)
    has_gap = (np.isnan(values) & tolerance.moves).any(1)
    return Box(lower, upper, tolerance.groups, ~has_gap & ~samples.unreadable)


def _end(values: np.ndarray, side: int, tolerance: Tolerance, inverse: bool) -> np.ndarray:
    if not inverse:
        return values + side * tolerance.reach(values)
    share = tolerance.percent / 100 * (1 + 4 * EPSILON)
    relative = side * np.maximum(side * values / (1 + share), side * values / (1 - share))
    # From 100 % on, any value is within the tolerance of a large enough one.
    return np.where(share < 1, relative, side * np.inf) + side * tolerance.amount


def _gap_codes(samples: Samples, tolerance: Tolerance) -> list[float]:
    table = tolerance.axes.table
    marks = (
        samples.cells.missing if samples.cells else table.dialect.missing if table and table.dialect else ()
    )
    if not marks:
        return []
    from hkr.data.tables.numbers import gap_codes  # it imports Arrow, which images have no use for

    return gap_codes(marks)


def _refuse_cells_in_percent(samples: Samples, tolerance: Tolerance) -> None:
    """The training file may have had plain fractions there, and a run of format 1 does not say."""
    if samples.cells is not None and tolerance.axes.table is not None:
        for index in np.flatnonzero(tolerance.percent).tolist():
            if samples.cells.is_in_percent(index):
                refuse_percentage(tolerance.axes.table.numeric[index].name)
