"""The bridge from a PyTorch classifier to foolbox."""

from typing import Any

import eagerpy
import foolbox
import torch
from torch import Tensor

from hkr.attacks.scores import Classifier


class FoolboxModel(foolbox.Model):
    """Unlike `foolbox.PyTorchModel`, this takes any function to logits and moves nothing to a GPU.

    It has no bounds, since foolbox's are the same for all channels. The attacks clip for themselves.
    """

    def __init__(self, logits: Classifier) -> None:
        self._logits = logits

    @property
    def bounds(self) -> foolbox.types.Bounds:
        return foolbox.types.Bounds(-torch.inf, torch.inf)

    def __call__(self, inputs: Any) -> Any:
        x, restore_type = eagerpy.astensor_(inputs)
        raw: Tensor = x.raw
        return restore_type(eagerpy.astensor(self._logits(raw)))
