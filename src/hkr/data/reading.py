"""New samples for a trained model, in order and in constant memory."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hkr.data.arrays.convert import as_batch, converted
from hkr.data.arrays.files import IN_MEMORY, Part
from hkr.data.flags import Findings
from hkr.data.images.decode import decode_all
from hkr.data.inputs import Pictures, Tabular, identify
from hkr.data.labels import distinct, key, match, some
from hkr.data.options import ReadOptions
from hkr.data.preprocessing import ArrayPreprocessing, ImagePreprocessing, Preprocessing
from hkr.data.samples import Samples
from hkr.data.splits import SPLIT_NAMES
from hkr.data.tables.preprocessing import TablePreprocessing
from hkr.errors import InputError

if TYPE_CHECKING:
    from hkr.data.tables.own_cells import OwnCells

_SKIP_ADVICE = "skip_unreadable=true flags it and goes on."

Labelled = tuple[np.ndarray, np.ndarray] | None


COUNTEREXAMPLES_FILE = "counterexamples.csv"


class Counterexamples(dict[str, list[Any]]):
    """A table's changed rows, by column. They are odd on purpose, so reading them flags and never stops."""


class Reading(Iterator[Samples]):
    """Chunks of samples. `total` is their number, if known beforehand, and `origin` names their file."""

    def __init__(self, chunks: Iterator[Samples], total: int | None, origin: str = "") -> None:
        self._chunks, self.total, self.origin = chunks, total, origin
        self.count, self.findings = 0, Findings()

    def __next__(self) -> Samples:
        samples = next(self._chunks)
        self.count += len(samples)
        self.findings.add(samples.findings)
        return samples

    def account(self) -> list[str]:
        """Sentences on what has been read so far, and on how much of it is flagged."""
        lines = [
            f"Read {self.count:,} sample{'s' * (self.count != 1)}{self.origin and f' from {self.origin}'}."
        ]
        if flagged := +self.findings.flagged:
            lines.append(f"Flagged: {'; '.join(f'{count:,} {cause}' for cause, count in flagged.items())}.")
        if strayed := self.findings.mostly_strayed():
            lines.append(
                f"Mostly outside the training range, so the predictions are in doubt: {some(strayed)}."
            )
        return lines


def read(
    raw: Any, preprocessing: Preprocessing, classes: Sequence[str] = (), options: ReadOptions | None = None
) -> Reading:
    """Apply a run's preprocessing to a folder, a file, an array, a data frame or PIL images.

    The samples are flagged by the training ranges. Input that lies mostly outside them raises an
    `InputError` after its last chunk, so keep no result before the reading has ended.

    >>> flags = [flag for chunk in read("new.csv", run.preprocessing, run.classes) for flag in chunk.flags]
    """
    options = options or ReadOptions()
    plain = read_identified(identify(raw, options.label), preprocessing, classes, options)

    def checked() -> Iterator[Samples]:
        yield from (samples.compared_with(preprocessing) for samples in plain)
        if not (options.allow_out_of_range or are_counterexamples):
            reading.findings.stop_if_out_of_range(preprocessing)

    path = str(raw) if isinstance(raw, str | os.PathLike) else ""
    are_counterexamples = isinstance(raw, Counterexamples) or Path(path).name == COUNTEREXAMPLES_FILE
    reading = Reading(checked(), plain.total, plain.origin or path)
    return reading


def read_identified(
    given: Pictures | Tabular | Part,
    preprocessing: Preprocessing,
    classes: Sequence[str],
    options: ReadOptions,
) -> Reading:
    if isinstance(given, Pictures):
        if not isinstance(preprocessing, ImagePreprocessing) or preprocessing.shape[0] not in (1, 3):
            raise InputError(
                "This model was not trained on grey or colour pixels, so it cannot take image files."
            )
        return _pictures(given, preprocessing, classes, options)
    if isinstance(given, Part):
        if isinstance(preprocessing, TablePreprocessing):
            return _table(given, preprocessing, classes, options)
        return _array(given, preprocessing, classes, options)
    if isinstance(preprocessing, ImagePreprocessing) or len(preprocessing.shape) > 1:
        raise InputError(
            f"This model takes images or arrays of shape {preprocessing.shape}, and not a table."
        )
    return _table(given, preprocessing, classes, options)


