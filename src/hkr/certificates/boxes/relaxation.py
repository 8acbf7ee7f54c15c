"""How far each value of a circuit can change from its value at a box's centre.

A forward pass gives each place a range for each value and an L2 ball. A backward pass bounds a linear
function of one place, by moving its weights towards the input (CROWN: Zhang and others, 2018).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from hkr.certificates.boxes.bends import Bend
from hkr.certificates.boxes.box import Boxes, length, outward
from hkr.certificates.boxes.circuit import Circuit, Step
from hkr.certificates.boxes.forms import Form
from hkr.graph import INPUT
from hkr.ops.norms import EPSILON, TINY

VALUES_AT_ONCE = 1 << 19

BendRule = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]
"""From the place of a bend, weights (Q, M, C) and their rows, to planes under them: slopes and offsets."""


@dataclass
class Reach:
    """The changes at one place: between `low` and `high` (N, values), and no longer than `radius` (N,).

    `noise` is the most that rounding at this place can add to a bound, for weights of length 1. `drift`
    bounds the rounding of `centre` since the last node of the graph.
    """

    centre: Tensor
    low: Tensor
    high: Tensor
    radius: Tensor
    noise: Tensor
    drift: Tensor | float = 0.0
    form: Form | None = None

    @cached_property
    def sides(self) -> Tensor:
        return self.high.maximum(-self.low)

    @cached_property
    def span(self) -> Tensor:
        return length(self.sides)


class Relaxation:
    """Of a circuit over N boxes. If they all have few sides, affine forms narrow the ranges before each bend.

    Otherwise up to `refined` of them get backward passes of their own.
    `passes` (N,) counts those. All bounds are on changes from the computed values at the centres.
    """

    def __init__(self, circuit: Circuit, boxes: Boxes, refined: int) -> None:
        self.circuit, self.boxes, self._refined = circuit, boxes.columns(circuit.kept), refined
        self.passes, self.bends = torch.zeros(len(boxes), dtype=torch.int64), dict[int, Bend]()
        start = Reach(self.boxes.centre, *self.boxes.changes, self.boxes.radius, self.boxes.radius)
        start.noise = self.rounding(len(circuit.kept)) * EPSILON * start.span
        start.form = Form.of(self.boxes) if boxes.has_few_sides.all() else None
        if start.form:
            self.passes += (boxes.lower < boxes.upper).sum(1)
        self.reaches = [start]
        nodes = circuit.graph.steps(boxes.centre.view(len(boxes), *circuit.input_shape))
        for step in circuit.steps:
            if step.node is None:
                centre = step.run(step.operation, *(self.reaches[source].centre for source in step.sources))
            else:
                centre = next(nodes)[1].reshape(len(boxes), -1)
            self.reaches.append(self._reach(step, centre if step.kept is None else centre[:, step.kept]))

    def least(
        self, place: int, weights: Tensor, rows: Tensor, rule: BendRule | None = None
    ) -> tuple[Tensor, Tensor]:
        """Lower bounds (Q,) on weights·change at `place` in the boxes `rows`, and slopes at the input.

        Without a `rule`, bends use their lines, and a pass may also end in the ball of a place on its way.
        """
        pending, offset = {place: weights}, weights.new_zeros(len(rows))
        best = torch.full_like(offset, -math.inf)
        while pending and (place := max(pending)) != INPUT:
            weights, step, reach = pending.pop(place), self.circuit.steps[place - 1], self.reaches[place]
            size = length(weights)
            offset = offset - size * reach.noise[rows]
            in_ball = offset - size * reach.radius[rows]
            if not pending and rule is None:
                best = best.maximum(in_ball)
            if step.linear_part:
                parts = step.adjoint(weights)
            elif place in self.bends:
                weights = weights.view(len(rows), -1, math.prod(step.before[0]))
                slopes, rest = (
                    rule(place, weights, rows) if rule else self.bends[place].under_lines(weights, rows)
                )
                parts, offset = [slopes], offset + rest
            else:
                parts, offset = [], in_ball
            for source, part in zip(step.sources, parts, strict=False):
                pending[source] = pending[source] + part if source in pending else part
        start = self.reaches[INPUT]
        slopes = pending.get(INPUT, offset.new_zeros(len(rows), len(self.circuit.kept)))
        change = self.boxes[rows].corner(slopes.detach()) - start.centre[rows]
        return best.maximum(offset + (slopes * change).sum(1) - length(slopes) * start.noise[rows]), slopes

    def _reach(self, step: Step, centre: Tensor) -> Reach:
        inputs = [self.reaches[source] for source in step.sources]
        first, (lipschitz, error_slope, error_offset) = inputs[0], step.constants
        error_slope += EPSILON * lipschitz
        rounding = self.rounding(centre.shape[1] + sum(x.centre.shape[1] for x in inputs))
        moved = torch.stack([x.radius for x in inputs]).sum(0)
        radius = step.operation.reach(lipschitz, moved, first.centre.view(-1, *step.before[0]), first.sides)
        radius = radius.minimum(step.bound * self.boxes.radius) * (1 + rounding * EPSILON) + TINY
        noise, ball = rounding * error_slope * sum(x.span for x in inputs) + TINY, radius[:, None]
        drift = sum(lipschitz * x.drift + error_slope * length(x.centre) for x in inputs) + error_offset
        if step.linear_part:
            middle = step.run(step.linear_part[0], *((x.high + x.low) / 2 for x in inputs))
            half = step.run(step.linear_part[1], *((x.high - x.low) / 2 for x in inputs)).abs()
            low, high = middle - half, middle + half
            form = first.form and Form.mapped(step, [x.form for x in inputs if x.form])
        elif step.kinks is not None:
            self.bends[len(self.reaches)] = bend = Bend(step, first.centre, *self._ranges_before(step))
            (low, high), noise = bend.extent(), noise + 16 * drift
            form = first.form and (first.form.fanned if self._fans_out(step) else first.form.bent)(bend)
        else:
            low, high = -ball.expand_as(centre), ball.expand_as(centre)
            form = first.form and first.form.unrelated(high)
        noise = noise + rounding * EPSILON * length(high.maximum(-low))
        low, high = (low - noise[:, None]).maximum(-ball), (high + noise[:, None]).minimum(ball)
        if step.whole:
            least, most = self._picked(step.whole, centre)
            low, high = low.maximum(least), high.minimum(most)
        if form:
            size = sum(x.form.size for x in inputs if x.form)
            form = form.widened(noise + rounding * (error_slope * size + EPSILON * form.size))
        reach = Reach(centre, low, high, radius, noise, drift if step.node is None else 0.0, form)
        reach.radius = radius.minimum(reach.span)
        return reach

    def _picked(self, step: Step, centre: Tensor) -> list[Tensor]:
        """The least and the largest change of a step that picks by rank: those at the ends of its input."""
        reach = self.reaches[step.sources[0]]
        ends = step.run(
            step.operation, torch.cat(outward(reach.centre + reach.low, reach.centre + reach.high))
        )
        return outward(*(ends.view(2, *centre.shape) - centre))

    def _ranges_before(self, step: Step) -> tuple[Tensor, Tensor]:
        source, reach = step.sources[0], self.reaches[step.sources[0]]
        if reach.form and source != INPUT:
            low, high = reach.form.extent()
            return reach.low.maximum(low), reach.high.minimum(high)
        if not self._refined or self._is_exact(source):
            return reach.low, reach.high
        # The values that bend most, and by more than rounding does.
        bulge = Bend(step, reach.centre, reach.low, reach.high).bulge.sum(1)
        bulge, values = bulge.topk(min(self._refined, bulge.shape[1]))
        rows, ranks = (
            (bulge > 64 * EPSILON * (length(reach.centre) + reach.span)[:, None]).nonzero().unbind(1)
        )
        ends = torch.stack([reach.low, -reach.high])
        self.passes += 2 * rows.bincount(minlength=len(self.passes))
        at_once = max(1, VALUES_AT_ONCE // 2 // self.circuit.values)
        for some, own in zip(rows.split(at_once), values[rows, ranks].split(at_once), strict=True):
            if len(some):
                units = ends.new_zeros(len(some), ends.shape[2]).scatter_(1, own[:, None], 1.0)
                found = self.least(source, torch.cat([units, -units]), some.repeat(2))[0]
                ends[:, some, own] = ends[:, some, own].maximum(found.view(2, -1))
        return ends[0], -ends[1]

    def _fans_out(self, step: Step) -> bool:
        """Whether a bend has several functions of each input. All later forms must come from its own."""
        readers = [other for other in self.circuit.steps if INPUT in other.sources]
        return all(other is step for other in readers) and math.prod(step.after) > len(self.circuit.kept)

    def _is_exact(self, place: int) -> bool:
        """Whether the forward ranges are the true ones: at the input, and one linear step from it."""
        step = self.circuit.steps[place - 1]
        return place == INPUT or bool(step.linear_part and step.sources == (INPUT,) and not self.boxes.groups)

    def rounding(self, values: int) -> int:
        """Several times the number of terms in any sum over these values, or over the steps."""
        return 8 * (values + len(self.circuit.steps) + 16)
