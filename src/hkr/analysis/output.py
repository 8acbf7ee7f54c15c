"""Results that arrive a batch at a time: arrays that grow on disk, and the few samples kept for a figure."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, zip_longest
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor

from hkr.files import atomic_path
from hkr.runs.certifying import FlaggedCertificate

SHOWN = 8

T = TypeVar("T")


@contextmanager
def growing_array(
    path: Path, sample_shape: Sequence[int], dtype: str = "<f4"
) -> Iterator[Callable[[Tensor], None]]:
    """Yield a function that appends a batch to an .npy file."""
    count = 0
    with atomic_path(path) as partial, partial.open("wb") as file:

        def write_header() -> None:
            # NumPy pads the header so that the first dimension can grow in place.
            header = {"descr": dtype, "fortran_order": False, "shape": (count, *sample_shape)}
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)

        def append(batch: Tensor) -> None:
            nonlocal count
            count += len(batch)
            file.write(batch.numpy().astype(dtype).tobytes())

        write_header()
        yield append
        write_header()


def cells(values: Tensor) -> list[float | None]:
    """Numbers for a CSV column, empty in place of NaN."""
    return [None if math.isnan(value) else value for value in values.tolist()]


def probability_cells(certificate: FlaggedCertificate) -> list[float | None]:
    """All are empty for a run that has no probabilities."""
    return (
        [None] * len(certificate.radius)
        if certificate.probability is None
        else cells(certificate.probability)
    )


class Gallery(Generic[T]):
    """The first few items of each of the first few classes, so that sorted input still shows a variety."""

    def __init__(self) -> None:
        self._by_class: dict[int, list[T]] = defaultdict(list)

    def wants(self, label: int) -> bool:
        return len(self._by_class[label]) < SHOWN if label in self._by_class else len(self._by_class) < SHOWN

    def add(self, label: int, item: T) -> None:
        self._by_class[label].append(item)

    def items(self) -> list[T]:
        in_turn = chain.from_iterable(zip_longest(*self._by_class.values()))
        return [item for item in in_turn if item is not None][:SHOWN]
