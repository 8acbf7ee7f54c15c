"""Many small orthogonal networks, run as one batch of matrix products."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from hkr.fit.selection.candidates import Candidate, Effort
from hkr.fit.selection.encoding import Encoding
from hkr.fit.selection.problem import Problem


class Networks(nn.Module):
    """A network for each entry of `candidates`: curves, orthogonal layers with HalfAbs, and a linear head.

    It maps rows (B, D) to scores (networks, outputs, B). Every parameter has the networks on its first axis.
    """

    def __init__(
        self, problem: Problem, candidates: Sequence[Candidate], effort: Effort, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.candidates = candidates
        self.encoding = Encoding(problem, candidates, effort)
        count, width, features, x = len(candidates), effort.width, len(self.encoding.columns), problem.x
        draws = x.new_empty(count, max(width, features), min(width, features)).normal_(generator=generator)
        first = torch.linalg.qr(draws).Q
        identities = (torch.eye(width).to(x).repeat(count, 1, 1) for _ in range(effort.depth - 1))
        self.matrices = nn.ParameterList(
            [(first if width > features else first.mT).contiguous(), *identities]
        )
        self.biases = nn.Parameter(x.new_zeros(count, effort.depth, width, 1))
        self.head = nn.Parameter(x.new_zeros(count, problem.outputs, width))
        self.offsets = nn.Parameter(x.new_zeros(count, problem.outputs, 1))
        self.temperatures = self.each("temperature")
        # Added to a unit before its sign is taken, so that only the folded ones change theirs.
        self._unfolded = 1e30 * ((torch.arange(width) < width // 2)[:, None] + self.each("additive"))

    def each(self, setting: str) -> Tensor:
        """A setting of every network's candidate, as (networks, 1, 1)."""
        return self.head.new_tensor([getattr(one, setting) for one in self.candidates]).view(-1, 1, 1)

    def weights(self) -> list[Tensor]:
        first, *later = self.matrices
        return [first * self.encoding.gains, *later]

    def forward(self, x: Tensor) -> Tensor:
        values = self.first_layer(x)
        for depth in range(1, len(self.matrices)):
            values = torch.baddbmm(self.biases[:, depth], self.matrices[depth], self._half_abs(values))
        return torch.baddbmm(self.offsets, self.head, self._half_abs(values))

    def first_layer(self, x: Tensor) -> Tensor:
        curves, others = self.encoding(x)
        for_curves, for_others = self.weights()[0].split([curves.shape[1], len(others)], dim=2)
        values = torch.baddbmm(self.biases[:, 0], for_curves, curves)
        return values + (for_others.flatten(0, 1) @ others).view_as(values) if len(others) else values

    def _half_abs(self, values: Tensor) -> Tensor:
        return values * (values.detach() + self._unfolded).sign_()

    def first_bounds(self) -> Tensor:
        """(networks,): the Lipschitz bound of the curves and the first layer, and so of all but the head."""
        first = self.weights()[0] * self.encoding.speeds()[:, None]
        return torch.linalg.eigvalsh(first @ first.mT)[:, -1].clamp_min(1e-24).sqrt()

    def slope_rows(self) -> Tensor:
        """(networks, outputs, K): two rows' distance bounds the slope of their scores' difference."""
        through = (
            reduce(torch.matmul, [self.head, *reversed(self.weights())]) * self.encoding.speeds()[:, None]
        )
        bounded, is_additive = self.head * self.first_bounds()[:, None, None], self.each("additive")
        return torch.cat([through * is_additive, bounded * (1 - is_additive)], dim=2)

    @torch.no_grad()
    def constrain(self) -> None:
        """Limit the slopes of the curves and the head. The optimiser keeps the matrices orthogonal."""
        self.encoding.constrain()
        self.head.div_(self.head.norm(dim=2, keepdim=True).clamp_min_(1))
