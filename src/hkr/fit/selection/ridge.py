"""Linear heads by ridge regression on the classes' indicators, which takes one solve and no training."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hkr.fit.selection.merging import linear
from hkr.fit.selection.problem import Problem


class Ridge:
    """Heads that minimise Σ weight·‖scores − targets‖² + penalty·‖w / gains‖², with a free bias.

    Args:
        problem: Gives the labels and weights.
        features: (N, F), of the problem's rows.
        gains: (F,): the larger, the cheaper a feature's weight. They are scaled so that a row has a mean
            square of 1, which makes the penalty a pure number.
    """

    def __init__(self, problem: Problem, features: Tensor, gains: Tensor) -> None:
        self.problem, self.centre = problem, features.mean(0)
        rows = (features - self.centre) * gains
        size = float(rows.norm(dim=1).square().mean().sqrt()) or 1.0
        self.rows, self.gains = rows.div_(size), gains / size
        self.gram = (self.rows @ self.rows.T).double()

    def heads(self, mask: Tensor, penalties: Sequence[float]) -> Iterator[nn.Linear]:
        """One for each penalty, fitted on the rows of the mask. The system has one unknown for each row."""
        gram, weights = self.gram[mask][:, mask], self.problem.shares[mask] * len(mask)
        sides = F.pad(self._targets(self.problem.y[mask]), (1, 0), value=1.0)
        for penalty in penalties:
            solved = torch.cholesky_solve(sides, torch.linalg.cholesky(gram + (penalty / weights).diag()))
            # With a free bias, the rows' multipliers have the sum 0.
            bias = solved[:, 1:].sum(0) / solved[:, 0].sum()
            multipliers = self.rows.new_zeros(len(mask), len(bias))
            multipliers[mask] = (solved[:, 1:] - solved[:, :1] * bias).float()
            yield self._head(multipliers.T @ self.rows, bias)

    def streamed_head(self, batches: Iterable[tuple[Tensor, Tensor, Tensor]], penalty: float) -> nn.Linear:
        """The same on any number of (features, labels, weights), with one unknown for each feature."""
        width = len(self.gains) + 1
        gram = F.pad(torch.full((width - 1,), penalty, dtype=torch.float64), (1, 0)).diag()
        sides = gram.new_zeros(width, self.problem.outputs)
        for features, y, weights in batches:
            rows = F.pad((features - self.centre) * self.gains, (1, 0), value=1.0)
            weighted = rows.T * weights.float()
            gram += weighted @ rows
            sides += weighted @ self._targets(y).float()
        solved = torch.linalg.solve(gram, sides).T
        return self._head(solved[:, 1:], solved[:, 0])

    def _targets(self, y: Tensor) -> Tensor:
        indicators = F.one_hot(y, self.problem.classes).double()
        return indicators.diff() if self.problem.outputs == 1 else indicators

    def _head(self, weight: Tensor, bias: Tensor) -> nn.Linear:
        weight = weight.double() * self.gains
        return linear(weight, bias - weight @ self.centre.double()).requires_grad_(False)
