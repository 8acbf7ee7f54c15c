"""What the dense and convolutional layers share: a weight that is derived anew at every call."""

from typing import TypeVar

import torch
from torch import Tensor

from hkr.nn.constraints import MatrixConstraint, orthonormal_rows

Plain = TypeVar("Plain", bound=torch.nn.Module)


class ConstrainedLayer(torch.nn.Module):
    """`weight` is the free parameter; `constrained_weight()` is what the layer applies."""

    weight: Tensor
    bias: Tensor | None
    constraint: MatrixConstraint

    def constrained_weight(self, exact: bool = False) -> Tensor:
        """The weight that the layer applies. `exact` derives it in float64, for freezing."""
        dtype = torch.float64 if exact else torch.promote_types(self.weight.dtype, torch.float32)
        with torch.autocast(self.weight.device.type, enabled=False):
            return self._constrain(self.weight.to(dtype), exact).to(self.weight.dtype)

    def matrix_shapes(self) -> dict[Tensor, tuple[int, ...]]:
        """The constrained parameters, each with the shape of the matrices that it holds."""
        return {self.weight: tuple(self.weight.shape)}

    def _constrain(self, weight: Tensor, exact: bool) -> Tensor:
        raise NotImplementedError

    def _copy_into(self, plain: Plain) -> Plain:
        plain.weight = torch.nn.Parameter(self.constrained_weight(exact=True).contiguous())
        plain.bias = self.bias  # type: ignore[assignment]
        return plain


def random_orthogonal(*shape: int) -> Tensor:
    """Uniformly drawn matrices with orthonormal rows or, if they are tall, columns."""
    *batch, rows, columns = shape
    wide = orthonormal_rows(torch.randn(*batch, min(rows, columns), max(rows, columns), dtype=torch.float64))
    return wide if rows <= columns else wide.mT
