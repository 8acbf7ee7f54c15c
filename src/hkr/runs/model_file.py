"""model.json and model.safetensors: a frozen model with its classes and preprocessing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pydantic
import safetensors.torch
import torch

from hkr.data import Preprocessing
from hkr.decisions.calibration import Calibration
from hkr.decisions.sets import Conformity
from hkr.errors import InputError
from hkr.files import atomic_path
from hkr.graph import Graph, describe, rebuild
from hkr.runs import format_1
from hkr.runs.folder import MODEL, WEIGHTS, read_mapping, write_json
from hkr.schema import Record, parse

FORMAT_VERSION = 2


class StoredCalibration(Record):
    scale: pydantic.PositiveFloat
    shifts: tuple[float, ...]

    @classmethod
    def of(cls, calibration: Calibration) -> "StoredCalibration":
        return cls(scale=calibration.scale, shifts=tuple(calibration.shifts.tolist()))

    def restored(self) -> Calibration:
        return Calibration(self.scale, torch.tensor(self.shifts, dtype=torch.float64))


class ModelFile(Record):
    """It holds no bound: a bound is always computed from the weights."""

    format_version: int
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    graph: dict[str, Any]
    calibration: StoredCalibration | None = None
    conformity: Conformity | None = None


def save_model(
    folder: Path,
    model: Graph,
    classes: Sequence[str],
    preprocessing: Preprocessing,
    calibration: Calibration | None = None,
    conformity: Conformity | None = None,
) -> None:
    description = ModelFile(
        format_version=FORMAT_VERSION,
        classes=tuple(classes),
        preprocessing=preprocessing,
        graph=describe(model),
        calibration=calibration and StoredCalibration.of(calibration),
        conformity=conformity,
    )
    with atomic_path(folder / WEIGHTS) as partial:
        partial.write_bytes(safetensors.torch.save(model.state_dict()))
    write_json(folder / MODEL, description.model_dump(mode="json"))


def refuse_newer_format(folder: Path) -> None:
    version = read_mapping(folder / MODEL).get("format_version") if (folder / MODEL).is_file() else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"The run in {folder} has format version {version}, and this hkr reads up to {FORMAT_VERSION}. "
            "Upgrade to a newer hkr."
        )


def read_model(folder: Path) -> tuple[Graph, ModelFile]:
    content = read_mapping(folder / MODEL)
    try:
        tensors = safetensors.torch.load((folder / WEIGHTS).read_bytes())
        if content.get("format_version") == 1:
            content, tensors = format_1.migrate(content, tensors)
        description = parse(ModelFile, content)
        if description.format_version != FORMAT_VERSION:
            raise ValueError(f"there is no format version {description.format_version}")
        return rebuild(description.graph, tensors), description
    except Exception as error:  # Constructors and torch raise all kinds for arguments that make no sense.
        raise invalid_model(folder, error) from None


def invalid_model(folder: Path, cause: Exception | str) -> InputError:
    reason = f"the key {cause} is missing" if isinstance(cause, KeyError) else " ".join(str(cause).split())
    return InputError(f"{folder / MODEL} does not describe a model for {WEIGHTS}: {reason[:300]}")
