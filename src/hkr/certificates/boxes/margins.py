"""Lower bounds on weighted sums of the scores over boxes, from the ball and from the relaxation."""

import math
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
    """How many ranges are `refined` before each bend, and the `steps` of ascent on each bound."""

    refined: int = 0
    steps: int = 0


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

    def relaxed(
        self, boxes: Boxes, own: Tensor | None, sign: float, wanted: Tensor, base: Tensor, effort: Effort
    ) -> Bounds:
        """Bounds on `base` (N, classes) plus the change of score[own] + sign·score[k], for the `wanted` k."""
        circuit = self.circuit.restricted((boxes.lower < boxes.upper).any(0).nonzero()[:, 0])
        found = Bounds(
            torch.full_like(base, -math.inf),
            *torch.zeros(2, *boxes.lower.shape, dtype=torch.float64),
            torch.ones(len(boxes), dtype=torch.int64),
        )
        at_once = max(1, VALUES_AT_ONCE // circuit.values)
        for part in (
            wanted.any(1).nonzero()[:, 0].split(min(self.rows_at_once, at_once)) if wanted.any() else ()
        ):
            relaxation = Relaxation(circuit, boxes[part], effort.refined)
            worst = base.new_full((len(part),), math.inf)
            for rows, others in (some.unbind(1) for some in wanted[part].nonzero().split(at_once)):
                weights = base.new_zeros(len(rows), self.classes).scatter_(1, others[:, None], sign)
                if own is not None:
                    weights.scatter_(1, own[part[rows], None], 1.0)
                weights = weights[:, -self.certifier.outputs :]
                change, slopes = tuning.least(relaxation, weights, rows, effort.steps)
                least = (base[part[rows], others] + change).nan_to_num(-math.inf, -math.inf, -math.inf)
                found.least[part[rows], others] = least
                is_worst = least == worst.scatter_reduce_(0, rows, least, "amin")[rows]
                places = part[rows[is_worst], None], circuit.kept
                found.slopes[places] = slopes[is_worst]
                found.influence[places] = influence(relaxation, weights[is_worst], rows[is_worst])
            found.passes[part] += relaxation.passes + wanted[part].sum(1) * (2 + 2 * effort.steps)
        return found
