"""The bridge from a PyTorch classifier to foolbox."""

from typing import Any

import eagerpy
import foolbox
import torch
from torch import Tensor

from hkr.attacks.scores import Bounds, Classifier


class FoolboxModel(foolbox.Model):
    """Unlike `foolbox.PyTorchModel`, this takes any function to logits and moves nothing to a GPU."""

    def __init__(self, logits: Classifier, bounds: Bounds | None) -> None:
        self._logits = logits
        self._bounds = foolbox.types.Bounds(*(bounds or (-torch.inf, torch.inf)))

    @property
    def bounds(self) -> foolbox.types.Bounds:
        return self._bounds

    def __call__(self, inputs: Any) -> Any:
        x, restore_type = eagerpy.astensor_(inputs)
        raw: Tensor = x.raw
        return restore_type(eagerpy.astensor(self._logits(raw)))
