"""`hkr.train`: the command, for a Python program."""

import os
from pathlib import Path
from typing import Any

import torch

from hkr.config import compose
from hkr.config.composing import TRAIN
from hkr.config.training import TrainConfig
from hkr.fit.seeding import seeded
from hkr.runs import load
from hkr.schema import parse
from hkr.training.job import run_job
from hkr.training.sweep import sweep


def train(
    *overrides: str,
    out: str | os.PathLike[str] | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    multirun: bool = False,
) -> Any:
    """Train, certify the test split and write a run folder, as `hkr train` does.

    Args:
        overrides: The command's `key=value` words, one an argument, without a shell's quotes.
        out: The run folder; by default a new one under outputs/.
        config_dir: The command's `--config-dir`: a folder of your own configs, or a run to repeat.
        multirun: The command's `-m`: sweep over the values listed after a key.

    Returns:
        The `Run`, as from `hkr.load`, or a list of them for a sweep. Of several processes that a
        launcher such as torchrun started, all but the first get None.

    Example:
        >>> run = hkr.train("data=table", "data.path=cases.csv", "data.label=outcome", out="run")
        >>> run.metrics["accuracy"], run.certify("new.csv").radius
    """
    arguments = [*overrides, *([] if out is None else [f"out={Path(out).expanduser().absolute()}"])]
    folder = None if config_dir is None else Path(config_dir).expanduser().absolute()
    threads = torch.get_num_threads()
    try:
        with seeded(0):  # each job sets its own seed
            if multirun:
                done = sweep(arguments, folder)
                return done and [load(run) for run in done.runs]
            run = run_job(parse(TrainConfig, compose(TRAIN, arguments, folder)))
            return run and load(run)
    finally:
        torch.set_num_threads(threads)
