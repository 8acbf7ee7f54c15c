"""Samples that are converted a batch at a time, and the three splits of a data set."""

import copy
import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from hkr.data import limits, quantities
from hkr.data.flags import Findings, Inspection, inspect
from hkr.data.preprocessing import Preprocessing
from hkr.errors import InputError

if TYPE_CHECKING:
    from hkr.data.tables.own_cells import OwnCells

Index = slice | np.ndarray

# The ranges come from an even sample of the training split: about this many values, and within these counts.
_SURVEYED_VALUES, _SURVEYED_SAMPLES = 4_000_000, (500, 50_000)


class Samples:
    """Samples backed by an array or a memory map.

    `values` are in the network's units or, with `bounds`, unsigned integer pixels that span them.
    `labels` are class indices. Samples from `hkr.data.read` also keep the labels as the user wrote
    them, in `label_names`, and have the index -1 where that is none of the model's classes. `faults`
    names what could not be read in each sample, or is ""; the values of such a sample mean nothing.
    The rows of a table also keep their `cells`.
    `ties` (N, 2) has each sample's group and time, or a column of NaN, for whoever splits them further.
    """

    def __init__(
        self,
        values: np.ndarray,
        labels: np.ndarray | Sequence[int] | None = None,
        ids: np.ndarray | Sequence[str] | None = None,
        *,
        bounds: tuple[float, float] | None = None,
        label_names: np.ndarray | None = None,
        faults: np.ndarray | None = None,
        cells: "OwnCells | None" = None,
        ties: np.ndarray | None = None,
    ) -> None:
        self._faults, self.cells, self._ties = faults, cells, ties
        self._reference: Preprocessing | None = None
        self.labels = None if labels is None else np.asarray(labels, dtype=np.int64)
        self.label_names = label_names
        self._values = values
        self._bounds = bounds if values.dtype.kind == "u" else None
        self._rows = np.arange(len(values))
        self._ids = (
            self._rows if ids is None else ids if isinstance(ids, np.ndarray) else np.array(ids, object)
        )
        if len(self._ids) != len(values) or (self.labels is not None and len(self.labels) != len(values)):
            raise InputError(f"{len(values):,} samples need as many labels and ids.")

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def ids(self) -> Sequence[str]:
        return list(map(str, self._ids.tolist()))

    @property
    def groups(self) -> np.ndarray | None:
        """A number for each sample, shared with those of its group and with its copies."""
        return self._tie(0)

    @property
    def times(self) -> np.ndarray | None:
        return self._tie(1)

    def _tie(self, column: int) -> np.ndarray | None:
        if self._ties is None or np.isnan(self._ties[:, column]).all():
            return None
        return self._ties[self._rows, column]

    @property
    def flags(self) -> np.ndarray:
        """Text for each sample: "" if it is ordinary, else causes and columns, as in "filled in: age"."""
        return self._inspection.flags

    @property
    def outliers(self) -> np.ndarray:
        """A mask of the samples far outside the training range. Mean radii leave them out."""
        return self._inspection.outliers

    @property
    def unreadable(self) -> np.ndarray:
        """A mask of the samples that `skip_unreadable` let through. They get no prediction or radius."""
        return np.zeros(len(self), bool) if self._faults is None else self._faults != ""

    @property
    def findings(self) -> Findings:
        return self._inspection.findings

    def compared_with(self, preprocessing: Preprocessing) -> "Samples":
        """The same samples, flagged by the ranges of this preprocessing."""
        compared = self.subset(slice(None))
        compared._reference = preprocessing
        return compared

    @cached_property
    def _inspection(self) -> Inspection:
        whole = Inspection(np.full(len(self), "", object), np.zeros(len(self), bool), Findings())
        if self._reference is not None:
            faults = whole.flags.copy() if self._faults is None else self._faults
            for rows in self._chunks():
                part = inspect(self.inputs(rows).numpy(), self._reference, faults[rows])
                whole.flags[rows], whole.outliers[rows] = part.flags, part.outliers
                whole.findings.add(part.findings)
        return whole

    def digest(self) -> str:
        """A hash of every value, label and id, in order."""
        digest = hashlib.sha256(repr((self.ids, np.asarray(self.labels).tolist())).encode())
        for rows in self._chunks():
            digest.update(np.asarray(self._values)[self._rows[rows]].tobytes())
        return digest.hexdigest()

    def _chunks(self) -> Iterator[slice]:
        step = limits.chunk_rows(math.prod(self._values.shape[1:]))
        return (slice(start, start + step) for start in range(0, len(self), step))

    def inputs(self, index: Index = slice(None)) -> Tensor:
        """A fresh float32 batch in the network's units."""
        batch = np.asarray(self._values)[self._rows[index]].astype(np.float32, order="C", copy=False)
        if self._bounds is not None:
            low, high = self._bounds
            batch /= (256**self._values.itemsize - 1) / (high - low)
            if low:
                batch += low
        return torch.from_numpy(batch)

    def batches(self, size: int) -> Iterator[Tensor]:
        return (self.inputs(slice(start, start + size)) for start in range(0, len(self), size))

    def subset(self, index: Index) -> "Samples":
        """The chosen samples, which share this one's data."""
        chosen = copy.copy(self)
        for cached in ("ids", "_inspection"):
            vars(chosen).pop(cached, None)
        chosen._faults = None if self._faults is None else self._faults[index]
        chosen.cells = self.cells and self.cells[index]
        chosen._rows, chosen._ids = self._rows[index], self._ids[index]
        chosen.labels = None if self.labels is None else self.labels[index]
        chosen.label_names = None if self.label_names is None else self.label_names[index]
        return chosen

    def __copy__(self) -> "Samples":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # Another process maps the cache file again and is not sent its content.
        values = self._values
        if isinstance(values, np.memmap) and values.filename and not isinstance(values.base, np.ndarray):
            return {
                **vars(self),
                "_values": (values.filename, values.dtype, "r", values.offset, values.shape),
            }
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["_values"], tuple):
            self._values = np.memmap(*state["_values"])


