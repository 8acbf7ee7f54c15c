"""What a run remembers of its data: which samples lay in which split, and a hash of them all."""

import hashlib
import json
from pathlib import Path

from hkr.data import Dataset
from hkr.errors import InputError
from hkr.files import write_text
from hkr.runs.folder import SPLITS, read_mapping


def remember(folder: Path, dataset: Dataset) -> None:
    """Write splits.json, before training starts."""
    ids = {"train": dataset.train.ids, "val": dataset.val.ids, "test": dataset.test.ids}
    write_text(folder / SPLITS, json.dumps({"data_hash": data_hash(dataset), **ids}) + "\n")


def require_same_data(folder: Path, dataset: Dataset, advice: str = "It cannot be resumed.") -> None:
    """Refuse data that differs from the run's in any value, label, id or split. Format 1 has no hash."""
    if (folder / SPLITS).is_file() and stored_data_hash(folder) != data_hash(dataset):
        raise changed_data(folder, advice)


def stored_data_hash(folder: Path) -> str | None:
    return read_mapping(folder / SPLITS).get("data_hash") if (folder / SPLITS).is_file() else None


def changed_data(folder: Path, advice: str) -> InputError:
    return InputError(f"The data of the run in {folder} has changed since it was trained on. {advice}")


def data_hash(dataset: Dataset) -> str:
    # The last digits of sums and logarithms may differ between machines, and the ranges follow from the rest.
    stored = dataset.preprocessing.model_dump_json(exclude={"ranges"})
    preprocessing = json.loads(stored, parse_float=lambda number: f"{float(number):.9g}")
    parts = [split.digest() for split in (dataset.train, dataset.val, dataset.test)]
    return hashlib.sha256(json.dumps([dataset.classes, preprocessing, parts]).encode()).hexdigest()
