"""Deciding boxes: cheap bounds first, then an attack, tighter bounds, and halves of the box."""

from typing import NamedTuple

import torch
from torch import Tensor

from hkr.certificates.boxes.box import Boxes
from hkr.certificates.boxes.counterexamples import Refuter
from hkr.certificates.boxes.margins import Effort, Margins, Sums

_TUNING_STEPS = 20
_CUTS_IN_SIGHT = 4
"""A box with many sides is cut if removing this many times its best side's loss would prove it."""
_WAITING_VALUES = 1 << 21


class Parts(NamedTuple):
    """Boxes that are still open, with the `samples` that they belong to and the `rivals` (N, classes) left.

    From their last bound they have the `influence` of their sides and a `suspect` point, both (N, D).
    `shortfall` is the share of the gap between that bound and that point's margin which lies under 0.
    """

    lower: Tensor
    upper: Tensor
    samples: Tensor
    rivals: Tensor
    influence: Tensor
    suspect: Tensor
    shortfall: Tensor

    def at(self, rows: Tensor) -> "Parts":
        return Parts(*(field[rows] for field in self))

    def joined(self, other: "Parts") -> "Parts":
        return Parts(*map(torch.cat, zip(self, other, strict=True)))


class Search:
    """Each sample may spend `budget` passes through the network. No step for one looks at another."""

    def __init__(
        self, margins: Margins, classes: Tensor, refuter: Refuter, budget: int, refined: int
    ) -> None:
        self._margins, self._classes, self._refuter, self._budget = margins, classes, refuter, budget
        self._groups, self._spent = refuter.boxes.groups, torch.zeros_like(classes)
        self._is_abandoned = torch.zeros_like(classes, dtype=torch.bool)
        steps = min(_TUNING_STEPS, budget // (16 * margins.classes))
        self._efforts = Effort(refined // 16), Effort(refined), Effort(refined, steps)

    def decide(self, samples: Tensor) -> Tensor:
        """Which of the `samples` are proved. The refuter knows which are broken."""
        boxes, classes = self._refuter.boxes[samples], self._classes[samples, None]
        rivals = torch.arange(self._margins.classes) != classes
        influence, shortfall = torch.zeros_like(boxes.lower), boxes.lower.new_ones(len(boxes))
        whole = Parts(boxes.lower, boxes.upper, samples, rivals, influence, boxes.centre, shortfall)
        whole = self._bound(whole, Effort())
        # Cutting finds the counterexamples of a box with few sides sooner than an attack does.
        has_few_sides = self._boxes(whole).has_few_sides
        self._refuter.attack(whole.samples[~has_few_sides], whole.suspect[~has_few_sides])
        self._cut_until_decided(whole)
        is_lost = self._is_lost()
        left = whole.at(is_lost[whole.samples] & has_few_sides)
        self._refuter.attack(left.samples, left.suspect)
        return ~is_lost[samples]

    def _cut_until_decided(self, whole: Parts) -> None:
        """In rounds. When the open parts grow too many, half of the samples wait, or half of one's parts."""
        waiting = [whole]
        while waiting:
            parts = waiting.pop()
            if not len(parts.samples):
                continue
            if parts.lower.numel() > _WAITING_VALUES and len(parts.samples) > 1:
                ranks = parts.samples if parts.samples.diff().any() else torch.arange(len(parts.samples))
                is_early = ranks <= (ranks.min() + ranks.max()) // 2
                waiting += [parts.at(is_early), parts.at(~is_early)]
            else:
                halves = self._narrowed(self._halves(self._tightened(parts)))
                waiting.append(self._bound(halves, Effort()))

    def _is_lost(self) -> Tensor:
        return self._is_abandoned | self._refuter.is_unprovable

    def _boxes(self, parts: Parts) -> Boxes:
        return Boxes(parts.lower, parts.upper, self._groups)

    def _tightened(self, parts: Parts) -> Parts:
        """What stays open when the boxes with many sides get the dearer bounds."""
        for effort in self._efforts:
            parts = self._within_budget(parts)
            has_few_sides = self._boxes(parts).has_few_sides
            parts = parts.at(has_few_sides).joined(self._bound(parts.at(~has_few_sides), effort))
        return self._within_budget(parts)

    def _within_budget(self, parts: Parts) -> Parts:
        is_over = self._spent[parts.samples] > self._budget
        self._is_abandoned[parts.samples[is_over]] = True
        return parts.at(~is_over & ~self._refuter.is_broken[parts.samples])

    def _halves(self, parts: Parts) -> Parts:
        share, sides = parts.influence.max(1)
        is_hopeful = (_CUTS_IN_SIGHT * share >= parts.shortfall) & ~self._is_lost()[parts.samples]
        is_cut = (share > 0) & (self._boxes(parts).has_few_sides | is_hopeful)
        self._is_abandoned[parts.samples[~is_cut]] = True
        halves = self._boxes(parts)[is_cut].halves(sides[is_cut])
        return parts.at(is_cut.nonzero()[:, 0].repeat_interleave(2))._replace(
            lower=halves.lower, upper=halves.upper
        )

    def _narrowed(self, parts: Parts) -> Parts:
        """Where no proof is left to find, only the points that could be counterexamples matter."""
        is_lost = self._is_lost()[parts.samples]
        narrow, holds_any = self._refuter.narrowed(self._boxes(parts), parts.samples)
        narrowed = parts._replace(lower=narrow.lower, upper=narrow.upper)
        return parts.at(~is_lost).joined(narrowed.at(is_lost & holds_any))

    def _bound(self, parts: Parts, effort: Effort) -> Parts:
        """The parts that stay open under a bound with this effort."""
        if not len(parts.samples):
            return parts
        boxes, classes = self._boxes(parts), self._classes[parts.samples]
        margins, error = self._margins.at(boxes.centre, classes)
        at_centre = margins - error
        rivals = parts.rivals & ~(self._margins.in_ball(boxes, classes, at_centre) > 0)
        bounds = self._margins.relaxed(boxes, Sums(at_centre, rivals, classes), effort)
        rivals &= ~(bounds.least > 0)
        self._spent.index_add_(0, parts.samples, bounds.passes + 2)
        is_open, least = rivals.any(1), bounds.least.where(rivals, 0).amin(1)
        parts = parts._replace(rivals=rivals, influence=bounds.influence, suspect=boxes.centre).at(is_open)
        corners, at_centre = boxes[is_open].corner(bounds.slopes[is_open]), at_centre[is_open].amin(1)
        at_corner = self._refuter.try_points(corners, parts.samples)
        self._refuter.try_points(parts.suspect[at_centre < 0], parts.samples[at_centre < 0])
        parts = parts._replace(
            suspect=corners.where((at_corner < at_centre)[:, None], parts.suspect),
            shortfall=1 / (1 - at_corner.minimum(at_centre).clamp(min=0) / least[is_open]),
        )
        return parts.at(~self._refuter.is_broken[parts.samples])
