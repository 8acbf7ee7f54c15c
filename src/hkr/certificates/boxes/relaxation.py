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
from hkr.certificates.boxes.box import Boxes, length
from hkr.certificates.boxes.circuit import Circuit, Step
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

    @cached_property
    def sides(self) -> Tensor:
        return self.high.maximum(-self.low)

    @cached_property
    def span(self) -> Tensor:
        return length(self.sides)


class Relaxation:
    """Of a circuit over N boxes. Up to `refined` ranges before each bend get backward passes of their own.

    `passes` (N,) counts those. All bounds are on changes from the computed values at the centres.
    """

    def __init__(self, circuit: Circuit, boxes: Boxes, refined: int) -> None:
        self.circuit, self.boxes, self._refined = circuit, boxes.columns(circuit.kept), refined
        self.passes, self.bends = torch.zeros(len(boxes), dtype=torch.int64), dict[int, Bend]()
        start = Reach(self.boxes.centre, *self.boxes.changes, self.boxes.radius, self.boxes.radius)
        start.noise = self._rounding(len(circuit.kept)) * EPSILON * start.span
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
        """Lower bounds (Q,) on weights·change at `place` in the boxes `rows`, and slopes at the input."""
        pending, offset = {place: weights}, weights.new_zeros(len(rows))
        best = torch.full_like(offset, -math.inf)
        while pending and (place := max(pending)) != INPUT:
            weights, step, reach = pending.pop(place), self.circuit.steps[place - 1], self.reaches[place]
            size = length(weights)
            offset = offset - size * reach.noise[rows]
            in_ball = offset - size * reach.radius[rows]
            if not pending:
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
        lipschitz, error_slope, error_offset = step.constants
        inputs, error_slope = (
            [self.reaches[source] for source in step.sources],
            error_slope + EPSILON * lipschitz,
        )
        rounding = self._rounding(centre.shape[1] + sum(x.centre.shape[1] for x in inputs))
        first, moved = inputs[0], sum(x.radius for x in inputs)
        radius = step.operation.reach(lipschitz, moved, first.centre.view(-1, *step.before[0]), first.sides)
        radius = radius.minimum(step.bound * self.boxes.radius) * (1 + rounding * EPSILON) + TINY
        noise, drift = rounding * error_slope * sum(x.span for x in inputs) + TINY, 0.0
        if step.node is None or step.kinks is not None:
            drift = sum(lipschitz * x.drift + error_slope * length(x.centre) for x in inputs) + error_offset
        if step.linear_part:
            middle = step.run(step.linear_part[0], *((x.high + x.low) / 2 for x in inputs))
            half = step.run(step.linear_part[1], *((x.high - x.low) / 2 for x in inputs)).abs()
            low, high = middle - half, middle + half
        elif step.kinks is not None:
            self.bends[len(self.reaches)] = bend = Bend(step, first.centre, *self._ranges_before(step))
            (low, high), noise = bend.extent(), noise + 16 * drift
        else:
            low, high = -radius[:, None].expand_as(centre), radius[:, None].expand_as(centre)
        noise = noise + rounding * EPSILON * length(high.maximum(-low))
        low, high = (
            (low - noise[:, None]).maximum(-radius[:, None]),
            (high + noise[:, None]).minimum(radius[:, None]),
        )
        reach = Reach(centre, low, high, radius, noise, drift if step.node is None else 0.0)
        reach.radius = radius.minimum(reach.span)
        return reach

    def _ranges_before(self, step: Step) -> tuple[Tensor, Tensor]:
        """The ranges of a bend's input. Backward passes narrow those on which it bends most."""
        source, reach = step.sources[0], self.reaches[step.sources[0]]
        if not self._refined or self._is_exact(source):
            return reach.low, reach.high
        widths = Bend(step, reach.centre, reach.low, reach.high).bulge.sum(1)
        widths, values = widths.topk(min(self._refined, widths.shape[1]))
        rows, ranks = (
            (widths > 64 * (reach.noise + EPSILON * length(reach.centre))[:, None]).nonzero().unbind(1)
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

    def _is_exact(self, place: int) -> bool:
        """Whether the forward ranges are the true ones: at the input, and one linear step from it."""
        step = self.circuit.steps[place - 1]
        return place == INPUT or bool(step.linear_part and step.sources == (INPUT,) and not self.boxes.groups)

    def _rounding(self, values: int) -> int:
        """Several times the number of terms in any sum over these values, or over the steps."""
        return 8 * (values + len(self.circuit.steps) + 16)
