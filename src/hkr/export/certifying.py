"""The module that a file holds: a certifier's own float64 computation."""

import torch
from torch import Tensor, nn

from hkr.certificates import Certifier

# onnxruntime skips a division by any constant that is 1 in float32, as a tight bound can be. This factor
# outweighs that, and a later cast of the radius to float32.
RADIUS_FACTOR = 1 - 2.0**-22

OUTPUTS = ("scores", "radius", "prediction")


class Certifying(nn.Module):
    """From the network's input to `OUTPUTS`."""

    def __init__(self, certifier: Certifier, portable: bool) -> None:
        super().__init__()
        self.frozen, self.evaluate, self.portable = certifier.graph, certifier.evaluate, portable

    def forward(self, input: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores, prediction, radius = self.evaluate(input.double(), self.portable)
        radius = torch.where(_is_float64(input.double()), radius * RADIUS_FACTOR, torch.zeros_like(radius))
        return scores, radius, prediction


def _is_float64(x: Tensor) -> Tensor:
    """Whether a sum and a matrix product keep their last bits. Some runtimes lower the precision unasked.

    The test starts from the input, so that it cannot be worked out beforehand at another precision.
    """
    bit = 2.0**-50
    one = x.flatten(1)[:, :1].abs().add(1).minimum(x.new_ones(()))
    kept = ((one + bit) @ torch.tensor([[1 + bit]], dtype=x.dtype) - one)[:, 0] / bit
    return (kept > 1.5) & (kept < 2.5)
