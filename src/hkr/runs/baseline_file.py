"""baseline.safetensors: the logistic regression that a run is compared with, also on new data."""

import json
from dataclasses import replace
from pathlib import Path

import safetensors.torch

from hkr.certificates import Certifier
from hkr.decisions.calibration import Calibration
from hkr.decisions.settings import DecisionKeys
from hkr.errors import InputError
from hkr.files import atomic_path
from hkr.graph import Graph, describe, rebuild
from hkr.runs.folder import BASELINE
from hkr.runs.model_file import StoredCalibration
from hkr.runs.run import Run
from hkr.schema import parse


def save_baseline(folder: Path, model: Graph, calibration: Calibration) -> None:
    description = {"graph": describe(model), "calibration": StoredCalibration.of(calibration).model_dump()}
    with atomic_path(folder / BASELINE) as partial:
        partial.write_bytes(safetensors.torch.save(model.state_dict(), {"hkr": json.dumps(description)}))


def read_baseline(run: Run) -> Run | None:
    """The run with its baseline for a model, under the same threshold or costs. Format 1 stored none."""
    if not (path := run.path / BASELINE).is_file():
        return None
    try:
        with safetensors.safe_open(path, "pt") as stored:
            description = json.loads(stored.metadata()["hkr"])
        model = rebuild(description["graph"], safetensors.torch.load(path.read_bytes()))
        calibration = parse(StoredCalibration, description["calibration"]).restored()
        certifier = Certifier(model, run.preprocessing.shape)
    except Exception as error:  # as in `read_model`
        raise InputError(f"{path} does not hold a baseline for this model: {error}") from None
    baseline = replace(run, model=model, certifier=certifier, calibration=calibration, conformity=None)
    return baseline.deciding(
        parse(DecisionKeys, {key: run.config.get(key) for key in DecisionKeys.model_fields})
    )
