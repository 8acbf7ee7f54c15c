"""A run's preprocessing, certificate and flags as one module, from raw numbers in float64."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hkr.certificates import Certifier
from hkr.data import (
    ArrayPreprocessing,
    ImagePreprocessing,
    Preprocessing,
    TablePreprocessing,
    flags,
    quantities,
)
from hkr.decisions.calibration import Calibration
from hkr.export.certifying import OUTPUTS, Certifying

FLAG_BITS = {flags.FAR: 1, flags.FILLED: 2, flags.UNKNOWN: 4, flags.UNREADABLE: 8}


class RawCertifying(nn.Module):
    """From samples to its `outputs`. A row holds its numbers, then the index of each category or −1."""

    def __init__(
        self, certifier: Certifier, preprocessing: Preprocessing, calibration: Calibration | None
    ) -> None:
        super().__init__()
        self.certifying, self.preprocessing = Certifying(certifier, portable=True), preprocessing
        self.calibration = calibration
        self.outputs = (*OUTPUTS, *["probabilities"] * bool(calibration), "flag")

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        step = self.preprocessing
        marks: dict[str, Tensor] = {}
        if isinstance(step, TablePreprocessing):
            inputs, marks = _encoded(raw, step)
        else:
            inputs = _scaled(raw, step) if isinstance(step, ImagePreprocessing) else _standardised(raw, step)
        marks[flags.UNREADABLE] = (inputs * 0 != 0).flatten(1)
        if step.ranges and quantities.names(step):
            far = step.ranges.far.outside(quantities.measure_tensor(inputs, step), _constant)
            marks[flags.FAR] = far & ~marks[flags.FILLED] if flags.FILLED in marks else far
        flag: Any = sum(FLAG_BITS[cause] * mask.any(1).long() for cause, mask in marks.items())
        answers = self.certifying(inputs)
        probabilities = [self.calibration.probabilities(answers[0])] if self.calibration else []
        return (*answers, *probabilities, flag)


def _encoded(raw: Tensor, table: TablePreprocessing) -> tuple[Tensor, dict[str, Tensor]]:
    count, parts, marks = len(table.numeric), [], {}
    if count:
        numbers = raw[:, :count]
        means, scales = (_constant([getattr(f, key) for f in table.numeric]) for key in ("mean", "scale"))
        marks[flags.FILLED] = numbers != numbers
        parts.append(((numbers - means) / scales).float().masked_fill(marks[flags.FILLED], 0))
    for column, feature in enumerate(table.categorical, start=count):
        parts.append((raw[:, column, None] == _constant(range(len(feature.categories)))).float())
    if table.categorical:
        marks[flags.UNKNOWN] = raw[:, count:] < 0
    return torch.cat(parts, 1), marks


def _scaled(pixels: Tensor, image: ImagePreprocessing) -> Tensor:
    low, high = image.bounds
    return pixels.float() / ((2**image.bits - 1) / (high - low)) + low


def _standardised(values: Tensor, array: ArrayPreprocessing) -> Tensor:
    if array.scale:
        along_first = (-1,) + (1,) * (len(array.shape) - 1)
        values = (values - _constant(array.mean).reshape(along_first)) / _constant(array.scale).reshape(
            along_first
        )
    return values.float()


def _constant(values: object) -> Tensor:
    return torch.tensor(np.array(values, np.float64).tolist(), dtype=torch.float64)
