"""Which of a training table's columns are features, and which decide its split."""

from typing import Any

import numpy as np
import pydantic

from hkr.data.labels import Case
from hkr.data.options import TableOptions
from hkr.data.tables.columns import Columns, Kind, typed_columns
from hkr.data.tables.groups import find_lookalikes, read_groups
from hkr.data.tables.structure import Structure, find_structure
from hkr.data.tables.whole import WholeTable


class FeatureOptions(TableOptions):
    ignore: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    case: Case = None
    max_categories: pydantic.PositiveInt | None = None
    split: str | None = None
    group: str | None = None
    time: str | None = None

    @property
    def detects(self) -> bool:
        """Whether to look for groups and times that the user has not named."""
        return True

    def columns(self, table: WholeTable, names: list[str], labelled: np.ndarray) -> tuple[Columns, Structure]:
        """The typed columns that may be features, and those that decide the split instead."""
        first = table.tables[0]
        forced: dict[str, Kind] = dict.fromkeys(map(first.require, self.numeric), "numeric")
        forced |= dict.fromkeys(map(first.require, self.categorical), "categorical")
        free = [name for name in names if name not in forced and all(t.find(name) for t in table.tables)]
        found = find_structure(table, free, labelled, (self.split, self.group, self.time), self.detects)
        unused = {twin for name in self.ignore for twin in first.namesakes(name)} | found.names - set(forced)
        columns = typed_columns(table, [name for name in names if name not in unused], forced)
        if (
            self.detects
            and not (self.group or self.time or found.groups)
            and (name := find_lookalikes(columns, among_numbers=not found.times))
        ):
            found = found._replace(groups=read_groups(table, name))
            if columns.categories.pop(name, None):  # Numbers may be a measurement all the same.
                del columns.values[name]
        for kind, column in (("identifiers", found.groups), ("dates", found.times)):
            if column and column.name not in columns.values:
                columns.left_out.setdefault(kind, []).append(column.name)
        return columns, found

    def feature_settings(self) -> dict[str, Any]:
        if self.first_rules:
            return {"case": "ignore", "max_categories": 100, "fewest_rows": 1}
        return {"case": self.case, "max_categories": self.max_categories, "missing": self.missing}
