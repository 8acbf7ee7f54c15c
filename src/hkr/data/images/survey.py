"""Choosing the shape and depth that suit a set of images."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np
from PIL import Image, ImageChops

from hkr.data import limits
from hkr.data.images.decode import ImageSource, flattened, is_deep, opened, quiet
from hkr.data.preprocessing import ImagePreprocessing
from hkr.errors import InputError

DEFAULT_SIDE = 64
SURVEYED = 1_000
# Lossy formats leave the channels of a grey pixel this far apart.
_GREY_NOISE = 3
_TWELVE_BIT_WHITE = 4095


def fit(
    sources: Sequence[ImageSource], size: int | tuple[int, int] | None, channels: int | None
) -> ImagePreprocessing:
    """From an even sample. Its pixels are decoded only for as long as all seem grey."""
    sizes = []
    deep: list[ImageSource] = []
    shallow: list[ImageSource] = []
    with quiet():
        for source in sources[:: -(-len(sources) // SURVEYED)]:
            with suppress(InputError), opened(source) as image:  # decoding names a bad file
                # The base class reads the tags at hand; PNG's own method would decode every pixel.
                turned = image.format != "TIFF" and Image.Image.getexif(image).get(0x0112) in (5, 6, 7, 8)
                sizes.append(image.size if turned else image.size[::-1])
                (deep if is_deep(image) else shallow).append(source)
                if channels is None and _has_colour(image):
                    channels = 3
        if deep and shallow and all(map(_is_twelve_bit, deep)):
            raise InputError(
                f"{shallow[0]} has 8 bits a pixel, while {deep[0]} has 12 or fewer in a 16-bit file and "
                "would be nearly black beside it. Save all the images with one depth."
            )
    if size is None:
        usual = np.median(sizes or [(DEFAULT_SIDE, DEFAULT_SIDE)], axis=0)
        if len(set(sizes)) != 1 or usual.max() > DEFAULT_SIDE:
            usual = 4 * np.maximum(1, np.round(usual * min(1, DEFAULT_SIDE / usual.max()) / 4))
        size = (int(usual[0]), int(usual[1]))
    height, width = (size, size) if isinstance(size, int) else size
    shape = (channels or 1, height, width)
    limits.check(prod(shape), limits.SAMPLE_VALUES, f"An image of size {height}x{width}", "values")
    return ImagePreprocessing(shape=shape, bits=16 if deep and not shallow else 8)


def _has_colour(image: Image.Image) -> bool:
    if is_deep(image) or image.mode in ("1", "L", "LA"):
        return False
    image.draft(None, (4 * DEFAULT_SIDE, 4 * DEFAULT_SIDE))  # a JPEG decodes far faster when reduced
    red, green, blue = flattened(image, "RGB").split()
    return any(np.asarray(ImageChops.difference(green, other)).max() > _GREY_NOISE for other in (red, blue))


def _is_twelve_bit(source: ImageSource) -> bool:
    with suppress(InputError), opened(source) as image:
        return image.mode != "F" and np.asarray(image).max() <= _TWELVE_BIT_WHITE
    return False
