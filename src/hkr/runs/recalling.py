"""A run's own splits, read again. Data that has changed is refused."""

from typing import TYPE_CHECKING

import numpy as np

from hkr import data
from hkr.errors import InputError
from hkr.runs.certifying import certify_samples
from hkr.runs.folder import SPLITS
from hkr.runs.memory import changed_data, require_same_data
from hkr.runs.results import read_results

if TYPE_CHECKING:
    from hkr.runs.run import Run

_ADVICE = "Give samples with input=PATH."


def recall_dataset(run: "Run") -> data.Dataset:
    config = run.config.get("data", {})
    if not config:
        raise InputError(f"The run in {run.path} was saved from Python, and has no test split. {_ADVICE}")
    dataset = data.load(config, trusted=False)
    if (run.path / SPLITS).is_file():
        require_same_data(run.path, dataset, _ADVICE)
        return dataset
    # Format 1 has no hash. Its splits are drawn again, and its predictions show whether they are the same.
    if list(dataset.classes) != run.classes or not _repeats_predictions(run, dataset.test):
        raise changed_data(run.path, _ADVICE)
    return dataset


def _repeats_predictions(run: "Run", test: data.Samples) -> bool:
    if (stored := read_results(run.path).table("predictions")) is None:
        return "path" not in run.config["data"]  # built-in data does not change
    labels = [run.classes[label] for label in np.asarray(test.labels)]
    if (stored.get("id"), stored.get("label")) != (test.ids, labels):
        return False
    if test.inputs(slice(1)).shape[1:] != run.preprocessing.shape:
        return False
    scores = certify_samples(run.certifier, test).score.numpy()
    return np.allclose(scores, np.array(stored["score"], float), rtol=1e-5, atol=1e-5)
