"""What the dense and convolutional layers share: a weight that is derived anew at every call."""

from typing import TypeVar

import torch
from torch import Tensor

from hkr.nn.constraints import MatrixConstraint
from hkr.nn.gram_schmidt import orthonormal_rows
from hkr.nn.precision import float64_device, in_float64

Plain = TypeVar("Plain", bound=torch.nn.Module)


class ConstrainedLayer(torch.nn.Module):
    """`weight` is the free parameter; `constrained_weight()` is what the layer applies."""

    weight: Tensor
    bias: Tensor | None
    constraint: MatrixConstraint

    def constrained_weight(self, exact: bool = False) -> Tensor:
        """The weight that the layer applies. `exact` derives it in float64, for freezing."""
        derived = self._constrain(in_working_precision(self.weight, exact), exact)
        return derived.to(self.weight.dtype).to(self.weight.device)

    def matrix_shapes(self) -> dict[Tensor, tuple[int, ...]]:
        """The constrained parameters, each with the shape of the matrices that it holds."""
        return {self.weight: tuple(self.weight.shape)}

    def _constrain(self, weight: Tensor, exact: bool) -> Tensor:
        raise NotImplementedError

    def _copy_into(self, plain: Plain) -> Plain:
        plain.weight = torch.nn.Parameter(self.constrained_weight(exact=True).contiguous())
        plain.bias = self.bias  # type: ignore[assignment]
        return plain


@torch.fx.wrap
def in_working_precision(parameter: Tensor, exact: bool) -> Tensor:
    """In float64 for an exact weight, and otherwise in at least float32."""
    if exact:
        return in_float64(parameter)
    return parameter if parameter.dtype == torch.float64 else parameter.float()


def random_orthogonal(*shape: int) -> Tensor:
    """Uniformly drawn matrices with orthonormal rows or, if they are tall, columns."""
    *batch, rows, columns = shape
    size, device = (*batch, *sorted((rows, columns))), float64_device(torch.get_default_device())
    wide = orthonormal_rows(torch.randn(size, dtype=torch.float64, device=device))
    return wide if rows <= columns else wide.mT
