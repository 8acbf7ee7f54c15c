"""A sweep: a run folder for each job that Hydra's sweeper asks for, then one table and one plot."""

import itertools
import math
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode

from hkr import reports
from hkr.config.composing import TRAIN, compose_with_origins, refuse_idle_keys, store_typed_defaults
from hkr.config.overrides import quoted, translate
from hkr.config.session import hydra_session
from hkr.config.training import TrainConfig
from hkr.errors import InputError
from hkr.replacing import content, refuse_inside_inputs
from hkr.runs import folder as run_folder
from hkr.runs.results import read_results
from hkr.schema import parse
from hkr.training.processes import is_first_process

_LOGS = ".hydra"
_SWEPT = "swept.json"
_CHECKED_OF_A_SEARCH = 32
_QUIET = (
    "hydra/hydra_logging=none",
    "hydra/job_logging=none",
    "hydra.output_subdir=null",
    "hydra.job.chdir=false",
)


@dataclass(frozen=True)
class Sweep:
    folder: Path
    runs: list[Path]
    summary: str


@dataclass(frozen=True)
class _Job:
    """What a launcher calls, maybe in another process or on another machine."""

    folder: Path
    config_dir: Path | None
    swept_keys: frozenset[str]
    sign: int  # of the figure that a search such as Optuna's is given

    def __call__(self, _: Any) -> float:
        from hkr.training.job import run_job

        hydra = HydraConfig.get()
        overrides, logs = list(hydra.overrides.task), Path(hydra.runtime.output_dir)
        folder, swept = self.place(hydra.job.num, overrides)
        config = parse(TrainConfig, compose_with_origins(TRAIN, overrides, self.config_dir).values)
        if not run_job(config.model_copy(update={"out": folder})):
            return math.nan
        run_folder.write_json(logs / _SWEPT, {"name": folder.name, "values": swept})
        return self.sign * _validation_figure(config, folder)

    def place(self, number: int, overrides: Sequence[str]) -> tuple[Path, dict[str, Any]]:
        """A job's run folder, and its swept values."""
        parsed = OverridesParser.create().parse_overrides(list(overrides))
        swept = {item.key_or_group: _value(item) for item in parsed if item.key_or_group in self.swept_keys}
        text = "_".join(f"{key.rpartition('.')[2]}-{value}" for key, value in swept.items())
        return self.folder / re.sub(r"[^\w.-]+", "_", f"{number:02}_{text}")[:80].rstrip("_."), swept


def sweep(arguments: Sequence[str], config_dir: Path | None) -> Sweep | None:
    """Check every job, then run them. Under a launcher such as torchrun, only the first gets a result."""
    store_typed_defaults()
    with hydra_session(config_dir) as hydra, tempfile.TemporaryDirectory() as scratch:
        overrides = translate(hydra.config_loader, arguments)
        sweeper = hydra.compose_config(TRAIN, overrides, RunMode.MULTIRUN).hydra.sweeper
        listed = [f"{key}={values}" for key, values in (sweeper.get("params") or {}).items()]
        parsed = OverridesParser.create(hydra.config_loader).parse_overrides([*listed, *overrides])
        parsed = list({item.key_or_group: item for item in parsed if not item.is_hydra_override()}.values())
        is_search = "direction" in sweeper
        grid = itertools.product(*map(_alternatives, parsed))
        jobs = list(itertools.islice(grid, _CHECKED_OF_A_SEARCH if is_search else None))
        configs = _checked(jobs, config_dir, is_search)
        folder = _sweep_folder(configs[0], Path(scratch))
        swept_keys = frozenset(item.key_or_group for item in parsed if item.is_sweep_override())
        job = _Job(folder, config_dir, swept_keys, -1 if "minimize" in str(sweeper.get("direction")) else 1)
        if is_first_process() and not is_search:
            for number, config in enumerate(configs):
                run = job.place(number, jobs[number])[0]
                run_folder.check_usable(run, resume=config.resume, overwrite=config.overwrite)
        logs = folder / _LOGS if is_first_process() else Path(scratch)
        for stale in logs.glob(f"*/{_SWEPT}"):
            stale.unlink()
        hydra.multirun(TRAIN, job, [*_QUIET, f"hydra.sweep.dir={quoted(str(logs))}", *overrides], False)
    if not is_first_process():
        return None
    done = map(run_folder.read_mapping, logs.glob(f"*/{_SWEPT}"))
    swept = {folder / job["name"]: job["values"] for job in sorted(done, key=_job_number)}
    return Sweep(folder, list(swept), reports.write_sweep_summary(folder, list(swept), list(swept.values())))


def _alternatives(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    sweep: Any = override.value()
    values = [sweep.start, sweep.end] if override.is_interval_sweep() else override.sweep_string_iterator()
    return [f"{override.get_key_element()}={value}" for value in values]


def _checked(jobs: Sequence[Sequence[str]], config_dir: Path | None, is_search: bool) -> list[TrainConfig]:
    composed = [compose_with_origins(TRAIN, job, config_dir) for job in jobs]
    refuse_idle_keys(composed)
    configs = [parse(TrainConfig, job.values) for job in composed]
    if is_search and not (configs[0].evaluation.validations or configs[0].trainer.check_val_every_n_epoch):
        raise InputError(
            "A search compares its jobs on validation, which evaluation.validations=0 leaves out."
        )
    return configs


def _sweep_folder(config: TrainConfig, scratch: Path) -> Path:
    if config.out is None and config.resume:
        raise InputError("To resume a sweep, name its folder with out=.")
    if not is_first_process():
        return config.out or scratch
    if (out := config.out) is None:
        return run_folder.create_new("sweep")
    if out.is_file() or run_folder.is_finished(out):
        raise InputError(f"out={out} is a file or a finished run, and a sweep needs a folder of its own.")
    run_folder.refuse_inside_finished(out)
    refuse_inside_inputs(out, run_folder.data_paths(config.model_dump()))
    if content(out) and not (config.resume or config.overwrite):
        raise InputError(f"out={out} already exists. Choose another, or add resume=true or overwrite=true.")
    return out


def _validation_figure(config: TrainConfig, run: Path) -> float:
    """That of the weights which the run kept. A search never sees the test split."""
    usual = "val_certified_accuracy" if config.evaluation.radii else "val_balanced_accuracy"
    cells = (read_results(run).table("history") or {}).get(config.model.keep_best or usual, [])
    curve = [float(cell) for cell in cells if cell] or [math.nan]
    return max(curve) if config.model.keep_best else curve[-1]


def _value(override: Override) -> Any:
    value = override.value()
    is_plain = isinstance(value, int | str) or isinstance(value, float) and math.isfinite(value)
    return value if is_plain else override.get_value_element_as_str()


def _job_number(job: dict[str, Any]) -> int:
    return int(job["name"].partition("_")[0])
