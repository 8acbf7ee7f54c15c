"""A run's own splits, read again. Data that has changed is refused."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hkr import data
from hkr.data import cache, splits
from hkr.runs.certifying import certify_samples
from hkr.runs.folder import SPLITS
from hkr.runs.memory import changed_data, require_same_data
from hkr.runs.results import read_results
from hkr.schema import parse

if TYPE_CHECKING:
    from hkr.runs.run import Run

_ADVICE = "Give samples with input=PATH."


def recall_dataset(run: "Run") -> data.Dataset:
    config = run.config.get("data", {})
    if (run.path / SPLITS).is_file():
        dataset = data.load(config, trusted=False)
        require_same_data(run.path, dataset, _ADVICE)
        return dataset
    # Format 1 has no hash. Its splits are drawn again, and its predictions show whether they are the same.
    if config.get("source") == "folder":
        config = {**config, "channels": run.preprocessing.shape[0]}
    dataset = _table(run, config) if config.get("source") == "table" else data.load(config, trusted=False)
    if list(dataset.classes) != run.classes or not _repeats_predictions(run, dataset.test):
        raise changed_data(run.path, _ADVICE)
    return dataset


def _table(run: "Run", config: Mapping[str, Any]) -> data.Dataset:
    """Through the run's own features, since today's rules might choose others."""
    options = parse(data.ReadOptions, {key: config.get(key) for key in ("sheet", "encoding", "decimal")})
    options = options.model_copy(update={"allow_out_of_range": True})
    labels: list[int] = []
    ids: list[str] = []

    def inputs(chunk: data.Samples) -> np.ndarray:
        if chunk.labels is None:
            raise changed_data(run.path, _ADVICE)
        labels.extend(chunk.labels.tolist())
        ids.extend(chunk.ids)
        return chunk.inputs().numpy()

    values = cache.spool(
        map(inputs, data.read(Path(config["path"]), run.preprocessing, run.classes, options))
    )
    settings = {key: config[key] for key in ("test_fraction", "val_fraction", "seed")}
    rows, notes = splits.split(np.array(labels), run.classes, **settings)
    train, val, test = map(data.Samples(values, labels, ids).subset, rows)
    return data.Dataset(train, val, test, tuple(run.classes), run.preprocessing, tuple(notes))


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
