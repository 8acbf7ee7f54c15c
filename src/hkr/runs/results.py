"""What a run measured: its metrics and tables. Reading them loads no model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hkr.files import read_columns, write_columns
from hkr.runs.folder import METRICS, read_mapping, write_json
from hkr.runs.stored_config import read_config

Table = dict[str, list[str]]


@dataclass(frozen=True)
class Results:
    path: Path
    config: dict[str, Any]
    metrics: dict[str, Any]
    _tables: dict[str, Table | None] = field(default_factory=dict, repr=False)

    def table(self, name: str) -> Table | None:
        """The columns of NAME.csv as text, or None if the run has no such file."""
        if name not in self._tables:
            path = self.path / f"{name}.csv"
            self._tables[name] = read_columns(path) if path.is_file() else None
        return self._tables[name]


def write_results(folder: Path, metrics: Mapping[str, Any], tables: Mapping[str, Mapping[str, Any]]) -> None:
    """Write metrics.json, and the columns of `tables[NAME]` to NAME.csv."""
    for name, columns in tables.items():
        write_columns(folder / f"{name}.csv", columns)
    write_json(folder / METRICS, metrics)


def read_results(folder: Path) -> Results:
    return Results(folder, read_config(folder), read_mapping(folder / METRICS))
