"""Probabilities from scores. At the end of a network, certificates use the scores before them."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hkr.ops.base import Constants, Operation, Shape
from hkr.ops.norms import EPSILON


class Normalising(Operation):
    arguments = ("dim",)
    dim: Any

    def axis(self, shape: Shape) -> int:
        """Of a batch of samples of this shape. Without a `dim`, torch chooses by the number of axes."""
        return (int(len(shape) not in (0, 2)) if self.dim is None else self.dim) % (len(shape) + 1)

    def check(self, *before: Shape) -> None:
        if self.axis(before[0]) == 0:
            raise ValueError("it mixes the samples of a batch")

    def steepest(self, classes: int) -> float:
        raise NotImplementedError

    def constants(self, before: Shape, after: Shape) -> Constants:
        classes = before[self.axis(before) - 1]
        rounding = 4 * (classes + 16) * EPSILON
        return Constants(self.steepest(classes), rounding, rounding * math.sqrt(math.prod(after)))

    def _logarithms(self, x: Tensor) -> Tensor:
        axis = self.axis(x.shape[1:])
        shifted = x - x.amax(axis, keepdim=True)
        return shifted - torch.exp(shifted).sum(axis, keepdim=True).log()


class Softmax(Normalising, nn.Softmax, stored_as="torch.Softmax"):
    def forward(self, input: Tensor) -> Tensor:
        return input.softmax(self.axis(input.shape[1:]))

    def portable(self, *inputs: Tensor) -> Tensor:
        return self._logarithms(inputs[0]).exp()

    def steepest(self, classes: int) -> float:
        return 0.5  # The Jacobian diag(p) − ppᵀ is the covariance of a one-hot vector.


class LogSoftmax(Normalising, nn.LogSoftmax, stored_as="torch.LogSoftmax"):
    def forward(self, input: Tensor) -> Tensor:
        return input.log_softmax(self.axis(input.shape[1:]))

    def portable(self, *inputs: Tensor) -> Tensor:
        return self._logarithms(inputs[0])

    def steepest(self, classes: int) -> float:
        return math.sqrt(classes)  # The Jacobian I − 1pᵀ is a projection, with the norm of 1pᵀ.