@dataclass(frozen=True)
class Dataset:
    """Labelled splits. `notes` are sentences for the user, such as which columns were left out.

    `split` says how the test split was made: "given", "groups", "time" or "random".
    A `preprocessing` that has no ranges gets those of the training split, and they flag every split.
    """

    train: Samples
    val: Samples
    test: Samples
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    notes: tuple[str, ...] = ()
    split: str = "given"

    def __post_init__(self) -> None:
        limits.check(len(self.classes), limits.CLASSES, "The data", "classes")
        if len(self.classes) < 2:
            raise InputError(
                f"Training needs two classes or more, and the data has only {list(self.classes)}."
            )
        for name, split in (("training", self.train), ("validation", self.val), ("test", self.test)):
            if not len(split):
                raise InputError(f"The {name} split is empty: the data has too few samples a class.")
            if split.labels is None or split.labels.min() < 0 or split.labels.max() >= len(self.classes):
                raise InputError(f"The {name} split needs labels from 0 to {len(self.classes) - 1}.")
        for index in np.flatnonzero(
            np.bincount(np.asarray(self.train.labels), minlength=len(self.classes)) == 0
        ):
            raise InputError(f"The class '{self.classes[index]}' has no training sample.")
        if self.preprocessing.ranges is None:
            object.__setattr__(self, "preprocessing", with_ranges(self.preprocessing, self.train))
        for name in ("train", "val", "test"):
            object.__setattr__(self, name, getattr(self, name).compared_with(self.preprocessing))


def with_ranges(preprocessing: Preprocessing, train: Samples) -> Preprocessing:
    """The preprocessing with the ranges of these training samples."""
    width = math.prod(preprocessing.shape)
    count = int(np.clip(_SURVEYED_VALUES // width, *_SURVEYED_SAMPLES))
    surveyed = train.subset(np.sort(np.random.default_rng(0).permutation(len(train))[:count]))
    batches = (batch.numpy() for batch in surveyed.batches(limits.chunk_rows(width)))
    return preprocessing.model_copy(update={"ranges": quantities.fit(batches, preprocessing)})
