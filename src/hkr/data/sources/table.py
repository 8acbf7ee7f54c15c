"""A user's table, with one column to predict."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from hkr.data import cache
from hkr.data.labels import Labels, some
from hkr.data.options import TableOptions
from hkr.data.samples import Dataset, Samples
from hkr.data.sources.own import SplitSource
from hkr.data.tables.cells import Cells
from hkr.data.tables.encode import Encoder
from hkr.data.tables.fit import TableFit
from hkr.data.tables.preprocessing import TablePreprocessing
from hkr.data.tables.survey import Kind
from hkr.errors import InputError
from hkr.schema import UserPath


class Table(SplitSource, TableOptions):
    prefix = "data."

    path: UserPath
    ignore: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    def load(self) -> Dataset:
        large = self.path.is_file() and self.path.stat().st_size > cache.WORTH_KEEPING_BYTES
        inputs, extras = cache.cached(
            self.model_dump(), cache.fingerprint([self.path]), self._build, keep=large
        )
        facts = json.loads(extras["facts"].item())
        samples = Samples(inputs, extras["labels"], facts["ids"])
        train, val, test = (samples.subset(extras[part]) for part in ("train", "val", "test"))
        preprocessing = TablePreprocessing.model_validate(facts["preprocessing"])
        return Dataset(train, val, test, tuple(facts["classes"]), preprocessing, tuple(facts["notes"]))

    def _build(self) -> tuple[Iterable[np.ndarray], cache.Extras]:
        """Three passes: the labels and the columns' kinds, the training statistics, and the encoding."""
        table = Cells(self.path, [self.label] if self.label else [], self)
        if self.label is None:
            raise InputError(f"Name the column to predict with data.label: one of {some(table.names, 40)}.")
        label = table.require(self.label)
        left_out = {label, *map(table.require, self.ignore)}
        forced: dict[str, Kind] = dict.fromkeys(map(table.require, self.numeric), "numeric")
        forced |= dict.fromkeys(map(table.require, self.categorical), "categorical")
        fit = TableFit([table], [name for name in table.names if name not in left_out], forced)

        collected = Labels(f"The label column '{label}'")
        fit.survey(lambda chunk: collected.add(*chunk.text(label)))
        labels, classes = collected.finish()
        (train, val, test), notes = self.split(labels, classes)
        training = np.zeros(len(labels), bool)
        training[train] = True
        columns = tuple(name for name in table.names if name != label)
        preprocessing = fit.features(training).model_copy(update={"label": label, "columns": columns})
        cache.require_space(4 * len(labels) * preprocessing.shape[0], self.path)
        extras = {"labels": labels, "train": train, "val": val, "test": test}
        facts: dict[str, Any] = {"classes": classes, "preprocessing": preprocessing.model_dump()}

        def chunks() -> Iterable[np.ndarray]:
            encoder, ids = Encoder(table, preprocessing), []
            for chunk in table.chunks():
                if preprocessing.id_column:
                    ids += encoder.ids(chunk).tolist()
                yield from encoder.inputs(chunk)
            text = json.dumps({**facts, "ids": ids or None, "notes": fit.notes + notes})
            extras["facts"] = np.array(text.encode())

        return chunks(), extras
