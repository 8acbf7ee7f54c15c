"""The features of a table model, and the way back from network inputs to the user's units."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
import pydantic
from numpy.typing import ArrayLike

from hkr.data.options import Dialect
from hkr.data.ranges import Ranges
from hkr.schema import Record

# An empty cell takes the training mean, which standardises to zero. It is written as minus zero:
# the same input to a network, and yet told apart from a cell that was observed at the mean.
IMPUTED = -0.0


class NumericFeature(Record):
    """One network input: (cell - mean) / scale. `gaps` says that training saw empty cells.

    `low` and `high` are the extremes of the training rows, and `whole` says that all were whole numbers.
    `unit` is text, such as "kg", that may follow the number in a cell. `percent` says that cells end in %.
    """

    name: str
    mean: float
    scale: pydantic.PositiveFloat
    gaps: bool = False
    low: float | None = None
    high: float | None = None
    whole: bool = False
    unit: str = ""
    percent: bool = False


class CategoricalFeature(Record):
    """One network input a category, one-hot. Any other category is all zeros.

    The categories are in lower case and match any, unless they are `cased`. "" is an empty cell.
    """

    name: str
    categories: Annotated[tuple[str, ...], pydantic.Field(min_length=1)]
    cased: bool = False


class FeatureChange(NamedTuple):
    """A feature in the user's units. `before` is None for an empty cell or an unknown category."""

    name: str
    before: float | str | None
    after: float | str | None
    size: float  # the length of this feature's part of the change, in network units


class TablePreprocessing(Record):
    """The network's input is the `numeric` features, then the `categorical` ones."""

    kind: Literal["table"] = "table"
    numeric: tuple[NumericFeature, ...] = ()
    categorical: tuple[CategoricalFeature, ...] = ()
    columns: tuple[str, ...] = ()  # all but the label, in the training file's order
    label: str | None = None
    id_column: str | None = None
    dialect: Dialect | None = None  # how the training file was read; format 1 did not record it
    ranges: Ranges | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.numeric) + sum(len(feature.categories) for feature in self.categorical),)

    @property
    def units(self) -> str:
        unscaled = all(feature.mean == 0 and feature.scale == 1 for feature in self.numeric)
        units = "the data's own units" if unscaled else "standard deviations"
        return f"{units}, with one-hot categories" if self.categorical else units

    @property
    def bounds(self) -> None:
        return None

    def category_slices(self) -> list[slice]:
        """Where each categorical feature lies in the network's input."""
        ends = np.cumsum([len(self.numeric), *(len(feature.categories) for feature in self.categorical)])
        return list(map(slice, ends[:-1].tolist(), ends[1:].tolist()))

    def observed(self, inputs: ArrayLike) -> np.ndarray:
        """Which numeric cells of these network inputs held a value: (..., numeric features)."""
        cells = np.asarray(inputs)[..., : len(self.numeric)]
        return ~((cells == 0) & np.signbit(cells))

    def leeway(self, inputs: ArrayLike, radius: ArrayLike) -> np.ndarray:
        """How far each numeric cell alone may move, in the user's units; NaN where it was empty."""
        mean = np.array([feature.mean for feature in self.numeric])
        scale = np.array([feature.scale for feature in self.numeric])
        radii = np.asarray(radius, np.float64)[:, None]
        reach = np.abs(np.asarray(inputs, np.float64)[:, : len(self.numeric)]) + radii
        # The cell and the moved cell are each rounded: to float64 when read, and to float32 once
        # standardised. Both allowances are twice the worst case, which covers the rounding here too.
        with np.errstate(invalid="ignore"):
            allowed = scale * (radii - 2.0**-22 * reach - 2.0**-148) - 2.0**-51 * np.abs(mean)
            allowed = np.where(np.isinf(radii), np.inf, _floor_to_six_digits(np.maximum(allowed, 0)))
        return np.where(self.observed(inputs), allowed, np.nan)

    def changes(self, before: ArrayLike, after: ArrayLike) -> list[FeatureChange]:
        """Every feature of two network inputs of shape (width,), in the user's units."""
        old, new = np.asarray(before, np.float64), np.asarray(after, np.float64)
        changes = [
            FeatureChange(
                feature.name,
                float(feature.mean + feature.scale * start) if seen else None,
                float(feature.mean + feature.scale * end),
                float(abs(end - start)),
            )
            for feature, seen, start, end in zip(self.numeric, self.observed(old), old, new, strict=False)
        ]
        for feature, part in zip(self.categorical, self.category_slices(), strict=True):
            start, end = (
                feature.categories[hot.argmax()] if hot.max() > 0.5 else None
                for hot in (old[part], new[part])
            )
            changes.append(
                FeatureChange(feature.name, start, end, float(np.linalg.norm(new[part] - old[part])))
            )
        return changes


def _floor_to_six_digits(values: np.ndarray) -> np.ndarray:
    """Short numbers are easier to read, and quicker to write."""
    exponent = np.floor(np.log10(np.clip(values, 1e-290, 1e290))) - 5
    power = 10.0 ** np.abs(exponent)
    return np.where(exponent < 0, np.floor(values * power) / power, np.floor(values / power) * power)
