"""A finished run, opened for use."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hkr import data
from hkr.certificates import Certificate, Certifier
from hkr.errors import InputError
from hkr.runs.folder import verify
from hkr.runs.model_file import invalid_model, read_model, refuse_newer_format
from hkr.runs.results import read_results
from hkr.schema import parse

_SAMPLES_AT_ONCE = 1024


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

    def certify(self, raw: Any, **options: Any) -> Certificate:
        """Certify a folder, image, table or array, given as a path or in memory, as `hkr certify` does."""
        chunks = data.read(raw, self.preprocessing, self.classes, parse(data.ReadOptions, options))
        return Certificate.join([certify_samples(self.certifier, chunk) for chunk in chunks])

    def dataset(self) -> data.Dataset:
        """The data that the run was trained and tested on, read again from where its config says."""
        dataset = data.load(self.config.get("data", {}), trusted=False)
        if list(dataset.classes) != self.classes or dataset.preprocessing != self.preprocessing:
            raise InputError(
                f"The data of {self.path} has changed since the run. Give samples with input=PATH."
            )
        return dataset


def certify_samples(certifier: Certifier, samples: data.Samples) -> Certificate:
    return Certificate.join([certifier(batch) for batch in samples.batches(_SAMPLES_AT_ONCE)])


def load(path: str | os.PathLike[str]) -> Run:
    """Open a finished run folder. The bound is computed anew from its weights."""
    folder = Path(path).expanduser().absolute()
    refuse_newer_format(folder)
    verify(folder)
    model, description = read_model(folder)
    try:
        certifier = Certifier(model, description.preprocessing.shape)
        certifier.layers(torch.zeros(1, *certifier.input_shape, dtype=torch.float64))  # torch's own checks
    except Exception as error:
        raise invalid_model(folder, error) from None
    if max(2, certifier.outputs) != len(description.classes):
        raise invalid_model(folder, f"{certifier.outputs} score(s) for {len(description.classes)} classes")
    results = read_results(folder)
    classes = list(description.classes)
    return Run(folder, classes, model, certifier, description.preprocessing, results.metrics, results.config)
