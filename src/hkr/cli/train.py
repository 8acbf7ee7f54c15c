"""Train a classifier, certify its test split, and write a run folder with a report.

    hkr train model=hkr_cnn data=mnist
    hkr train data=table data.path=patients.csv data.label=diagnosis
    hkr train -m model.lam=0,1,10,50 seed=0,1,2

-m sweeps over the values after a key, --cfg job prints the config with each value's origin, and
--config-dir DIR adds your own config files. Any key of Lightning's Trainer works as trainer.KEY.
"""

from collections.abc import Sequence
from pathlib import Path

from hkr import reports, runs
from hkr.config.training import TrainConfig
from hkr.reports.verdict import radius_cautions, verdict_text

Config = TrainConfig


def run(config: TrainConfig) -> None:
    from hkr.training.job import run_job

    if folder := run_job(config):
        metrics = runs.read_results(folder).metrics
        if "audit" in metrics:  # A finished run of format 1 may have been resumed.
            print(verdict_text(metrics["audit"], "test row", radius_cautions(metrics)), end="\n\n")
        print(f"{reports.results_table(metrics)}\n\nRun folder: {folder}")


def run_sweep(overrides: Sequence[str], config_dir: Path | None) -> None:
    from hkr.training.sweep import sweep

    if done := sweep(overrides, config_dir):
        print(f"{done.summary}\n\nSweep folder: {done.folder}")
