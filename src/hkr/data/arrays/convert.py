"""From an array to a model's input. A reading that is not the only possible one is refused."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from hkr.data.arrays.files import Array, require_finite
from hkr.data.preprocessing import ArrayPreprocessing, ImagePreprocessing
from hkr.errors import InputError

Range = tuple[float, float]

ROUNDING = 1e-4  # how far float pixels may stray past their range


def converted(
    array: Array,
    preprocessing: ImagePreprocessing | ArrayPreprocessing,
    pixel_range: Range | None = None,
    advice: str = "",
) -> Iterator[np.ndarray]:
    """Unsigned pixels, or float32 in the network's units. `advice` ends the message for a NaN."""
    if isinstance(preprocessing, ImagePreprocessing) and pixel_range is None:
        pixel_range = _pixel_range(array.finite(advice), preprocessing.bounds)
    if preprocessing.bounds is None and len(preprocessing.shape) == 3 and array.dtype == np.uint8:
        raise InputError(
            f"{array.name} holds uint8 pixels, and the model was trained on images in other units: "
            "convert them as the training images were."
        )
    start = 0
    for chunk in arranged(array, preprocessing):
        if isinstance(preprocessing, ArrayPreprocessing):
            chunk = preprocessing.standardise(chunk)
        elif pixel_range is not None:
            chunk = _pixels(chunk, pixel_range, preprocessing.bounds)
        require_finite(chunk, start, array.name, advice)
        start += len(chunk)
        yield chunk


def arranged(array: Array, preprocessing: ImagePreprocessing | ArrayPreprocessing) -> Iterator[np.ndarray]:
    """The array's own values, in chunks of shape (n, *preprocessing.shape)."""
    shape = preprocessing.shape
    last = (*shape[1:], shape[0])
    layouts = [shape, last, *([shape[1:], (math.prod(shape),)] if shape[0] == 1 else [])]
    if array.shape[1:] not in layouts:
        raise InputError(
            f"{array.name} has the shape {array.shape}, and the model takes {('N', *shape)}.".replace(
                "'N'", "N"
            )
        )
    move_channels = array.shape[1:] == last and (last != shape or preprocessing.channels_last)
    for chunk in array.chunks():
        yield (np.moveaxis(chunk, -1, 1) if move_channels else chunk).reshape(-1, *shape)


def as_batch(array: Array, shape: tuple[int, ...]) -> Array:
    """The array, with a batch axis added if it is one sample."""
    if math.prod(array.shape) == math.prod(shape) and array.shape[0] != 1 and len(array.shape) <= len(shape):
        return Array.of(array.whole()[None], array.name)
    return array


def extent(arrays: Iterable[Array]) -> tuple[float, float, bool]:
    """The least and greatest value, and whether all are whole numbers."""
    low, high, whole = math.inf, -math.inf, True
    for chunk in (chunk for array in arrays for chunk in array.finite().chunks()):
        low, high = min(low, float(chunk.min())), max(high, float(chunk.max()))
        whole = whole and (chunk.dtype.kind != "f" or bool((chunk == np.rint(chunk)).all()))
    return low, high, whole


def _pixel_range(array: Array, bounds: Range) -> Range:
    """The values that stand for black and white."""
    if array.dtype in (np.uint8, np.bool_):
        return (0, 255 if array.dtype == np.uint8 else 1)
    low, high, whole = extent([array])
    if array.dtype == np.uint16:
        if high > 255 or high == 0:
            return (0, 65535)
    elif whole and low >= 0 and 1 < high <= 255:
        return (0, 255)
    elif bounds[0] - ROUNDING <= low and high <= bounds[1] + ROUNDING:
        could_be_unit_range = bounds != (0, 1) and low >= -ROUNDING
        could_be_dark_levels = array.dtype.kind != "f" and low >= 0 and high > 0
        if not could_be_unit_range and not could_be_dark_levels:
            return bounds
    raise InputError(
        f"{array.name} holds {array.dtype} values from {low:g} to {high:g}, which do not show what "
        "black and white are: give uint8 pixels, or set pixel_range, such as [0,1] or [0,255]. "
        f"The model's own range is [{bounds[0]:g},{bounds[1]:g}]."
    )


def _pixels(chunk: np.ndarray, given: Range, bounds: Range) -> np.ndarray:
    if chunk.dtype in (np.uint8, np.uint16) and given == (0, np.iinfo(chunk.dtype).max):
        return chunk
    if given == (0, 255) and np.array_equal(chunk, np.rint(chunk).clip(0, 255)):
        return chunk.astype(np.uint8)
    if given != bounds:
        chunk = (chunk.astype(np.float64) - given[0]) * (
            (bounds[1] - bounds[0]) / (given[1] - given[0])
        ) + bounds[0]
    with np.errstate(over="ignore"):
        return chunk.astype(np.float32)
