"""The Householder activation (Singla and others, 2022)."""

from torch import Tensor

from hkr.ops.base import Constants, Operation, Shape
from hkr.ops.norms import EPSILON


class Reflection(Operation, stored_as="hkr.Reflection"):
    """Mirrors each vector along the last axis that lies on the positive side of its plane."""

    normals: Tensor

    def __init__(self, normals: Tensor) -> None:
        super().__init__()
        self.register_buffer("normals", normals)

    def forward(self, input: Tensor) -> Tensor:
        normals = self.normals.to(input.dtype)
        heights = (input * normals).sum(-1, keepdim=True).relu()
        return input - heights * (2 * normals / (normals * normals).sum(-1, keepdim=True))

    def check(self, *before: Shape) -> None:
        lengths = self.normals.double().norm(dim=-1)
        if self.normals.shape != before[0] or not ((lengths > 0.5) & (lengths < 2)).all():
            raise ValueError(f"it needs normals of about unit length, in the shape {before[0]}")

    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(1.0, 4 * (before[-1] + 4) * EPSILON)
