"""Boxes of flattened samples, in which groups of inputs may be one-hot."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from hkr.ops.norms import EPSILON, TINY

_FEW_SIDES = 16


def length(vectors: Tensor) -> Tensor:
    """The L2 norm of each row, rounded up."""
    return torch.linalg.vector_norm(vectors, dim=1) * (1 + (vectors.shape[1] + 4) * EPSILON) + TINY


def outward(low: Tensor, high: Tensor) -> list[Tensor]:
    """The ends of ranges, widened by the one rounding that gave them."""
    return [low.nextafter(low.new_tensor(-torch.inf)), high.nextafter(high.new_tensor(torch.inf))]


@dataclass(frozen=True)
class Boxes:
    """The points between `lower` and `upper` (N, D) in which each of the `groups` is one-hot or all 0.

    A group is a tensor of indices. Its ends are 0 or 1, and where one input is 1 the others are 0.
    """

    lower: Tensor
    upper: Tensor
    groups: tuple[Tensor, ...] = ()

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, rows: Any) -> "Boxes":
        return replace(self, lower=self.lower[rows], upper=self.upper[rows])

    @cached_property
    def is_grouped(self) -> Tensor:
        mask = torch.zeros(self.lower.shape[1], dtype=torch.bool)
        return mask.index_fill_(0, torch.cat(self.groups), True) if self.groups else mask

    @cached_property
    def middle(self) -> Tensor:
        return (self.lower / 2 + self.upper / 2).clamp(self.lower, self.upper)

    @cached_property
    def centre(self) -> Tensor:
        """A point of each box: its middle, with no category in a free group."""
        return self.lower.where(self.is_grouped, self.middle)

    @cached_property
    def changes(self) -> tuple[Tensor, Tensor]:
        """The least and the largest change from the centre, rounded outward."""
        return (self.lower - self.centre) * (1 + 2 * EPSILON), (self.upper - self.centre) * (1 + 2 * EPSILON)

    @cached_property
    def radius(self) -> Tensor:
        """Of a ball about the centre that holds the box."""
        sides = self.changes[1].maximum(-self.changes[0])
        of_groups = [sides[:, group].amax(1, keepdim=True) for group in self.groups]
        return length(torch.cat([sides.masked_fill(self.is_grouped, 0), *of_groups], 1))

    @cached_property
    def has_few_sides(self) -> Tensor:
        """(N,), where a free group counts as one side."""
        is_moving = self.lower < self.upper
        of_groups = sum(is_moving[:, group].any(1).long() for group in self.groups)
        return (is_moving & ~self.is_grouped).sum(1) + of_groups <= _FEW_SIDES

    def corner(self, slopes: Tensor) -> Tensor:
        """The point of each box at which slopes·x is least."""
        point = self.upper.where(slopes < 0, self.lower)
        for group in self.groups:
            gain = -slopes[:, group] * (self.upper - self.lower)[:, group]
            best, place = gain.max(1, keepdim=True)
            point[:, group] = self.lower[:, group].scatter_add(1, place, (best > 0).double())
        return point

    def halves(self, sides: Tensor) -> "Boxes":
        """Each box cut across one side, as rows 2i and 2i + 1. A category is left out, and then chosen."""
        is_cut = torch.arange(self.lower.shape[1]) == sides[:, None]
        first_upper = self.centre.where(is_cut, self.upper)
        second_lower = self.upper.where(self.is_grouped, self.middle).where(is_cut, self.lower)
        lower = torch.stack([self.lower, second_lower], 1).flatten(0, 1)
        upper = torch.stack([first_upper, self.upper], 1).flatten(0, 1)
        return Boxes(lower, upper, self.groups).settled()

    def settled(self) -> "Boxes":
        """Without the other categories of a group in which one is certain."""
        upper = self.upper.clone()
        for group in self.groups:
            chosen = self.lower[:, group]
            upper[:, group] = chosen.where(chosen.any(1, keepdim=True), upper[:, group])
        return replace(self, upper=upper)

    def columns(self, kept: Tensor) -> "Boxes":
        """On the inputs `kept`, a rising list that has all those which move."""
        groups = (torch.isin(kept, group).nonzero()[:, 0] for group in self.groups)
        return Boxes(self.lower[:, kept], self.upper[:, kept], tuple(g for g in groups if len(g)))
