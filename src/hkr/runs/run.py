"""A finished run, opened for use."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hkr import data
from hkr.certificates import Certifier
from hkr.data import quantities
from hkr.decisions.calibration import Calibration
from hkr.decisions.rule import at_least_cost, describe_decision, log_costs
from hkr.decisions.sets import Conformity, PredictionSets
from hkr.decisions.settings import DecisionKeys, SetKeys
from hkr.errors import InputError
from hkr.runs.certifying import FlaggedCertificate, certificate_columns, certify_samples
from hkr.runs.folder import verify
from hkr.runs.model_file import invalid_model, read_model, refuse_newer_format
from hkr.runs.recalling import recall_dataset
from hkr.runs.results import read_results
from hkr.schema import parse
from hkr.tolerances.judge import Judge
from hkr.tolerances.tolerance import Tolerance

_NO_PROBABILITIES = "This run is of format 1, and has no probabilities. Train it again to get them."


@dataclass(frozen=True)
class Run:
    """`model` is frozen, and takes batches in the shape and units of `preprocessing`.

    `calibration` turns its scores into probabilities, and `conformity` is what prediction sets need.
    """

    path: Path
    classes: list[str]
    model: nn.Module = field(repr=False)
    certifier: Certifier = field(repr=False)
    preprocessing: data.Preprocessing = field(repr=False)
    metrics: dict[str, Any] = field(repr=False)
    config: dict[str, Any] = field(repr=False)
    calibration: Calibration | None = field(default=None, repr=False)
    conformity: Conformity | None = field(default=None, repr=False)

    def certify(self, raw: Any, tolerance: Any = None, **options: Any) -> FlaggedCertificate:
        """Certify a folder, image, table or array, given as a path or in memory, as `hkr certify` does.

        `options` are that command's keys, such as `label`, `skip_unreadable`, `threshold` and `coverage`.
        With a `tolerance`, or the run's own, the result has a `verdict` for each sample.

        >>> result = hkr.load("outputs/wine").certify("new.csv", tolerance={"alcohol": 0.2})
        >>> result.radius[result.flags == ""].mean(), (result.verdict == "proved").mean()
        """
        run = self.deciding(parse(SetKeys, {key: options.pop(key, None) for key in SetKeys.model_fields}))
        judge = run.judge(tolerance)
        chunks = data.read(raw, self.preprocessing, self.classes, parse(data.ReadOptions, options))
        return FlaggedCertificate.joined([run.certify_samples(chunk, judge) for chunk in chunks])

    def certify_samples(self, samples: data.Samples, judge: Judge | None = None) -> FlaggedCertificate:
        """As `certify`, for samples that are already read."""
        return certify_samples(self.certifier, samples, judge, self.calibration, self.sets)

    def columns(self, samples: data.Samples, certificate: FlaggedCertificate) -> dict[str, list[Any]]:
        """All that `hkr certify` writes for these samples, by column. None is an empty cell."""
        columns = certificate_columns(samples, certificate, self.classes)
        if isinstance(table := self.preprocessing, data.TablePreprocessing):
            leeway = table.leeway(samples.inputs().numpy(), certificate.radius.numpy())
            for feature, cells in zip(
                table.numeric, np.ma.masked_array(leeway, np.isnan(leeway)).T, strict=True
            ):
                columns[f"leeway {feature.name}"] = cells.tolist()
        return columns

    def deciding(self, keys: DecisionKeys) -> "Run":
        """The same run under another threshold, costs or coverage. A key that is None stays as it is."""
        given = {
            key: value for key in SetKeys.model_fields if (value := getattr(keys, key, None)) is not None
        }
        if given and not self.calibration:
            raise InputError(f"{next(iter(given))} needs probabilities. {_NO_PROBABILITIES}")
        run = replace(self, config=self.config | given)
        if given.keys() - DecisionKeys.model_fields and not self.conformity:
            raise InputError(
                "Prediction sets are calibrated on samples that are kept out of training, and this run kept "
                "none. Train with coverage=0.95; any other coverage can be given afterwards."
            )
        if self.calibration and (costs := log_costs(keys, self.classes)) is not None:
            shape = self.preprocessing.shape
            model, calibration = at_least_cost(self.model, shape, self.calibration, costs)
            config = run.config | {"threshold": keys.threshold, "costs": keys.costs}
            run = replace(
                run, model=model, certifier=Certifier(model, shape), calibration=calibration, config=config
            )
        return run

    @cached_property
    def sets(self) -> PredictionSets | None:
        """What gives samples their prediction sets, if the run has a coverage."""
        coverage, radius = self.config.get("coverage"), self.config.get("coverage_radius") or 0.0
        if not (coverage and self.calibration and self.conformity):
            return None
        return PredictionSets(self.certifier, self.calibration, self.conformity, coverage, radius)

    @property
    def decision(self) -> str:
        """A sentence on the threshold or the costs by which the model decides."""
        return describe_decision(self.calibration, self.classes) if self.calibration else _NO_PROBABILITIES

    def tolerance(self, given: Any = None) -> Tolerance | None:
        """A number, a dict, a YAML file or text, matched to the model. None is the run's own, "none" none."""
        return Tolerance.of(self.config.get("tolerance") if given is None else given, self.preprocessing)

    def judge(self, tolerance: Any = None) -> Judge | None:
        """What gives samples their verdicts, if there is a `tolerance` or the run has its own."""
        matched = self.tolerance(tolerance)
        return Judge(self.certifier, matched, self.classes) if matched else None

    def dataset(self) -> data.Dataset:
        """The run's own three splits, read again from where its config says. Changed data is refused."""
        return recall_dataset(self)


def load(path: str | os.PathLike[str], **decision: Any) -> Run:
    """Open a finished run folder. The bound is computed anew from its weights.

    Args:
        path: The folder, which is left as it is.
        decision: `threshold` or `costs`, `coverage` and `coverage_radius`, in place of the run's own. The
            model follows them, and so its radii, verdicts, attacks and exports.

    Example:
        >>> hkr.load("outputs/churn", threshold=0.3).certify("new.csv").prediction
    """
    keys = parse(SetKeys, decision)
    folder = Path(path).expanduser().absolute()
    refuse_newer_format(folder)
    verify(folder)
    model, description = read_model(folder)
    try:
        certifier = Certifier(model, description.preprocessing.shape)
        certifier.graph(torch.zeros(1, *certifier.input_shape, dtype=torch.float64))  # torch's own checks
    except Exception as error:
        raise invalid_model(folder, error) from None
    if max(2, certifier.outputs) != len(description.classes):
        raise invalid_model(folder, f"{certifier.outputs} score(s) for {len(description.classes)} classes")
    calibration = description.calibration.restored() if description.calibration else None
    if calibration and len(calibration.shifts) != certifier.outputs:
        raise invalid_model(folder, "its calibration is not that of its scores")
    results = read_results(folder)
    classes, preprocessing = list(description.classes), description.preprocessing
    if preprocessing.ranges is None:
        preprocessing = preprocessing.model_copy(update={"ranges": quantities.from_moments(preprocessing)})
    elif len(preprocessing.ranges.far.low) != len(quantities.names(preprocessing)):
        raise invalid_model(folder, "its ranges are not those of its input")
    measured = results.metrics, results.config, calibration, description.conformity
    return Run(folder, classes, model, certifier, preprocessing, *measured).deciding(keys)
