"""Deciding boxes: cheap bounds first, then an attack, tighter bounds, and halves of the box."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from hkr.certificates.boxes.box import Boxes
from hkr.certificates.boxes.counterexamples import Refuter
from hkr.certificates.boxes.margins import Effort, Margins

TUNING_STEPS = 40
_FEW_SIDES = 8
_LEAST_INFLUENCE = 1 / 32
"""A box is not cut if even its best side has a smaller share of the loss."""
_WAITING_VALUES = 1 << 21


@dataclass(frozen=True)
class Parts:
    """Boxes that are still open, the `samples` that they belong to, and the `rivals` (N, classes) left."""

    boxes: Boxes
    samples: Tensor
    rivals: Tensor

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: Any) -> "Parts":
        return Parts(self.boxes[rows], self.samples[rows], self.rivals[rows])


class Search:
    """Each sample may spend `budget` passes through the network. No step for one looks at another."""

    def __init__(self, margins: Margins, classes: Tensor, refuter: Refuter, budget: int) -> None:
        self._margins, self._classes, self._refuter, self._budget = margins, classes, refuter, budget
        self._spent = torch.zeros_like(classes)
        self._is_abandoned = torch.zeros_like(classes, dtype=torch.bool)
        bends = sum(step.kinks is not None for step in margins.circuit.steps)
        self._refined = budget // (4 * max(1, bends))

    def decide(self, boxes: Boxes, samples: Tensor) -> Tensor:
        """Which of the `samples` are proved on their `boxes`. The refuter knows which are broken."""
        rivals = torch.arange(self._margins.classes) != self._classes[samples, None]
        parts, _, corners = self._bound(Parts(boxes, samples, rivals), Effort())
        self._refuter.attack(parts.samples, corners)
        parts = parts[~self._refuter.is_broken[parts.samples]]
        waiting = [parts]
        while waiting:
            parts = waiting.pop()
            first, last = parts.samples.aminmax() if len(parts) else (0, 0)
            if parts.boxes.lower.numel() > _WAITING_VALUES and first < last:
                is_early = parts.samples <= (first + last) // 2
                waiting += [parts[is_early], parts[~is_early]]
            elif len(parts):
                waiting.append(self._next_level(parts))
        return ~(self._is_abandoned | self._refuter.is_unprovable)[samples]

    def _next_level(self, parts: Parts) -> Parts:
        parts, influence, _ = self._bound(self._narrowed(parts), Effort(self._refined))
        is_wide = (influence > 0).sum(1) > _FEW_SIDES
        if is_wide.any():
            steps = min(TUNING_STEPS, self._budget // (8 * self._margins.classes))
            wide, wide_influence, _ = self._bound(parts[is_wide], Effort(self._refined, steps))
            parts, influence = (
                _joined(parts[~is_wide], wide),
                torch.cat([influence[~is_wide], wide_influence]),
            )
        share, sides = influence.max(1)
        is_stuck = share < _LEAST_INFLUENCE
        self._is_abandoned[parts.samples[is_stuck]] = True
        parts, sides = parts[~is_stuck], sides[~is_stuck]
        halves = Parts(
            parts.boxes.halves(sides), *(x.repeat_interleave(2, 0) for x in (parts.samples, parts.rivals))
        )
        is_over = self._spent[halves.samples] > self._budget // 2
        self._is_abandoned[halves.samples[is_over]] = True
        return halves[~is_over & ~self._refuter.is_broken[halves.samples]]

    def _narrowed(self, parts: Parts) -> Parts:
        """Where no proof is left to find, only the points that could be counterexamples matter."""
        boxes, is_lost = parts.boxes, (self._refuter.is_unprovable | self._is_abandoned)[parts.samples]
        narrow, holds_any = self._refuter.narrowed(boxes, parts.samples)
        lower, upper = (
            narrow.lower.where(is_lost[:, None], boxes.lower),
            narrow.upper.where(is_lost[:, None], boxes.upper),
        )
        return replace(parts, boxes=replace(boxes, lower=lower, upper=upper))[holds_any | ~is_lost]

    def _bound(self, parts: Parts, effort: Effort) -> tuple[Parts, Tensor, Tensor]:
        """The parts that stay open, the influence of their sides, and the worst points that were tried."""
        boxes, classes = parts.boxes, self._classes[parts.samples]
        margins, error = self._margins.at(boxes.centre, classes)
        at_centre = margins - error
        rivals = parts.rivals & ~(self._margins.in_ball(boxes, classes, at_centre) > 0)
        bounds = self._margins.relaxed(boxes, classes, -1.0, rivals, at_centre, effort)
        rivals &= ~(bounds.least > 0)
        self._spent.index_add_(0, parts.samples, bounds.passes + 2)
        is_open = rivals.any(1)
        parts, at_centre = replace(parts, rivals=rivals)[is_open], at_centre[is_open].amin(1)
        corners = parts.boxes.corner(bounds.slopes[is_open])
        is_worse = self._refuter.try_points(corners, parts.samples) < at_centre
        self._refuter.try_points(parts.boxes.centre[at_centre < 0], parts.samples[at_centre < 0])
        worst, is_left = (
            corners.where(is_worse[:, None], parts.boxes.centre),
            ~self._refuter.is_broken[parts.samples],
        )
        return parts[is_left], bounds.influence[is_open][is_left], worst[is_left]


def _joined(a: Parts, b: Parts) -> Parts:
    lower, upper = torch.cat([a.boxes.lower, b.boxes.lower]), torch.cat([a.boxes.upper, b.boxes.upper])
    boxes = replace(a.boxes, lower=lower, upper=upper)
    return Parts(boxes, torch.cat([a.samples, b.samples]), torch.cat([a.rivals, b.rivals]))
