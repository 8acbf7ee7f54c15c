"""A user's vectors, signals or images in a NumPy file."""

import math
from collections.abc import Iterator

import numpy as np

from hkr.data import cache
from hkr.data.arrays.convert import converted
from hkr.data.arrays.files import Array, open_parts
from hkr.data.arrays.fit import Kind, fit_arrays
from hkr.data.labels import Labels, distinct
from hkr.data.samples import Dataset, Samples
from hkr.data.sources.own import SplitSource
from hkr.errors import InputError
from hkr.schema import UserPath


class Npz(SplitSource):
    path: UserPath
    label: str | None = None
    kind: Kind | None = None

    def load(self) -> Dataset:
        parts = open_parts(self.path, self.label)
        arrays = [part.x for part in parts.values()]
        size = sum(math.prod(array.shape) * min(4, array.dtype.itemsize) for array in arrays)
        collected, ids = Labels(self.path), []
        for part in parts.values():
            if (labels := part.labels()) is None:
                raise InputError(
                    f"{part.x.name} has no labels: save them as y, or name their array with data.label."
                )
            for chunk in Array.of(labels).chunks():
                collected.add(*distinct(chunk))
            ids.append(part.names())
        labels, classes = collected.finish()
        (train, val, test), notes = self.make_splits(
            labels, classes, np.repeat(list(parts), [array.shape[0] for array in arrays])
        )
        training = np.zeros(len(labels), bool)
        training[train] = True
        preprocessing, pixel_range = fit_arrays(arrays, self.kind, training)

        def chunks() -> Iterator[np.ndarray]:
            cache.require_space(size, self.path)
            for array in arrays:
                yield from converted(array, preprocessing, pixel_range)

        values, _ = cache.cached(
            (str(self.path), self.label, preprocessing.model_dump()),
            cache.fingerprint([self.path]),
            lambda: (chunks(), {}),
            keep=size > cache.WORTH_KEEPING_BYTES,
        )
        if len(preprocessing.shape) > 1:
            kind = "images" if len(preprocessing.shape) == 3 else "signals"
            notes.append(f"The samples are read as {kind} of shape {preprocessing.shape}, channels first.")
        samples = Samples(values, labels, np.concatenate(ids), bounds=preprocessing.bounds)
        splits = samples.subset(train), samples.subset(val), samples.subset(test)
        return Dataset(*splits, classes, preprocessing, tuple(notes))
