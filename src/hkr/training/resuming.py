"""Which run `resume=true` continues: only one that was started with the same settings."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hkr.data import Dataset
from hkr.errors import InputError
from hkr.runs.folder import CONFIG, OUTPUTS, is_finished, working_folder
from hkr.runs.memory import require_same_data
from hkr.runs.stored_config import read_config

# These say where and how visibly a run trains, not what it learns.
_FREE_TO_CHANGE = (
    "checkpoint_seconds",
    "cuda_graphs",
    "threads",
    "logger.",
    "trainer.enable_progress_bar",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.strategy",
)


def latest_unfinished(record: Mapping[str, Any]) -> Path:
    """The latest unfinished run under outputs/ with these settings."""
    for config in sorted(OUTPUTS.absolute().glob(f"*/{CONFIG}"), key=lambda path: -path.stat().st_mtime):
        if not is_finished(config.parent) and not any(_differences(read_config(config.parent), record)):
            return config.parent
    raise InputError(f"No unfinished run under {OUTPUTS}/ has these settings. Name the folder with out=.")


def is_done(folder: Path, record: Mapping[str, Any], dataset: Dataset, overwrite: bool) -> bool:
    """Whether nothing is left to resume in `folder`, which may be new. Other settings or data are refused."""
    work = working_folder(folder)
    started = work if (work / CONFIG).is_file() else folder
    if not (started / CONFIG).is_file():
        return False
    finished = started == folder and is_finished(folder)
    for difference in _differences(read_config(started), record):
        if finished and overwrite:
            return False  # a job that an interrupted sweep had not yet replaced
        raise InputError(f"The run in {folder} was started with {difference}, so it cannot be resumed.")
    require_same_data(started, dataset, "Start anew with overwrite=true.")
    return finished


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in {**old, **new}:
        before, now = old.get(key), new.get(key)
        if isinstance(before, Mapping) and isinstance(now, Mapping):
            yield from _differences(before, now, f"{prefix}{key}.")
        elif before != now and not f"{prefix}{key}".startswith(_FREE_TO_CHANGE):
            yield f"{prefix}{key}={before}, not {now}"
