"""A user's table, with one column to predict."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from hkr.data import cache
from hkr.data.labels import GAPS, Labels, refuse_slips, some
from hkr.data.samples import Dataset, Samples
from hkr.data.sources.own import SplitSource, refuse_measurement
from hkr.data.splits import TEST, TRAIN, VAL
from hkr.data.tables.cells import Cells
from hkr.data.tables.chunk import Text
from hkr.data.tables.encode import Encoder
from hkr.data.tables.features import FeatureOptions
from hkr.data.tables.fit import fit_features
from hkr.data.tables.grid import NUMBER
from hkr.data.tables.groups import find_copies
from hkr.data.tables.leaks import giveaways
from hkr.data.tables.preprocessing import TablePreprocessing
from hkr.data.tables.reading import row_ids
from hkr.data.tables.structure import split_files
from hkr.data.tables.whole import WholeTable
from hkr.errors import InputError
from hkr.schema import UserPath


class Table(SplitSource, FeatureOptions):
    """`rules=1` repeats the reading, the features and the split of a run of format 1."""

    prefix = "data."

    path: UserPath
    val_path: UserPath | None = None
    test_path: UserPath | None = None
    rules: Literal[1, 2] = 2

    @property
    def first_rules(self) -> bool:
        return self.rules == 1

    @property
    def detects(self) -> bool:
        return self.splitting == "auto" and not self.first_rules

    def load(self) -> Dataset:
        files = self._files()
        if self.splitting == "plain" and {self.group, self.time} - {None, "none"}:
            raise InputError("data.group and data.time have no effect with data.splitting=plain.")
        if len(files) > 1 and self.split:
            raise InputError("data.split has no effect when the splits are files: name only one of them.")
        large = sum(p.stat().st_size for p in files.values() if p.is_file()) > cache.WORTH_KEEPING_BYTES
        state = cache.fingerprint(files.values())
        inputs, extras = cache.cached(
            self.model_dump(), state, lambda: self._build(files), keep=large and not self._fold
        )
        facts = json.loads(extras["facts"].item())
        samples = Samples(inputs, extras["labels"], facts["ids"], ties=extras["ties"])
        train, val, test = (samples.subset(extras[part]) for part in ("train", "val", "test"))
        preprocessing = TablePreprocessing.model_validate(facts["preprocessing"])
        classes, notes = tuple(facts["classes"]), tuple(facts["notes"])
        return Dataset(train, val, test, classes, preprocessing, notes, facts["split"])

    def _files(self) -> dict[int, Path]:
        """The file of each split. In a folder, a word in each table's name says which."""
        given = {part: path for part, path in ((VAL, self.val_path), (TEST, self.test_path)) if path}
        own = split_files(self.path) if self.path.is_dir() else {TRAIN: self.path}
        return dict(sorted((own | given).items()))

    def _build(self, files: dict[int, Path]) -> tuple[Iterable[np.ndarray], cache.Extras]:
        tables, label, notes = self._open(files)
        table = WholeTable(list(tables.values()))
        labels, classes, label_notes = self._labels(table, label)
        others = [name for name in table.tables[0].names if name != label]
        columns, found = self.columns(table, others, labels >= 0)
        given = np.repeat(list(tables), table.sizes) if len(tables) > 1 else found.given
        copies = find_copies(columns) if self.detects else None
        parts, split_notes, ties, method = self.make_splits(
            labels, classes, given, found.groups, found.times, copies
        )
        train = parts[0]
        features, feature_notes = fit_features(columns, train, **self.feature_settings())
        preprocessing = features.model_copy(
            update={"label": label, "columns": tuple(others), "dialect": table.dialect()}
        )
        names = [f.name for f in features.numeric] + [f.name for f in features.categorical]
        for name in names:
            table.tables[0].require(name)  # refuses a name that two columns have
        if leaks := giveaways(columns, names, labels, train):
            notes.append(
                f"These columns each give the label alone: {some(leaks)}. If they are known only after "
                "the outcome, leave them out with data.ignore."
            )
        cache.require_space(4 * len(labels) * preprocessing.shape[0], self.path)
        facts = {
            "classes": classes,
            "split": method,
            "preprocessing": preprocessing.model_dump(),
            "ids": _ids(table, preprocessing.id_column),
            "notes": [*table.account(), *label_notes, *feature_notes, *split_notes, *notes],
        }
        extras = dict(zip(("train", "val", "test"), parts, strict=True))
        extras |= {"labels": labels, "ties": ties, "facts": np.array(json.dumps(facts).encode())}
        return Encoder(preprocessing).inputs(columns, self.missing), extras

    def _open(self, files: dict[int, Path]) -> tuple[dict[int, Cells], str, list[str]]:
        """The tables by split, the label's column, and notes."""
        tables = {part: Cells(path, [self.label] if self.label else [], self) for part, path in files.items()}
        if self.label is None:
            raise InputError(
                f"Name the column to predict with data.label: one of {some(tables[TRAIN].names, 40)}."
            )
        label, notes = tables[TRAIN].require(self.label), []
        if TEST in tables and not self.test_path and not tables[TEST].find(label):
            notes.append(f"{tables.pop(TEST).subject} has no labels, and is left out: hkr certify takes it.")
        return tables, label, notes

    def _labels(self, table: WholeTable, label: str) -> tuple[np.ndarray, tuple[str, ...], list[str]]:
        as_written = self.first_rules or label in map(table.tables[0].find, self.categorical)
        gaps = [*(() if as_written else GAPS), *(mark for mark in self.missing if not NUMBER.fullmatch(mark))]
        collected = Labels(f"The label column '{label}'", "ignore" if self.first_rules else self.case, gaps)
        for part in table.parts(label):
            collected.add(*Text.of([part]))
        labels, classes = collected.finish()
        if not as_written:
            refuse_slips(classes, label)
            refuse_measurement(labels, classes, f"list '{label}' in data.categorical")
        note = f"Case does not count in the labels ({some(collected.merged, 8)}): data.case=keep makes it."
        return labels, classes, [note] * bool(collected.merged)


def _ids(table: WholeTable, column: str | None) -> list[str] | None:
    """From the identifier column, or else each file's rows count from 0. None stands for that of one file."""
    ids = np.concatenate(list(map(row_ids, table.parts(column)))).tolist() if column else None
    if len(table.tables) == 1 or (ids and len(set(ids)) == len(ids)):
        return ids
    files = np.repeat([Path(each.subject).name for each in table.tables], table.sizes)
    rows = ids or [row for size in table.sizes for row in range(size)]
    return [f"{file}:{row}" for file, row in zip(files, rows, strict=True)]
