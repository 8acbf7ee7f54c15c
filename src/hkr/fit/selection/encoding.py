"""The learned encoding of a batch of networks: piecewise linear curves of each column, of limited slope."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hkr.fit.selection.candidates import Candidate, Effort
from hkr.fit.selection.knots import place_knots
from hkr.fit.selection.problem import Problem

_RANGE = 3.5  # of a uniform variable whose standard deviation is 1
_ROWS_FOR_MEANS = 2048


class Encoding(nn.Module):
    """Rows (B, D) to E centred features for each network.

    A curve is a sum of ramps, one between each two knots, and `heights` holds what each rises by. The
    features are every numeric column's curves, then the other columns as they are. `gains`, from 0 to 1,
    weigh the features; the first layer applies them, where that is cheaper.
    """

    def __init__(self, problem: Problem, candidates: Sequence[Candidate], effort: Effort) -> None:
        super().__init__()
        self.numeric, self.others = problem.is_numeric.nonzero()[:, 0], (~problem.is_numeric).nonzero()[:, 0]
        # For each feature, the column that it reads and which of that column's curves it is.
        self.columns = torch.cat([self.numeric.repeat_interleave(effort.curves), self.others])
        self.turns = torch.cat([torch.arange(effort.curves).repeat(len(self.numeric)), 0 * self.others])
        self.scale, self.ends = problem.column_scale, problem.x.aminmax(dim=0)
        self.knots = place_knots(problem.x[:, self.numeric], effort.pieces)
        self.widths = self.knots.diff(dim=1)
        self.pieces = (self.widths > 0).sum(1)[:, None, None]
        surveyed = problem.x[:: 1 + len(problem.x) // _ROWS_FOR_MEANS]
        self.mean_ramps, self.means = self._ramps(surveyed).mean(2, keepdim=True), surveyed.mean(0)

        # Heights and what goes with them have the shape (networks, numeric columns, curves, pieces).
        steepness = problem.x.new_tensor([each.steepness for each in candidates]).view(-1, 1, 1, 1)
        self.is_learned = steepness > 0
        straight = (self.widths / self.scale[self.numeric, None])[:, None]
        self.limits = straight * steepness.where(self.is_learned, 1)
        # Learned curves start from the column's ranks, and each takes its own stretch of them.
        turns = torch.arange(effort.curves)[:, None]
        stretches = torch.arange(effort.pieces) * effort.curves // self.pieces == turns
        ranks = self.limits.minimum(_RANGE * effort.curves**0.5 / self.pieces) * stretches
        self.heights = nn.Parameter(ranks.where(self.is_learned, straight * (turns == 0)))
        self.gains = nn.Parameter(problem.x.new_ones(len(candidates), 1, len(self.columns)))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The curves' values (networks, curves, B), and the other columns (others, B), which all share."""
        networks, numeric, curves, _ = self.heights.shape
        values = self.heights.transpose(0, 1).flatten(1, 2) @ (self._ramps(x) - self.mean_ramps)
        values = values.view(numeric, networks, curves, len(x)).transpose(0, 1).flatten(1, 2)
        return values, ((x - self.means) / self.scale).T[self.others]

    def _ramps(self, x: Tensor) -> Tensor:
        rises = x.T[self.numeric, None] - self.knots[:, :-1, None]
        return rises.div_(self.widths.clamp_min(1e-30)[:, :, None]).clamp_(0, 1)

    @torch.no_grad()
    def constrain(self) -> None:
        lengths = self.heights.square().sum(2, keepdim=True).sqrt_()
        self.heights.mul_((self.limits / lengths.clamp_min_(1e-30)).clamp_max_(1))
        self.gains.clamp_(0, 1)

    def slopes(self) -> Tensor:
        """(networks, numeric columns, curves, pieces), by a unit of the input."""
        return self.heights.detach() / self.widths.clamp_min(1e-30)[:, None]

    def speeds(self) -> Tensor:
        """(networks, E): the largest slope of a column's features together, or 0 for a flat feature."""
        slopes = self.slopes()
        numeric = slopes.norm(dim=2, keepdim=True).amax(3) * slopes.any(3)
        return torch.cat([numeric.flatten(1), (1 / self.scale[self.others]).expand(len(slopes), -1)], dim=1)
