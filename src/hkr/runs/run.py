"""A finished run, opened for use."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hkr import data
from hkr.certificates import Certifier
from hkr.data import quantities
from hkr.runs.certifying import FlaggedCertificate, certify_samples
from hkr.runs.folder import verify
from hkr.runs.model_file import invalid_model, read_model, refuse_newer_format
from hkr.runs.recalling import recall_dataset
from hkr.runs.results import read_results
from hkr.schema import parse
from hkr.tolerances.judge import Judge
from hkr.tolerances.tolerance import Tolerance


@dataclass(frozen=True)
class Run:
    """`model` is frozen, and takes batches in the shape and units of `preprocessing`."""

    path: Path
    classes: list[str]
    model: nn.Module = field(repr=False)
    certifier: Certifier = field(repr=False)
    preprocessing: data.Preprocessing = field(repr=False)
    metrics: dict[str, Any] = field(repr=False)
    config: dict[str, Any] = field(repr=False)

    def certify(self, raw: Any, tolerance: Any = None, **options: Any) -> FlaggedCertificate:
        """Certify a folder, image, table or array, given as a path or in memory, as `hkr certify` does.

        `options` are that command's keys, such as `label`, `allow_out_of_range` and `skip_unreadable`.
        With a `tolerance`, or the run's own, the result has a `verdict` for each sample.

        >>> result = hkr.load("outputs/wine").certify("new.csv", tolerance={"alcohol": 0.2})
        >>> result.radius[result.flags == ""].mean(), (result.verdict == "proved").mean()
        """
        judge = self.judge(tolerance)
        chunks = data.read(raw, self.preprocessing, self.classes, parse(data.ReadOptions, options))
        return FlaggedCertificate.joined([certify_samples(self.certifier, chunk, judge) for chunk in chunks])

    def tolerance(self, given: Any = None) -> Tolerance | None:
        """A number, a dict, a YAML file or text, matched to the model. None is the run's own, "none" none."""
        return Tolerance.of(self.config.get("tolerance") if given is None else given, self.preprocessing)

    def judge(self, tolerance: Any = None) -> Judge | None:
        """What gives samples their verdicts, if there is a `tolerance` or the run has its own."""
        matched = self.tolerance(tolerance)
        return matched and Judge(self.certifier, matched, self.classes)

    def dataset(self) -> data.Dataset:
        """The run's own three splits, read again from where its config says. Changed data is refused."""
        return recall_dataset(self)


def load(path: str | os.PathLike[str]) -> Run:
    """Open a finished run folder. The bound is computed anew from its weights."""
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
    results = read_results(folder)
    classes, preprocessing = list(description.classes), description.preprocessing
    if preprocessing.ranges is None:
        preprocessing = preprocessing.model_copy(update={"ranges": quantities.from_moments(preprocessing)})
    elif len(preprocessing.ranges.far.low) != len(quantities.names(preprocessing)):
        raise invalid_model(folder, "its ranges are not those of its input")
    return Run(folder, classes, model, certifier, preprocessing, results.metrics, results.config)
