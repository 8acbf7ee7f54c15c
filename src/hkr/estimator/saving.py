"""A fitted estimator as a run, in memory and in a folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from hkr.certificates import Certifier
from hkr.decisions.calibration import Calibration
from hkr.estimator.rows import Learned
from hkr.fit.config import FitConfig
from hkr.fit.selection import Selection
from hkr.graph import freeze
from hkr.runs import folder as run_folder
from hkr.runs.model_file import save_model
from hkr.runs.results import write_results
from hkr.runs.run import Run
from hkr.runs.stored_config import CONFIG_VERSION

_COMPARED_ROWS = 256


def as_run(selection: Selection, learned: Learned, classes: Sequence[str], config: FitConfig) -> Run:
    """It has no folder and no data. There is no test split, so its metrics hold no accuracy."""
    features = learned.preprocessing
    model = freeze(selection.network, features.shape, samples=learned.samples.inputs(slice(_COMPARED_ROWS)))
    certifier = Certifier(model, features.shape)
    metrics = {
        "lipschitz_bound": certifier.bound,
        "norm": certifier.norm,
        "units": features.units,
        "classes": list(classes),
        "train_samples": len(learned.samples),
        "notes": learned.notes,
        "selection": selection.account(),
    }
    stored = {"config_version": CONFIG_VERSION, **config.model_dump(mode="json", exclude_defaults=True)}
    calibration = Calibration(selection.scale, torch.zeros(certifier.outputs, dtype=torch.float64))
    return Run(Path(), list(classes), model, certifier, features, metrics, stored, calibration)


def save_run(run: Run, candidates: Mapping[str, Any], folder: Path, overwrite: bool) -> None:
    model: Any = run.model
    with run_folder.writing_run(folder, run.config, resume=False, overwrite=overwrite) as work:
        save_model(work, model, run.classes, run.preprocessing, run.calibration)
        write_results(work, run.metrics, {"selection": candidates})
