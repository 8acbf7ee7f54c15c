"""What ordinary values look like: two fences around each measured quantity of the training samples."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pydantic

from hkr.schema import Record

# Codes for a gap, such as -99 and -999, are far out wherever training saw no negative value.
GAP_CODE = -99.0
# With fewer values than this off its median, a quantity shows too little of its spread.
FEW = 10
# How far the usual fence lies past the middle 98 % of the values, as a share of their width.
_MARGIN, _DRIFT_MARGIN = 0.2, 1.0
_UNBOUNDED = 1e300


class Fence(Record):
    """One number a quantity. Outside is below `low`, above `high`, or nearer to 0 than `smallest` but not 0.

    `smallest` finds values in too large a unit, which are squeezed near 0 and may lie between the ends.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    smallest: tuple[float, ...]

    @classmethod
    def of(cls, low: np.ndarray, high: np.ndarray, smallest: np.ndarray) -> Self:
        ends = np.clip([low, high, smallest], -_UNBOUNDED, _UNBOUNDED).tolist()
        return cls(low=ends[0], high=ends[1], smallest=ends[2])

    def outside(self, values: Any, array: Callable[[Any], Any] = np.array) -> Any:
        """A mask of `values` (N, quantities), which are of the kind that `array` makes. NaN is inside."""
        squeezed = (abs(values) < array(self.smallest)) & (values != 0)
        return (values < array(self.low)) | (values > array(self.high)) | squeezed

    def telling(self, values: np.ndarray) -> np.ndarray:
        """A mask of the values that can show a change of unit. An ordinary 0 is the same in every unit."""
        ordinary_zero = (values == 0) & (np.array(self.smallest) > 0) & ~self.outside(values)
        return ~np.isnan(values) & ~ordinary_zero


class Ranges(Record):
    """One sample past `far` is an outlier. An input that lies mostly past `usual` is out of range."""

    far: Fence
    usual: Fence
    # Columns in which many training rows held a category too rare to keep, so that new ones are no surprise.
    open_ended: tuple[str, ...] = ()

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if len({len(ends) for fence in (self.far, self.usual) for _, ends in fence}) > 1:
            raise ValueError("the fences must have one length.")
        return self


def fit_ranges(values: np.ndarray, slack: np.ndarray | float = 0.0) -> Ranges:
    """From training values (N, quantities) in order, NaN for a gap. `slack` moves each fence outwards."""
    values = np.asfortranarray(values)
    columns = [np.sort(column[~np.isnan(column)]) for column in values.T]
    margins = np.where(drifts := _drifts(values), _DRIFT_MARGIN, _MARGIN)
    fences = np.array([_fences(*each, len(columns)) for each in zip(columns, margins, strict=True)]).reshape(
        -1, 2, 3
    )
    # A pixel that is nearly always dark may take any value that the other pixels take.
    if not np.any(slack) and (sparse := np.array([_is_sparse(column) for column in columns], bool)).any():
        fences[sparse, 0, :2] += np.multiply([-1, 1], np.abs(np.nan_to_num(values)).max(initial=0))
    (far_low, far_high, far_smallest), (low, high, smallest) = fences.transpose(1, 2, 0)
    onward = np.where(drifts, (high - low) / 2, 0)
    far_low, far_high = np.minimum(far_low, low - onward) - slack, np.maximum(far_high, high + onward) + slack
    # The mean of a centred signal is near 0 in any unit.
    has_size = np.median(np.abs(np.nan_to_num(values)), axis=0) >= slack if np.any(slack) else True
    far_smallest, smallest = far_smallest * has_size, smallest * has_size
    never_negative = ~(values < 0).any(0)
    far_low = np.where(never_negative, np.maximum(far_low, np.nextafter(GAP_CODE, 0)), far_low)
    return Ranges(
        far=Fence.of(far_low, far_high, far_smallest),
        usual=Fence.of(np.maximum(low - slack, far_low), high + slack, np.maximum(smallest, far_smallest)),
    )


