"""Lower bounds on weighted sums of the scores over boxes, from the ball and from the relaxation."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from hkr.certificates.bounds import GraphBounds
from hkr.certificates.boxes import tuning
from hkr.certificates.boxes.box import Boxes
from hkr.certificates.boxes.circuit import Circuit
from hkr.certificates.boxes.relaxation import VALUES_AT_ONCE, Relaxation
from hkr.certificates.boxes.sides import influence
from hkr.certificates.radii import Certifier
from hkr.ops.norms import EPSILON


class Effort(NamedTuple):
    """The ranges `refined` before each bend, and the `steps` of ascent on a bound not yet over `enough`."""

    refined: int = 0
    steps: int = 0
    enough: float = 0.0


class Sums(NamedTuple):
    """For each box and `wanted` class k: `base` (N, K) plus the change of score[own] + sign·score[k]."""

    base: Tensor
    wanted: Tensor
    own: Tensor | None
    sign: float = -1.0

    def weights(self, rows: Tensor, others: Tensor) -> Tensor:
        weights = self.base.new_zeros(len(rows), self.base.shape[1]).scatter_(1, others[:, None], self.sign)
        return weights if self.own is None else weights.scatter_(1, self.own[rows, None], 1.0)


class Bounds(NamedTuple):
    """`least` (N, K) for each box and sum. For its worst sum, a box has `slopes` and `influence` (N, D)."""

    least: Tensor
    slopes: Tensor
    influence: Tensor
    passes: Tensor


class Margins:
    """A margin is one class's score less another's. One score f counts as the two scores 0 and f."""

    def __init__(self, certifier: Certifier) -> None:
        self.certifier, self.classes = certifier, max(2, certifier.outputs)
        bounds = GraphBounds(certifier.graph, certifier.input_shape)
        self.circuit = Circuit.of(bounds)
        self.rows_at_once = max(1, 2 * VALUES_AT_ONCE // self.circuit.values)

    def scores(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The scores (N, classes) of flattened points, and twice the bound (N, 1) on their rounding."""
        parts = [
            self.certifier.scores_and_error(part.reshape(len(part), *self.certifier.input_shape))
            for part in points.split(self.rows_at_once)
        ]
        scores, error = map(torch.cat, zip(*parts, strict=True))
        error = 2 * error[:, None] + 4 * EPSILON * scores.detach().abs().amax(1, keepdim=True)
        return torch.nn.functional.pad(scores, (self.classes - scores.shape[1], 0)), error

    def at(self, points: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """The margins (N, classes) of `classes`, infinite over themselves, and a bound on their rounding."""
        scores, error = self.scores(points)
        margins = scores.gather(1, classes[:, None]) - scores
        return margins.scatter(1, classes[:, None], math.inf), 2 * error

    def in_ball(self, boxes: Boxes, classes: Tensor, at_centre: Tensor) -> Tensor:
        """Lower bounds on the margins in the ball around each box, from those `at_centre`."""
        if self.certifier.norm != "l2":
            return at_centre - math.inf
        gaps = self.certifier.gap_bounds
        return at_centre - (gaps if gaps.ndim == 1 else gaps[classes]) * boxes.radius[:, None]

    def relaxed(self, boxes: Boxes, sums: Sums, effort: Effort) -> Bounds:
        """Lower bounds on the wanted sums, and −∞ for the others."""
        slopes, shares = torch.zeros(2, *boxes.lower.shape, dtype=torch.float64)
        found = Bounds(torch.full_like(sums.base, -math.inf), slopes, shares, sums.wanted.sum(1))
        found.passes.mul_(2 + 4 * effort.steps)
        for part, circuit in self._parts(boxes, sums.wanted.any(1)):
            relaxation = Relaxation(circuit, boxes[part], effort.refined)
            found.passes[part] += relaxation.passes
            worst = sums.base.new_full((len(part),), math.inf)
            for pairs in sums.wanted[part].nonzero().split(max(1, VALUES_AT_ONCE // circuit.values)):
                rows, others = pairs.unbind(1)
                weights = sums.weights(part[rows], others)[:, -self.certifier.outputs :]
                base = sums.base[part[rows], others]
                change, slopes = tuning.least(relaxation, weights, rows, effort.steps, effort.enough - base)
                least = (base + change).nan_to_num(-math.inf, -math.inf, -math.inf)
                found.least[part[rows], others] = least
                is_worst = (least == worst.scatter_reduce_(0, rows, least, "amin")[rows]) & (least <= 0)
                if is_worst.any():
                    places = part[rows[is_worst], None], circuit.kept
                    found.slopes[places] = slopes[is_worst]
                    found.influence[places] = influence(relaxation, weights[is_worst], rows[is_worst])
        return found

    def _parts(self, boxes: Boxes, is_wanted: Tensor) -> Iterator[tuple[Tensor, Circuit]]:
        """Rows that fit in memory together and are relaxed in the same way, with a circuit for them."""
        is_moving = boxes.lower < boxes.upper
        # Affine forms take a pass for each moving input, so boxes with about as many go together.
        kinds = (is_moving.sum(1) + 1).log2().long().where(boxes.has_few_sides, -1)
        for kind in kinds[is_wanted].unique().tolist():
            rows = (is_wanted & (kinds == kind)).nonzero()[:, 0]
            circuit = self.circuit.restricted(is_moving[rows].any(0).nonzero()[:, 0])
            at_once = max(1, VALUES_AT_ONCE // (circuit.values << max(0, kind - 2)))
            yield from ((part, circuit) for part in rows.split(min(self.rows_at_once, at_once)))
