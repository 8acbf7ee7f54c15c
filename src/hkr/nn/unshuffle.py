"""The pixel unshuffle for signals, which torch lacks."""

import torch
from torch import Tensor


class Unshuffle1d(torch.nn.Module):
    """Moves each run of `factor` steps into the channels: (N, C, L) to (N, C·factor, L/factor).

    It only rearranges values, so it shortens a signal and loses nothing.
    """

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(2, (-1, self.factor)).transpose(2, 3).flatten(1, 2)

    def extra_repr(self) -> str:
        return str(self.factor)
