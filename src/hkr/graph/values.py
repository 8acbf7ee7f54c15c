"""What a tensor of a traced forward pass stands for."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from hkr.graph.draft import Draft
from hkr.ops import Operation, Reshape, Select

BATCH = 3
"""Samples in the traced batch."""

MIXING = "it mixes the samples of a batch"


@dataclass
class Trace:
    """A draft, with the results that a later call may turn out to belong with."""

    draft: Draft
    call: str = ""
    """The present one, with its line."""
    shared: dict[Any, "Selection"] = field(default_factory=dict)
    means: list[tuple["Selection", list[int], Tensor]] = field(default_factory=list)

    def starts(self) -> list[int]:
        """Of each place, when all the values of one sample are laid end to end."""
        return list(itertools.accumulate(map(math.prod, self.draft.shapes), initial=0))


class Selection:
    """A tensor whose entries are values of the draft, or zeros.

    `codes` says which: 1 + sample + BATCH·position, or 0. Any function that only moves values about can be
    applied to the codes themselves, so slicing, joining and padding need no rule each, and a move from one
    sample to another always shows. Codes are float64, the type that all such functions take.
    """

    padding: tuple["Selection", Sequence[int], str] | None = None
    """The arguments of `pad`, if that made it."""

    def __init__(self, trace: Trace, content: int | Tensor) -> None:
        self.trace = trace
        if isinstance(content, Tensor):
            self.codes, self.shape = content, tuple(content.shape)
        else:
            self.place, self.shape = content, (BATCH, *trace.draft.shapes[content])

    @cached_property
    def codes(self) -> Tensor:
        positions = torch.arange(math.prod(self.shape[1:])) + self.trace.starts()[self.place]
        return (1 + torch.arange(BATCH)[:, None] + BATCH * positions).double().view(self.shape)

    @cached_property
    def place(self) -> int:
        """Of a node whose output is this tensor. One is added if there is none."""
        if self.shape[:1] != (BATCH,):
            raise ValueError(f"{MIXING}, or does not keep them along the first dimension")
        codes = self.codes.reshape(BATCH, -1).long()
        is_value = codes[0] > 0
        if ((codes[0] - 1) % BATCH)[is_value].any() or not torch.equal(
            codes, codes[0] + torch.arange(BATCH)[:, None] * is_value
        ):
            raise ValueError(MIXING)
        return self._select(((codes[0] - 1) // BATCH)[is_value], is_value)

    def _select(self, positions: Tensor, is_value: Tensor) -> int:
        draft, starts = self.trace.draft, torch.tensor(self.trace.starts())
        places, which = (torch.bucketize(positions, starts, right=True) - 1).unique(return_inverse=True)
        places = places if len(places) else torch.tensor([len(draft.nodes)])  # Zeros alone need some input.
        sizes = starts.diff()[places]
        index = torch.full(is_value.shape, int(sizes.sum()))
        index[is_value] = positions + (sizes.cumsum(0) - sizes - starts[places])[which]
        if len(places) > 1 or not torch.equal(index, torch.arange(int(sizes[0]))):
            return draft.add(Select(sizes.tolist(), index.view(self.shape[1:])), *places.tolist())
        whole = int(places[0])
        return whole if draft.shapes[whole] == self.shape[1:] else draft.add(Reshape(self.shape[1:]), whole)

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Selection":
        codes = move(self.codes)
        return self if torch.equal(codes, self.codes) else Selection(self.trace, codes)

    def through(self, operation: Operation, *others: "Selection") -> "Selection":
        return Selection(self.trace, self.trace.draft.add(operation, self.place, *(o.place for o in others)))


@dataclass(frozen=True)
class Unbounded:
    """A result without a bound. That does no harm unless the output depends on it."""

    refusal: str

    def as_unbounded(self) -> "Unbounded":
        return Unbounded(self.refusal)


@dataclass(frozen=True)
class Squares(Unbounded):
    """The squares of `roots`. Sums of them have a bound again under a square root."""

    roots: Selection


@dataclass(frozen=True)
class Gated(Unbounded):
    """`value`, or else 1, where `selector` is `above` zero or else below it, and 0 elsewhere."""

    selector: Selection
    above: bool
    value: Selection | None = None


Value = Selection | Unbounded


def constant(value: Any) -> Tensor:
    """A copy on the CPU of a number or tensor that must not depend on the input."""
    if isinstance(value, Value):
        raise ValueError(
            "a product of two activations has no bound, and both of its factors depend on the input"
        )
    if not isinstance(value, Tensor):
        return torch.tensor(float(value), dtype=torch.float64)
    if type(value) not in (Tensor, torch.nn.Parameter) or value.is_complex():
        raise ValueError("its constant is not a plain tensor of real numbers")
    copy = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    return copy if copy.is_floating_point() else copy.double()
