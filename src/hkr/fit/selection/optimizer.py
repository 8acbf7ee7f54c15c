"""The step of a batch of networks. `hkr.Muon` has one rate for a parameter; here each network has its own."""

import torch
from torch import Tensor

from hkr.fit.selection.networks import Networks
from hkr.optim.matrix_steps import step_along_manifold

_RATE, _MOMENTUM = 0.1, 0.8


class Optimizer:
    """Muon for the orthogonal matrices and Adam for the rest, at a rate that falls to 0.

    `noise` is the standard error of a gradient over all rows, as a share of its spread over batches.
    """

    def __init__(self, networks: Networks, noise: float) -> None:
        self.networks, encoding = networks, networks.encoding
        is_learned = encoding.is_learned.float()
        # Steep curves have further to go.
        pace = 2 + 2 * networks.each("steepness").clamp(1, 100).log10()[..., None]
        self.rates: dict[Tensor, Tensor | float] = {
            encoding.heights: is_learned * pace / encoding.pieces,
            encoding.gains: 0.3 * is_learned[:, 0],
            networks.biases: 0.3,
            networks.head: 0.6 / networks.head.shape[2] ** 0.5,
            networks.offsets: 0.5 * networks.temperatures,
        }
        sparsity = noise * networks.each("sparsity")
        self.shrinking: dict[Tensor, Tensor] = {
            encoding.heights: sparsity[..., None],
            encoding.gains: sparsity,
        }
        self.parameters = [*networks.matrices, *self.rates]
        self.momenta = {parameter: torch.zeros_like(parameter) for parameter in self.parameters}
        self.squares = {parameter: torch.zeros_like(parameter) for parameter in self.rates}
        self.steps = 0

    def step(self, loss: Tensor, progress: float) -> None:
        gradients = torch.autograd.grad(loss, self.parameters)
        rate, self.steps = _RATE * (1 - progress), self.steps + 1
        with torch.no_grad():
            for parameter, gradient in zip(self.parameters, gradients, strict=True):
                momentum = self.momenta[parameter].lerp_(gradient, 1 - _MOMENTUM)
                if parameter in self.rates:
                    self._adam(parameter, gradient, momentum, rate * self.rates[parameter])
                else:
                    _turn(parameter, gradient.lerp(momentum, _MOMENTUM), rate)
        self.networks.constrain()

    def _adam(self, parameter: Tensor, gradient: Tensor, momentum: Tensor, rate: Tensor | float) -> None:
        squares = self.squares[parameter].lerp_(gradient.square(), max(0.02, 1 / self.steps))
        # Half of the size is the network's mean, so entries that few rows reach move more slowly.
        sizes = squares.lerp(squares.mean(tuple(range(1, squares.ndim)), keepdim=True), 0.5)
        parameter.addcdiv_(momentum * rate, sizes.sqrt_().add_(1e-10), value=-1)
        if parameter in self.shrinking:
            pull = rate * self.shrinking[parameter]
            parameter.sub_(parameter.clamp(-pull, pull))


def _turn(matrices: Tensor, direction: Tensor, rate: float) -> None:
    if matrices.shape[1] > matrices.shape[2]:
        matrices, direction = matrices.mT, direction.mT
    matrices.sub_(step_along_manifold(matrices, direction, rate))
