"""A user's vectors, signals or images in a NumPy file."""

import math
import re
from collections.abc import Iterator

import numpy as np

from hkr.data import cache
from hkr.data.arrays.convert import converted
from hkr.data.arrays.files import Array, Part, open_parts
from hkr.data.arrays.fit import Kind, fit_arrays
from hkr.data.copies import Copies
from hkr.data.labels import Labels, distinct, some
from hkr.data.samples import Dataset, Samples
from hkr.data.sources.own import SplitSource, refuse_measurement
from hkr.data.splits import TEST, Column, split_named
from hkr.errors import InputError
from hkr.schema import UserPath

Parts = dict[int, Part]

_GROUP_NAME = r"(group|subject|patient|person|participant|user|speaker|session)(s|_?ids?)?"
_TIME_NAME = r"(time|timestamp|date|datetime)s?"


class Npz(SplitSource):
    path: UserPath
    label: str | None = None
    kind: Kind | None = None
    test_path: UserPath | None = None
    group: str | None = None
    time: str | None = None

    def load(self) -> Dataset:
        parts = open_parts(self.path, self.label)
        if self.test_path:
            if TEST in parts:
                raise InputError(f"{self.path} has a test split of its own: leave data.test_path out.")
            parts[TEST] = list(open_parts(self.test_path, self.label).values())[-1]
        arrays = [part.x for part in parts.values()]
        size = sum(math.prod(array.shape) * min(4, array.dtype.itemsize) for array in arrays)
        labels, classes = self._labels(parts)
        ids = np.concatenate([part.names() for part in parts.values()])
        (train, val, test), notes, ties, method = self.make_splits(
            labels,
            classes,
            self._given(parts),
            self._groups(parts, ids),
            self._times(parts),
            Copies.of(chunk for array in arrays for chunk in array.chunks()),
        )
        training = np.zeros(len(labels), bool)
        training[train] = True
        preprocessing, pixel_range = fit_arrays(arrays, self.kind, training)

        def chunks() -> Iterator[np.ndarray]:
            cache.require_space(size, self.path)
            for array in arrays:
                yield from converted(array, preprocessing, pixel_range)

        values, _ = cache.cached(
            (str(self.path), str(self.test_path), self.label, preprocessing.model_dump()),
            cache.fingerprint([self.path, self.test_path or self.path]),
            lambda: (chunks(), {}),
            keep=size > cache.WORTH_KEEPING_BYTES and not self._fold,
        )
        kind = ("vectors", "signals", "images")[len(preprocessing.shape) - 1]
        files = f"{self.path} and {self.test_path}" if self.test_path else self.path
        notes.insert(
            0, f"Read {len(labels):,} samples from {files}, as {kind} of shape {preprocessing.shape}."
        )
        samples = Samples(values, labels, ids, bounds=preprocessing.bounds, ties=ties)
        splits = samples.subset(train), samples.subset(val), samples.subset(test)
        return Dataset(*splits, classes, preprocessing, tuple(notes), method)

    def _labels(self, parts: Parts) -> tuple[np.ndarray, tuple[str, ...]]:
        collected, numeric = Labels(self.path), True
        for part in parts.values():
            if (stored := part.labels()) is None:
                raise InputError(
                    f"{part.x.name} has no labels: save them as y, or name their array with data.label."
                )
            numeric &= stored.dtype.kind in "iuf"
            for chunk in Array.of(stored).chunks():
                collected.add(*distinct(chunk))
        labels, classes = collected.finish()
        if numeric and self.splitting != "plain":
            refuse_measurement(labels, classes, "save them as text")
        return labels, classes

    def _given(self, parts: Parts) -> np.ndarray:
        """From the arrays' names, or from an array `split` of names such as "train"."""
        if (
            len(parts) == 1
            and self.splitting != "plain"
            and (column := _column(parts, None, "split", "splits?"))
        ):
            names, which = distinct(column.values)
            if odd := [name for name in names if split_named(name) is None]:
                raise InputError(f"The array '{column.name}' must hold train, val or test, not {some(odd)}.")
            return np.array(list(map(split_named, names)))[which]
        return np.repeat(list(parts), list(map(len, parts.values())))

    def _groups(self, parts: Parts, ids: np.ndarray) -> Column | None:
        column = _column(parts, self.group, "group", _GROUP_NAME)
        if not column and self.group is None and len(parts) == 1:
            column = Column("ids", ids)
        if not column:
            return None
        values, codes = np.unique(column.values, return_inverse=True)
        return Column(column.name, codes) if len(values) < len(codes) else None

    def _times(self, parts: Parts) -> Column | None:
        if not (column := _column(parts, self.time, "time", _TIME_NAME)):
            return None
        try:
            values = (
                column.values.astype("datetime64[us]") if column.values.dtype.kind in "SUM" else column.values
            )
        except ValueError:
            raise InputError(
                f"The array '{column.name}' must hold numbers or ISO dates. data.time=none ignores it."
            ) from None
        return Column(column.name, values.astype(np.float64))


def _column(parts: Parts, chosen: str | None, key: str, usual_name: str) -> Column | None:
    """The array that `data.KEY` names or, by default, the first with a usual name and one value a sample."""
    if chosen == "none":
        return None
    names = (
        [chosen.lower()]
        if chosen
        else [n for n in next(iter(parts.values())).others if re.fullmatch(usual_name, n)]
    )
    for name in names:
        pieces = [piece for part in parts.values() if (piece := part.column(name)) is not None]
        if len(pieces) == len(parts):
            return Column(name, np.concatenate(pieces))
    if chosen:
        raise InputError(f"data.{key}={chosen} needs an array of that name with one value for each sample.")
    return None
