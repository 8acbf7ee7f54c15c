"""What a run stores about the step from a user's data to the network's input."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
import pydantic
from pydantic import PositiveFloat, PositiveInt

from hkr.data import limits
from hkr.data.ranges import Ranges
from hkr.data.tables.preprocessing import NumericFeature, TablePreprocessing
from hkr.schema import Record


class ImagePreprocessing(Record):
    """Crop, convert to grey or RGB, resize to `shape`, and spread the pixels over `bounds`."""

    kind: Literal["image"] = "image"
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    bounds: tuple[float, float] = (0.0, 1.0)
    bits: Literal[8, 16] = 8
    # Left, top, right and bottom, cut from images of the width and height `crop_from`.
    crop: tuple[int, int, int, int] | None = None
    crop_from: tuple[PositiveInt, PositiveInt] | None = None
    channels_last: bool = False
    ranges: Ranges | None = None

    @property
    def units(self) -> str:
        return f"pixels in [{self.bounds[0]:g}, {self.bounds[1]:g}]"

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        limits.check(math.prod(self.shape), limits.SAMPLE_VALUES, "an image", "values")
        if self.bounds[0] >= self.bounds[1]:
            raise ValueError("the lower pixel bound must be below the upper one.")
        if self.crop is not None:
            (left, top, right, bottom), (width, height) = self.crop, self.crop_from or (0, 0)
            if not (0 <= left < right <= width and 0 <= top < bottom <= height):
                raise ValueError(f"the crop {list(self.crop)} must lie inside the {width}x{height} image.")
        return self


class ArrayPreprocessing(Record):
    """Standardise along a sample's first axis: a vector's features, or a signal's channels.

    Without `mean` and `scale`, samples stay in their own units.
    """

    kind: Literal["array"] = "array"
    shape: Annotated[tuple[PositiveInt, ...], pydantic.Field(min_length=1, max_length=3)]
    mean: tuple[float, ...] = ()
    scale: tuple[PositiveFloat, ...] = ()
    channels_last: bool = False
    ranges: Ranges | None = None

    @property
    def units(self) -> str:
        return "standard deviations" if self.scale else "the data's own units"

    @property
    def bounds(self) -> None:
        return None

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Network inputs, computed in float64 and rounded once."""
        if self.scale:
            along_first = (-1,) + (1,) * (len(self.shape) - 1)
            values = (values - np.reshape(self.mean, along_first)) / np.reshape(self.scale, along_first)
        with np.errstate(over="ignore"):
            return values.astype(np.float32)

    def as_table(self, names: Sequence[str], label: str | None = None) -> TablePreprocessing:
        """The same step for vectors that come as a table with these columns."""
        statistics = zip(names, self.mean or (0,) * len(names), self.scale or (1,) * len(names), strict=True)
        numeric = tuple(NumericFeature(name=name, mean=mean, scale=scale) for name, mean, scale in statistics)
        return TablePreprocessing(numeric=numeric, label=label)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        limits.check(math.prod(self.shape), limits.SAMPLE_VALUES, "a sample", "values")
        if len(self.mean) != len(self.scale) or len(self.scale) not in (0, self.shape[0]):
            raise ValueError(f"mean and scale must each hold {self.shape[0]} numbers, or none.")
        return self


Preprocessing = Annotated[
    ImagePreprocessing | ArrayPreprocessing | TablePreprocessing, pydantic.Field(discriminator="kind")
]
