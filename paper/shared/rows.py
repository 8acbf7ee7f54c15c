"""The runs behind a table's row, and the list of them that a later stage reads."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from hkr.files import write_text
from hkr.reports.text import counted
from hkr.runs import Results, read_results
from hkr.schema import Record
from paper.shared.settings import WORK

NOT_RUN = "not run"


class Row(Record):
    """One experiment's runs, a run for each seed. There are none when its data is absent."""

    name: str
    profile: str
    steps: int | None
    runs: list[Path]

    @cached_property
    def results(self) -> list[Results]:
        return [read_results(run) for run in self.runs]

    def metric(self, *keys: str) -> list[float | None] | str:
        """One value of metrics.json, such as ("deepfool", "fooled"), for each seed."""
        values: list[Any] = [results.metrics for results in self.results]
        for key in keys:
            values = [(value or {}).get(key) for value in values]
        return values or NOT_RUN

    def protocol(self) -> dict[str, Any]:
        """The cells that say how long the row was trained."""
        if not self.runs:
            return {"profile": self.profile, "seeds": 0}
        epochs = max(results.metrics["epochs"] for results in self.results)
        return {
            "profile": self.profile,
            "epochs": epochs,
            "steps": self.steps or "all",
            "seeds": len(self.runs),
        }

    def training(self, with_seeds: bool = False) -> str:
        """The same for a figure's title."""
        epochs = counted(self.protocol().get("epochs", 0), "epoch")
        steps = f" of {counted(self.steps, 'step')}" if self.steps else ""
        seeds = f", {counted(len(self.runs), 'seed')}" if with_seeds else ""
        return f"{self.profile} profile, {epochs}{steps}{seeds}"


class _Manifest(Record):
    rows: list[Row]
    # DVC sees only this file, which must therefore change when a network was trained anew.
    train_seconds: list[Any]


def save_rows(stage: str, rows: Sequence[Row]) -> None:
    manifest = _Manifest(rows=list(rows), train_seconds=[row.metric("train_seconds") for row in rows])
    write_text(WORK / f"{stage}.json", manifest.model_dump_json(indent=2))


def load_rows(stage: str) -> dict[str, Row]:
    return {
        row.name: row for row in _Manifest.model_validate_json((WORK / f"{stage}.json").read_bytes()).rows
    }
