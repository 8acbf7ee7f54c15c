"""Affine arithmetic: ranges from one forward pass for each side, which is cheap for boxes with few sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from hkr.certificates.boxes.bends import Bend
from hkr.certificates.boxes.box import Boxes, length
from hkr.certificates.boxes.circuit import Step


@dataclass(frozen=True)
class Form:
    """The changes at one place are within `rest` (N, values) of terms[0] + Σ ξᵢ·terms[i].

    `terms` is (1 + sides, N, values). The first sides have −1 ≤ ξᵢ ≤ 1. The last are in runs of the sizes
    `groups`, and in each run ξ is one-hot or all 0.
    """

    terms: Tensor
    rest: Tensor
    groups: tuple[int, ...]

    @classmethod
    def of(cls, boxes: Boxes) -> Self:
        sides = boxes.changes[1].maximum(-boxes.changes[0])
        runs = [
            _moving_first(sides, columns) for columns in ((~boxes.is_grouped).nonzero()[:, 0], *boxes.groups)
        ]
        places = torch.cat(runs, 1).T[:, :, None]
        terms = sides.new_zeros(1 + len(places), *sides.shape)
        terms[1:].scatter_(2, places, sides.expand(len(places), -1, -1).gather(2, places))
        return cls(terms, torch.zeros_like(sides), tuple(run.shape[1] for run in runs[1:] if run.numel()))

    @classmethod
    def mapped(cls, step: Step, inputs: Sequence[Self]) -> Self:
        assert step.linear_part
        terms = step.run(step.linear_part[0], *(form.terms.flatten(0, 1) for form in inputs))
        rest = step.run(step.linear_part[1], *(form.rest for form in inputs)).abs()
        return cls(terms.view(-1, *rest.shape), rest, inputs[0].groups)

    def bent(self, bend: Bend, band: tuple[Tensor, Tensor] | None = None) -> Self:
        terms, (low, high) = (self.terms[:, :, None] * bend.chord).flatten(2), band or bend.band
        terms[0] += (high + low).flatten(1) / 2
        rest = self.rest[:, None] * bend.chord.abs() + (high - low) / 2
        return replace(self, terms=terms, rest=rest.flatten(1))

    def fanned(self, bend: Bend) -> Self:
        """As `bent`, for the form of a box. A second side for each number follows how its curves bulge.

        They all bulge at the same kinks, which separate bands would forget. Any direction is sound.
        """
        owns = self.terms[1 : len(self.terms) - sum(self.groups), :, None] != 0
        offsets = bend.off_chord
        bulges = offsets - offsets[0]
        widest = bulges.take_along_dim(bulges.square().sum(2, keepdim=True).argmax(0, keepdim=True), 0)[0]
        direction = torch.nn.functional.normalize(widest, dim=1) * owns.any(0)
        along = (offsets * direction).sum(2, keepdim=True)
        across, first, last = offsets - along * direction, along.amin(0), along.amax(0)
        middle, sides = direction * (last + first) / 2, owns * direction * (last - first) / 2
        form = self.bent(bend, (middle + across.amin(0) - bend.gap, middle + across.amax(0) + bend.gap))
        return replace(form, terms=torch.cat([form.terms[:1], sides.flatten(2), form.terms[1:]]))

    def unrelated(self, rest: Tensor) -> Self:
        """A form with the same sides, none of which it follows."""
        return replace(self, terms=rest.new_zeros(len(self.terms), *rest.shape), rest=rest)

    def widened(self, error: Tensor) -> Self:
        return replace(self, rest=self.rest + error[:, None])

    @cached_property
    def size(self) -> Tensor:
        """(N,): the scale of the rounding errors in all that is computed from this form."""
        return len(self.terms) * length(self.terms.abs().sum(0) + self.rest)

    def extent(self) -> tuple[Tensor, Tensor]:
        middle, plain, *groups = self.terms.split([1, len(self.terms) - 1 - sum(self.groups), *self.groups])
        half = plain.abs().sum(0) + self.rest
        low, high = middle[0] - half, middle[0] + half
        for group in groups:
            low, high = low + group.amin(0).clamp(max=0), high + group.amax(0).clamp(min=0)
        return low, high


def _moving_first(sides: Tensor, columns: Tensor) -> Tensor:
    """For each box, those of the `columns` that move in it, filled up with others to one length."""
    return columns[sides[:, columns].topk(int((sides[:, columns] > 0).sum(1).max())).indices]
