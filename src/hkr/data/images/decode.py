"""From image files of any size and mode to pixels of one shape."""

import os
import threading
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from math import prod
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hkr.data import limits
from hkr.data.preprocessing import ImagePreprocessing
from hkr.errors import InputError

ImageSource = str | Path | zipfile.Path | Image.Image

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000")
MAX_THREADS = 8
TINY_PIXELS = 64 * 64
LARGE_PIXELS = 13_000_000
_LIGHT = 200  # of 255

_one_large_image = threading.Lock()


def decode(source: ImageSource, preprocessing: ImagePreprocessing) -> np.ndarray:
    """One image as unsigned integers of shape (C, H, W)."""
    channels, height, width = preprocessing.shape
    with opened(source) as image, _one_large_image if prod(image.size) > LARGE_PIXELS else nullcontext():
        ImageOps.exif_transpose(image, in_place=True)
        if preprocessing.crop is not None and image.size != (width, height):
            if image.size != preprocessing.crop_from:
                raise ValueError(
                    f"its size is {image.size}, and the crop is made for {preprocessing.crop_from}"
                )
            image = image.crop(preprocessing.crop)
        white = _white(image)
        image = image.convert("F") if is_deep(image) else flattened(image, "L" if channels == 1 else "RGB")
        if image.size != (width, height):
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        pixels = np.asarray(image).reshape(height, width, -1).transpose(2, 0, 1)
    stored = np.uint8 if preprocessing.bits == 8 else np.uint16
    if pixels.dtype != stored:
        pixels = np.rint(pixels * (np.iinfo(stored).max / white)).astype(stored)
    return pixels if len(pixels) == channels else pixels.repeat(channels, 0)


def decode_all(
    sources: Sequence[ImageSource],
    preprocessing: ImagePreprocessing,
    skipped: Callable[[int], None] | None = None,
    advice: str = "",
) -> Iterator[np.ndarray]:
    """The images in order, in chunks. An unreadable one is an error, or is blank and told to `skipped`."""

    def decode_run(indices: range) -> list[np.ndarray]:
        decoded = []
        for index in indices:
            try:
                decoded.append(decode(sources[index], preprocessing))
            except InputError as error:
                if skipped is None:
                    raise InputError(f"{error} {advice}".strip()) from None
                skipped(index)
                decoded.append(np.zeros(preprocessing.shape, f"u{preprocessing.bits // 8}"))
        return decoded

    # Threads are enough: Pillow releases the interpreter while it decodes and resizes.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads, step = min(cores, MAX_THREADS), min(512, limits.chunk_rows(prod(preprocessing.shape)))
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(sources), step):
            chunk = range(start, min(start + step, len(sources)))
            with quiet():
                share = len(chunk) if _is_tiny(sources[start]) else -(-len(chunk) // threads)
                runs = list(pool.map(decode_run, [chunk[i : i + share] for i in range(0, len(chunk), share)]))
            yield np.stack([pixels for run in runs for pixels in run])


def _is_tiny(source: ImageSource) -> bool:
    """Such an image costs mostly Python time, so threads would only fight over the interpreter."""
    with suppress(InputError), opened(source) as image:
        return prod(image.size) <= TINY_PIXELS
    return False


@contextmanager
def opened(source: ImageSource) -> Iterator[Image.Image]:
    """An image that may be changed in place. Any failure inside the block names the file."""
    try:
        if isinstance(source, Image.Image):
            yield ImageOps.exif_transpose(_within_limit(source))
        else:
            # Given a name, Pillow maps an uncompressed TIFF, and scrambles it if it is also rotated.
            with open(source, "rb") if isinstance(source, str) else source.open("rb") as file:  # noqa: PTH123
                yield _within_limit(Image.open(file, formats=FORMATS))
    except Image.DecompressionBombError:
        raise InputError(f"The image {source} is past the limit of {limits.IMAGE_PIXELS:,} pixels.") from None
    except Image.UnidentifiedImageError:
        raise InputError(
            f"The image {source} cannot be read: it is damaged, or in an unknown format."
        ) from None
    except Exception as error:  # Pillow's decoders raise a dozen kinds on damaged files
        raise InputError(f"The image {source} cannot be read: {str(error).rstrip('.')}.") from None


def _within_limit(image: Image.Image) -> Image.Image:
    limits.check(prod(image.size), limits.IMAGE_PIXELS, "it", "pixels")
    return image


@contextmanager
def quiet() -> Iterator[None]:
    """Without Pillow's warnings on odd tags and on sizes, which we check. Not for worker threads."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


def is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _white(image: Image.Image) -> int:
    """The value of white. Pillow's own conversion of a deep image would clip everything above 255."""
    if not is_deep(image):
        return 255
    white, values = 1 if image.mode == "F" else 65535, np.asarray(image)
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values are not all within [0, {white}]")
    return white


def flattened(image: Image.Image, mode: str) -> Image.Image:
    """In the given mode. What is transparent is laid on white, or on black if nothing would show on white."""
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        alpha = layer.getchannel("A")
        visible = layer.convert("L").histogram(alpha)
        is_light = sum(visible[_LIGHT:]) > 0.98 * sum(visible)
        image = Image.new("RGB", image.size, "black" if is_light else "white")
        image.paste(layer, mask=alpha)
    return image if image.mode == mode else image.convert(mode)