def ranges_from_moments(mean: np.ndarray, scale: np.ndarray) -> Ranges:
    """For a run that stored only means and standard deviations. Wide, since its tails are not known."""
    smallest = np.where(scale < 2 * np.abs(mean), np.abs(mean) / 50, 0)
    return Ranges(
        far=Fence.of(mean - 15 * scale, mean + 15 * scale, np.where(scale < np.abs(mean) / 3, smallest, 0)),
        usual=Fence.of(mean - 4 * scale, mean + 4 * scale, smallest),
    )


def _drifts(values: np.ndarray) -> np.ndarray:
    """Which quantities move in small steps from sample to sample. They may well wander on after training."""
    filled = (np.where(np.isnan(column), 0, column) for column in values.T)
    return np.array([np.abs(np.diff(c)).sum() < 0.2 * np.abs(c - c.mean()).sum() for c in filled], bool)


def _is_sparse(ordered: np.ndarray) -> bool:
    off_median = np.count_nonzero(ordered != ordered[len(ordered) // 2]) if len(ordered) else 0
    return bool(off_median < min(max(FEW, len(ordered) / 100), len(ordered) / 4))


def _fences(ordered: np.ndarray, margin: float, quantities: int) -> list[tuple[float, float, float]]:
    """Low, high and smallest of the far fence, then of the usual one."""
    if not len(ordered):
        return [(-np.inf, np.inf, 0)] * 2
    nonzero = ordered[ordered != 0]
    sizes = np.sort(np.abs(nonzero))
    (low, high), far_smallest, smallest = _usual_ends(ordered, margin), 0.0, 0.0
    if len(sizes) >= FEW:
        ends = low, high, *_usual_ends(nonzero, margin)  # among mostly zeros, the others set the scale
        low, high, middle = min(ends), max(ends), sizes[len(sizes) // 2]
        far_smallest = np.exp(-_far_end(-np.log(sizes[::-1]), quantities)) / 4
        smallest = np.clip(sizes[_trimmed(sizes)] / 2, middle / 100, middle / 8)
        smallest = min(smallest, sizes[len(sizes) // 10] / 2)
    return [
        (-_far_end(-ordered[::-1], quantities), _far_end(ordered, quantities), far_smallest),
        (low, high, smallest),
    ]


def _trimmed(ordered: np.ndarray) -> int:
    """How many values to pass over at each end, so that a few wrong cells do not blind the check."""
    return min(len(ordered) // 100, 5)


def _usual_ends(ordered: np.ndarray, margin: float) -> tuple[float, float]:
    """The middle 98 % with a margin, stretched towards the extremes, where a rare class may lie."""
    low, high = ordered[len(ordered) // 100], ordered[-1 - len(ordered) // 100]
    least, most = (high - low) * (margin + 2 * FEW / len(ordered)), 4 * (high - low)
    below, above = low - ordered[_trimmed(ordered)], ordered[-1 - _trimmed(ordered)] - high
    return low - max(least, min(below, most)), high + max(least, min(above, most))


def _far_end(ordered: np.ndarray, quantities: int) -> float:
    """Where the upper tail may reach: the faster it grew in training, the further it goes on."""
    middle = ordered[len(ordered) // 2]
    tail = ordered[ordered > middle] - middle
    if not len(tail):
        return float(middle)
    # A total or a code for a gap among the training values would otherwise set the end.
    rest = tail[tail < tail[-1]]
    if len(rest) >= max(3 * FEW, 0.9 * len(tail)) and tail[-1] > 8 * rest[-1]:
        tail = rest
    growth = np.clip(tail[-1] / tail[len(tail) * 4 // 5], 2, 10)
    # Few samples show little of a tail, and each further quantity is another chance of a false flag.
    return float(middle + tail[-1] * growth ** (1 + FEW / max(FEW, len(tail))) * (1 + quantities / len(tail)))