def _sliced(
    chunks: Iterator[np.ndarray],
    ids: np.ndarray,
    labelled: Labelled,
    preprocessing: Preprocessing,
    faults: np.ndarray | None = None,
    cells: "OwnCells | None" = None,
) -> Iterator[Samples]:
    """Each argument has one entry a sample. `faults` may be filled in as the chunks are made."""
    start = 0
    for chunk in chunks:
        rows = slice(start, start := start + len(chunk))
        labels, names = (None, None) if labelled is None else (labelled[0][rows], labelled[1][rows])
        yield Samples(
            chunk,
            labels,
            ids[rows],
            bounds=preprocessing.bounds,
            label_names=names,
            faults=None if faults is None else faults[rows],
            cells=cells and cells[rows],
        )


def _pictures(
    given: Pictures, preprocessing: ImagePreprocessing, classes: Sequence[str], options: ReadOptions
) -> Reading:
    """An image's label is the first folder above it that is named after a class."""
    labelled = None
    if given.root is not None:
        known = set(map(key, classes))
        parents, which = distinct([name.rpartition("/")[0] for name in given.ids])
        names = []
        for folders in (parent.split("/") for parent in parents):
            # In train/car/, the class is car even if another is called train.
            named = sorted((f for f in folders if key(f) in known), key=lambda f: key(f) in SPLIT_NAMES)
            names.append(named[0] if named else folders[-1])
        if known.intersection(map(key, names)):
            labelled = match(names, which, classes)
    faults = np.full(len(given.ids), "", object)
    skipped = (lambda index: faults.put(index, "image")) if options.skip_unreadable else None
    chunks = decode_all(given.sources, preprocessing, skipped, _SKIP_ADVICE)
    return Reading(_sliced(chunks, np.array(given.ids, object), labelled, preprocessing, faults), len(faults))


def _array(
    given: Part,
    preprocessing: ImagePreprocessing | ArrayPreprocessing,
    classes: Sequence[str],
    options: ReadOptions,
) -> Reading:
    part = Part(as_batch(given.x, preprocessing.shape), given.y, given.ids)
    labels, ids, labelled = part.labels(), part.names(), None
    if labels is not None:
        names, which = distinct(labels)
        # Where no class is called by a number, an integer can only be a class's position.
        if labels.dtype.kind in "iu" and not any(name.lstrip("-").isdigit() for name in classes):
            names = [classes[int(name)] if 0 <= int(name) < len(classes) else name for name in names]
        labelled = match(names, which, classes)
    array, faults = part.x, None
    if options.skip_unreadable:
        array, finite = part.x.with_zeros_for_non_finite()
        faults = np.where(finite, "", "NaN or infinity").astype(object)
    chunks = converted(array, preprocessing, options.pixel_range, _SKIP_ADVICE)
    return Reading(
        _sliced(chunks, ids, labelled, preprocessing, faults),
        len(ids),
        "" if given.x.name == IN_MEMORY else given.x.name,
    )


def _table(
    given: Tabular | Part,
    preprocessing: TablePreprocessing | ArrayPreprocessing,
    classes: Sequence[str],
    options: ReadOptions,
) -> Reading:
    from hkr.data.tables.reading import NewTable

    table = NewTable(given if isinstance(given, Part) else given.raw, preprocessing, options)
    chunks = (
        samples
        for rows in table.rows(classes)
        for samples in _sliced(rows.inputs, rows.ids, rows.labelled, preprocessing, rows.faults, rows.cells)
    )
    return Reading(chunks, None, table.origin)  # empty rows are no samples, so only reading counts them
