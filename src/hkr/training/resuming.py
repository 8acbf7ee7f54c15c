"""Which run `resume=true` continues: only one that was started with the same settings."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hkr.errors import InputError
from hkr.runs.folder import CONFIG, OUTPUTS, is_finished, read_mapping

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


def folder_to_resume(out: Path | None, record: Mapping[str, Any]) -> Path:
    """`out`, which may be new, or else the latest unfinished run under outputs/ with these settings."""
    if out is None:
        started = sorted(OUTPUTS.absolute().glob(f"*/{CONFIG}"), key=lambda path: -path.stat().st_mtime)
        for config in started:
            if not is_finished(config.parent) and not any(_differences(read_mapping(config), record)):
                return config.parent
        raise InputError(f"No unfinished run under {OUTPUTS}/ has these settings. Name the folder with out=.")
    if (out / CONFIG).is_file():
        for difference in _differences(read_mapping(out / CONFIG), record):
            raise InputError(f"The run in {out} was started with {difference}, so it cannot be resumed.")
    return out


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in {**old, **new}:
        before, now = old.get(key), new.get(key)
        if isinstance(before, Mapping) and isinstance(now, Mapping):
            yield from _differences(before, now, f"{prefix}{key}.")
        elif before != now and not f"{prefix}{key}".startswith(_FREE_TO_CHANGE):
            yield f"{prefix}{key}={before}, not {now}"
