"""`hkr train -m`: a run folder for each combination of values, then one table and one plot."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from hkr import reports, training
from hkr.cli import settings
from hkr.cli.output import output_folder
from hkr.cli.overrides import for_hydra
from hkr.errors import InputError
from hkr.runs.folder import check_usable, create_new, data_paths
from hkr.schema import parse
from hkr.training.config import TrainConfig
from hkr.training.processes import is_first_process


@dataclass(frozen=True)
class _Job:
    """What a launcher calls, maybe in another process or on another machine."""

    folders: Sequence[Path]

    def __call__(self, config: DictConfig) -> None:
        training.train({**settings.resolved(config), "out": self.folders[HydraConfig.get().job.num]})


def sweep(arguments: Sequence[str], config_dir: Path | None) -> None:
    with settings.hydra_session(config_dir) as hydra, tempfile.TemporaryDirectory() as scratch:
        overrides = settings.translate(hydra, arguments)
        parser = OverridesParser.create(hydra.config_loader)
        parsed = parser.parse_overrides(
            [item for item in overrides if not item.lstrip("+").startswith("hydra")]
        )
        [jobs] = BasicSweeper.split_arguments(parsed, None)
        # Every job is checked before the first one starts.
        configs = [
            parse(TrainConfig, settings.resolved(hydra.compose_config("config", job, RunMode.RUN)))
            for job in jobs
        ]
        swept_keys = {override.key_or_group for override in parsed if override.is_sweep_override()}
        swept = [
            {o.key_or_group: _value(o) for o in parser.parse_overrides(job) if o.key_or_group in swept_keys}
            for job in jobs
        ]
        folder = _sweep_folder(configs[0], Path(scratch))
        folders = [folder / _job_name(number, values) for number, values in enumerate(swept)]
        if is_first_process():
            for config, job_folder in zip(configs, folders, strict=True):
                check_usable(job_folder, resume=config.resume, overwrite=config.overwrite)
        logs = for_hydra(f"out={folder / '.hydra' if is_first_process() else scratch}", lambda _: False)
        quiet = [
            "hydra/hydra_logging=none",
            "hydra/job_logging=none",
            "hydra.output_subdir=null",
            "hydra.job.chdir=false",
        ]
        hydra.multirun(
            "config", _Job(folders), [*quiet, logs.replace("++out", "hydra.sweep.dir", 1), *overrides], False
        )
    if is_first_process():
        print(f"{reports.write_sweep_summary(folder, folders, swept)}\n\nSweep folder: {folder}")


def _sweep_folder(config: TrainConfig, scratch: Path) -> Path:
    if config.out is None and config.resume:
        raise InputError("To resume a sweep, name its folder with out=.")
    if not is_first_process():
        return config.out or scratch
    if config.out is None:
        return create_new("sweep")
    if config.resume or config.overwrite or not any(config.out.glob("*")):
        return output_folder(config.out, "sweep", overwrite=True, inputs=data_paths(config.model_dump()))
    raise InputError(
        f"out={config.out} already exists. Choose another, or add resume=true or overwrite=true."
    )


def _value(override: Any) -> Any:
    value = override.value()
    return value if isinstance(value, int | float | str) else override.get_value_element_as_str()


def _job_name(number: int, values: dict[str, Any]) -> str:
    settings_text = "_".join(f"{key.rpartition('.')[2]}-{value}" for key, value in values.items())
    return re.sub(r"[^\w.-]+", "_", f"{number:02}_{settings_text}")[:80].rstrip("_.")
