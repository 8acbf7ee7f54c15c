"""One training job: source, preprocessing, training, frozen model, certificates, run folder, report."""

import logging
from pathlib import Path
from typing import Any

import torch

from hkr import data, reports
from hkr.config.training import TrainConfig
from hkr.runs import folder as run_folder
from hkr.runs.memory import remember
from hkr.runs.model_file import save_model
from hkr.runs.results import write_results
from hkr.training.cross_validation import cross_validate
from hkr.training.evaluation import certify_test_split, measure_test_split
from hkr.training.fit import Training
from hkr.training.preparing import make_training, prepare
from hkr.training.processes import is_first_process
from hkr.training.resuming import is_done, latest_unfinished
from hkr.training.selecting import Selecting
from hkr.training.tracking import log_results, tracking

log = logging.getLogger("hkr")


def run_job(config: TrainConfig) -> Path | None:
    """Run the job that a config describes, and return its finished run folder.

    When a launcher such as torchrun starts several processes, only the first writes; the others get None.
    """
    is_writer = is_first_process()
    folder, reuse = config.out, {"resume": config.resume, "overwrite": config.overwrite}
    if folder and is_writer:
        run_folder.check_usable(folder, **reuse, inputs=run_folder.data_paths(config.model_dump()))
    if config.threads:
        torch.set_num_threads(config.threads)
    whole = data.load(config.data)
    config, dataset, reserved = prepare(as_given := config, whole)
    record = _record(config)
    if config.resume:
        folder = folder or latest_unfinished(record)
        if is_done(folder, record, whole, config.overwrite):
            log.info("The run in %s is already finished.", folder)
            return folder if is_writer else None
    # The folds come first, so that the run is seeded as it is without them.
    folds = {"folds": cross_validate(as_given, whole)} if config.evaluation.folds else {}
    training = make_training(config, dataset)
    if not is_writer:
        training.fit(run_folder.working_folder(folder or Path()) / run_folder.CHECKPOINT)
        return None
    for note in dataset.notes:
        log.info(note)
    folder = folder or run_folder.create_new(f"{config.model.name}_{config.data['source']}")
    with run_folder.writing_run(folder, record, **reuse) as work, tracking(config, work) as logger:
        remember(work, whole)
        seconds = training.fit(work / run_folder.CHECKPOINT, logger)
        metrics = _save_and_measure(work, training, reserved, {"train_seconds": seconds, **folds})
        if config.evaluation.report:
            reports.write_report(work)
        if logger:
            log_results(logger, metrics, work)
    return folder


def _record(config: TrainConfig) -> dict[str, Any]:
    """What config.yaml holds: all that decides the result, with paths that work from any folder."""
    record = config.model_dump(mode="json", exclude={"out", "resume", "overwrite"})
    record["model"]["lam"] = config.model.lam  # JSON has no infinity
    for key, value in record["data"].items():
        if key.endswith(("path", "root")) and isinstance(value, str):
            record["data"][key] = str(Path(value).expanduser().absolute())
    return record


def _save_and_measure(
    folder: Path, training: Training | Selecting, reserved: data.Samples | None, known: dict[str, Any]
) -> dict[str, Any]:
    dataset, history = training.dataset, training.history
    test = certify_test_split(training.network, dataset, training.config, training.held_scores, reserved)
    conformity = test.sets.conformity if test.sets else None
    save_model(folder, test.model, dataset.classes, dataset.preprocessing, test.calibration, conformity)
    metrics, tables = measure_test_split(test, dataset, training.config, training.metrics, folder)
    metrics.update(known, epochs=len(history), threads=torch.get_num_threads())
    columns = dict.fromkeys(key for row in history for key in row)
    tables["history"] = {key: [row.get(key) for row in history] for key in columns}
    more_metrics, more_tables = training.findings()
    write_results(folder, metrics | more_metrics, tables | more_tables)
    return metrics | more_metrics
