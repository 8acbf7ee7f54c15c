"""`evaluation.folds`: the whole procedure once for each fold, from the preprocessing to the threshold."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hkr import data
from hkr.config.training import TrainConfig
from hkr.data.folds import Fold
from hkr.decisions.figures import figures, positive_class
from hkr.errors import InputError
from hkr.fit.certified import CertifiedSamples
from hkr.reports.text import mean_and_spread
from hkr.runs.folder import CHECKPOINT
from hkr.training.evaluation import certify_test_split
from hkr.training.preparing import make_training, prepare

log = logging.getLogger("hkr")


def cross_validate(config: TrainConfig, whole: data.Dataset) -> dict[str, Any]:
    """The entry "folds" of metrics.json. `config` still has its `auto`s, which each fold resolves anew."""
    total, positive = config.evaluation.folds or 0, positive_class(np.asarray(whole.train.labels))
    models, baselines, sizes = [], [], []
    for number in range(total):
        log.info("Fold %d of %d.", number + 1, total)
        try:
            resolved, dataset, reserved = prepare(config, data.load(config.data, fold=Fold(number, total)))
        except InputError as error:
            raise InputError(f"evaluation.folds={total}, in fold {number + 1}: {error}") from None
        training = make_training(resolved, dataset)
        with tempfile.TemporaryDirectory() as scratch:
            training.fit(Path(scratch) / CHECKPOINT)
        test = certify_test_split(training.network, dataset, resolved, training.held_scores, reserved)
        models.append(_figures(test, positive))
        if config.evaluation.baseline:
            from hkr.training.baseline import fit_baseline

            linear, held, _ = fit_baseline(dataset, bool(resolved.model.balance))
            baselines.append(_figures(certify_test_split(linear, dataset, resolved, held), positive))
        sizes.append(len(dataset.test))
    return {"count": total, "test_samples": sizes, "model": _summary(models), "baseline": _summary(baselines)}


def _figures(test: CertifiedSamples, positive: int) -> dict[str, float]:
    found = figures(test.labels, test.certificate, positive=positive)
    return {name: found[name] for name in found["intervals"]}


def _summary(folds: list[dict[str, float]]) -> dict[str, Any]:
    """A figure that a fold does not define is None there, and in neither the mean nor the deviation."""
    summary = {}
    for name in dict.fromkeys(name for fold in folds for name in fold):
        values = [fold.get(name) for fold in folds]
        mean, spread = mean_and_spread(values)
        summary[name] = {"mean": mean, "std": spread, "values": values}
    return summary
