"""A training set's images, decoded once into the cache."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

import numpy as np
from tqdm import tqdm

from hkr.data import cache
from hkr.data.images.decode import ImageSource, decode_all
from hkr.data.preprocessing import ImagePreprocessing


def stored_pixels(
    origin: Path,
    state: str,
    sources: Sequence[ImageSource],
    preprocessing: ImagePreprocessing,
    skip_unreadable: bool = False,
    advice: str = "",
) -> tuple[np.ndarray, np.ndarray]:
    """The mapped pixels, and a mask of the images that could be read."""
    readable = np.ones(len(sources), bool)

    def skip(index: int) -> None:
        readable[index] = False

    def chunks() -> Iterator[np.ndarray]:
        cache.require_space(len(sources) * prod(preprocessing.shape) * preprocessing.bits // 8, origin)
        with tqdm(
            total=len(sources), desc="Decoding images", unit=" images", disable=None, leave=False
        ) as bar:
            for chunk in decode_all(sources, preprocessing, skip if skip_unreadable else None, advice):
                bar.update(len(chunk))
                yield chunk

    settings = (str(origin), preprocessing.model_dump(), skip_unreadable)
    pixels, extras = cache.cached(settings, state, lambda: (chunks(), {"readable": readable}))
    return pixels, extras["readable"]
