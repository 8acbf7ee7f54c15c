"""The activation that has a parameter. Those without one are operations of `hkr.ops`."""

import torch
from torch import Tensor
from torch.nn import functional as F


class ConstPReLU(torch.nn.PReLU):
    """`torch.nn.PReLU` whose slope is held in [−1, 1]."""

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self._slope())

    def frozen_copy(self) -> torch.nn.Module:
        plain = torch.nn.PReLU(self.num_parameters, device="meta")
        plain.weight = torch.nn.Parameter(self._slope())
        return plain

    def _slope(self) -> Tensor:
        # Reflecting at ±1, where clamping would leave a slope that overshot without a gradient.
        reflected = 1 - (torch.remainder(self.weight + 1, 4) - 2).abs()
        return torch.where(self.weight.abs() <= 1, self.weight, reflected)
