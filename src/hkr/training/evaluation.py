"""Everything that a run measures on the test split, which nothing was tuned or stopped on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from hkr.analysis.audit.tally import Tally
from hkr.config.training import TrainConfig
from hkr.data import Dataset, Samples
from hkr.decisions.calibration import Calibration
from hkr.decisions.figures import figures, positive_class
from hkr.decisions.rule import describe_decision
from hkr.decisions.sets import Conformity, PredictionSets
from hkr.fit.certified import CertifiedSamples, capped_by_class
from hkr.fit.deciding import HeldScores, deciding_model
from hkr.runs.baseline_file import save_baseline
from hkr.space import WASSERSTEIN_UNITS
from hkr.tolerances.tolerance import Tolerance
from hkr.training.metrics import Metric, Tables

_GRID = 150
_POINTS_A_CLASS = 1000


def certify_test_split(
    network: nn.Module,
    dataset: Dataset,
    config: TrainConfig,
    held: HeldScores | None,
    reserved: Samples | None = None,
) -> CertifiedSamples:
    """Under the final model. The samples from `reserve_for_sets` calibrate its prediction sets."""
    model, calibration = deciding_model(network, dataset, config, held)
    tolerance = Tolerance.of(config.tolerance, dataset.preprocessing)
    test = CertifiedSamples.of(model, dataset.preprocessing.shape, dataset.test, calibration, tolerance)
    if reserved is None or not config.coverage:
        return test
    conformity = Conformity.of(test.certifier, calibration, reserved)
    sets = PredictionSets(
        test.certifier, calibration, conformity, config.coverage, config.coverage_radius or 0.0
    )
    members = sets(dataset.test, tolerance)
    return replace(test, sets=sets, certificate=replace(test.certificate, prediction_set=members))


def measure_test_split(
    test: CertifiedSamples, dataset: Dataset, config: TrainConfig, callbacks: Sequence[Metric], folder: Path
) -> tuple[dict[str, Any], Tables]:
    """The content of metrics.json, and the columns of each CSV file. The baseline is saved in `folder`."""
    norm, units = test.certifier.norm, dataset.preprocessing.units
    metrics: dict[str, Any] = {
        **all_figures(test, dataset),
        "lipschitz_bound": test.certifier.bound,
        "norm": norm,
        "units": units if norm == "l2" else WASSERSTEIN_UNITS,
        "classes": list(dataset.classes),
        "split": dataset.split,
        "train_samples": len(dataset.train),
        "validation_samples": len(dataset.val),
        "test_samples": len(test.samples),
        "outliers": int((~test.ordinary).sum()),
        "per_class": _per_class(test, dataset.classes),
        "notes": list(dataset.notes),
    }
    if test.samples.groups is not None:
        metrics["test_groups"] = len(np.unique(test.samples.groups))
    if test.calibration:
        metrics["decision"] = describe_decision(test.calibration, dataset.classes)
    if test.sets:
        metrics["prediction_sets"] = test.sets.describe(test.certificate.tolerance)
    if metrics["outliers"]:
        metrics["notes"].append(
            f"Mean radii leave out {metrics['outliers']:,} test sample(s) far outside the training range."
        )
    tables = {"predictions": test.predictions(dataset.classes)}
    for callback in callbacks:
        metrics.update(callback.on_test_certified(test, tables))
    if metrics.get("wasserstein_samples", len(test.samples)) < len(test.samples):
        metrics["notes"].append(
            f"KR and W1 are those of a subsample of {metrics['wasserstein_samples']:,} test samples."
        )
    if norm != "l2" and "wasserstein" in metrics:
        metrics["notes"].append("KR is in pixels here and W1 is over L2 distances, so they do not compare.")
    baseline = None
    if config.evaluation.baseline:
        from hkr.training.baseline import fit_baseline

        linear, held, fitted_on = fit_baseline(dataset, bool(config.model.balance))
        baseline = certify_test_split(linear, dataset, config, held)
        save_baseline(folder, baseline.model, cast(Calibration, baseline.calibration))
        metrics.update(baseline=all_figures(baseline, dataset), baseline_units=units)
        tables["baseline"] = baseline.predictions(dataset.classes)
        if fitted_on < len(dataset.train):
            metrics["notes"].append(
                f"The linear baseline was fitted on a subsample of {fitted_on:,} training samples."
            )
    tally = Tally(dataset.classes)
    tally.add(test.samples, test.certificate, baseline.certificate if baseline else None)
    metrics["audit"] = tally.summary(test.samples.groups)
    if dataset.preprocessing.shape == (2,):
        tables.update(_level_map(test, dataset.classes))
    return metrics, tables


def all_figures(test: CertifiedSamples, dataset: Dataset) -> dict[str, Any]:
    positive = positive_class(np.asarray(dataset.train.labels))
    return figures(test.labels, test.certificate, test.samples.groups, positive) | test.summary()


def _per_class(test: CertifiedSamples, classes: Sequence[str]) -> list[dict[str, Any]]:
    counts, radii = np.bincount(test.labels), test.class_means(test.radii, test.ordinary)
    predicted = np.bincount(test.certificate.prediction.numpy(), minlength=len(classes))
    return [
        {
            "name": classes[index],
            "count": int(counts[index]),
            "accuracy": accuracy,
            "precision": float(round(accuracy * counts[index]) / predicted[index])
            if predicted[index]
            else None,
            "mean_radius": radii.get(index, 0.0),
        }
        for index, accuracy in test.class_means(test.correct).items()
    ]


def _level_map(test: CertifiedSamples, classes: Sequence[str]) -> Tables:
    rows = capped_by_class(test.labels, _POINTS_A_CLASS)
    points = test.samples.inputs(rows)
    low, high = points[torch.from_numpy(test.ordinary[rows])].aminmax(dim=0)
    border = 0.1 * (high - low) + 1e-3
    xs, ys = (
        torch.linspace(a, b, _GRID)
        for a, b in zip((low - border).tolist(), (high + border).tolist(), strict=True)
    )
    grid = torch.cartesian_prod(ys, xs).flip(1)
    levels = test.certifier(grid)
    return {
        "levels": {"x": grid[:, 0], "y": grid[:, 1], "score": levels.score, "prediction": levels.prediction},
        "points": {"x": points[:, 0], "y": points[:, 1], "label": [classes[i] for i in test.labels[rows]]},
    }
