"""Telling vectors, signals and images apart, and choosing their preprocessing."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from hkr.data.arrays.convert import ROUNDING, Range, arranged, extent
from hkr.data.arrays.files import Array
from hkr.data.preprocessing import ArrayPreprocessing, ImagePreprocessing
from hkr.errors import InputError

Kind = Literal["vector", "signal", "image"]


def fit_arrays(
    arrays: Sequence[Array], kind: Kind | None = None, training: np.ndarray | None = None
) -> tuple[ImagePreprocessing | ArrayPreprocessing, Range | None]:
    """The preprocessing and, for pixels, the values of black and white.

    `training` is a mask over the arrays end to end, of the samples to take statistics from.
    """
    shape, channels_last = _layout(arrays[0], kind)
    if len(shape) == 3 and (pixel_range := _usual_pixel_range(arrays)):
        bounds = (-1.0, 1.0) if pixel_range == (-1, 1) else (0.0, 1.0)
        pixels = ImagePreprocessing(
            shape=shape, bounds=bounds, bits=16 if pixel_range[1] > 255 else 8, channels_last=channels_last
        )
        return pixels, pixel_range
    plain = ArrayPreprocessing(shape=shape, channels_last=channels_last)
    return plain.model_copy(update=_moments(arrays, plain, training)), None


def _moments(
    arrays: Sequence[Array], plain: ArrayPreprocessing, training: np.ndarray | None
) -> dict[str, tuple[float, ...]]:
    """The mean and scale along a sample's first axis. A constant's scale is 1."""
    from sklearn.preprocessing import StandardScaler

    scaler, start = StandardScaler(), 0
    for chunk in (chunk for array in arrays for chunk in arranged(array.finite(), plain)):
        rows = slice(start, start := start + len(chunk))
        values = np.moveaxis(chunk if training is None else chunk[training[rows]], 1, -1).astype(np.float64)
        if np.abs(values).max(initial=0) > 1e140:
            raise InputError("The data holds numbers past 1e140, which are too large to standardise.")
        if len(values):
            scaler.partial_fit(values.reshape(-1, plain.shape[0]))
    return {"mean": tuple(scaler.mean_.tolist()), "scale": tuple(scaler.scale_.tolist())}


def _layout(array: Array, kind: Kind | None) -> tuple[tuple[int, ...], bool]:
    """A sample's shape with its channels first, and whether the array has them last."""
    shape = array.shape[1:] or (1,)
    if kind is None and len(shape) == 2:
        looks_square = min(shape) >= 8 and (shape[0] == shape[1] or array.dtype == np.uint8)
        kind = "image" if looks_square else "signal"
    kind = kind or ("vector" if len(shape) == 1 else "image")
    axes = {"vector": 1, "signal": 2, "image": 3}[kind]
    if len(shape) == axes - 1:
        return (1, *shape), False
    if len(shape) != axes:
        raise InputError(
            f"{array.name} has the shape {array.shape}, which is not that of a batch of {kind}s."
        )
    # The channels are the shorter of the two outer axes.
    return ((shape[-1], *shape[:-1]), True) if shape[-1] < shape[0] else (shape, False)


def _usual_pixel_range(arrays: Sequence[Array]) -> Range | None:
    """None for images in units of their own, which are standardised like signals."""
    if all(array.dtype == np.uint8 for array in arrays):
        return (0, 255)
    extents = [extent([array]) for array in arrays]
    low, high = min(e[0] for e in extents), max(e[1] for e in extents)
    if high > 2 and any(e[1] <= 1 + ROUNDING and not e[2] for e in extents):
        raise InputError(
            f"The arrays are on different scales: one ends at 1 or less, and another at {high:g}."
        )
    if all(e[2] for e in extents) and low >= 0 and 1 < high <= 255:
        return (0, 255)
    if high > 255 and all(array.dtype == np.uint16 for array in arrays):
        return (0, 65535)
    if high <= 1 + ROUNDING and low >= -1 - ROUNDING:
        return (0, 1) if low >= -ROUNDING else (-1, 1)
    return None
