"""Which matrices take their step together. Small ones are padded with zeros to share a batch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

# The padding that one batch fewer pays for, as a sum of rows² · columns. A GPU multiplies
# small matrices in less time than it takes to launch the product.
AFFORDABLE_PADDING_ON_CPU = 400_000
AFFORDABLE_PADDING_ON_GPU = 400_000_000


class Stack(NamedTuple):
    """A parameter, seen as `count` matrices."""

    count: int  # type: ignore[assignment]
    rows: int
    columns: int

    def as_wide(self, tensor: Tensor) -> Tensor:
        matrices = tensor.reshape(-1, self.rows, self.columns)
        return matrices.mT if self.rows > self.columns else matrices


class MatrixBatch:
    """Copies the matrices of some parameters into one batch of wide ones, and back."""

    def __init__(self, members: list[int], stacks: Sequence[Stack], like: Tensor) -> None:
        self.members, stacks = members, [stacks[member] for member in members]
        self.shape, self.first = _common_shape(stacks), stacks[0]
        self.sizes = [math.prod(stack) for stack in stacks]
        self.sources: Tensor | None = None
        if any(stack[1:] != self.first[1:] for stack in stacks):
            # Number the entries from 1, so that padding points to a zero that is put before them.
            numbers = torch.arange(1, sum(self.sizes) + 1, device="cpu").split(self.sizes)
            sources = torch.cat([self._padded(*pair) for pair in zip(stacks, numbers, strict=True)]).flatten()
            self.sources, self.zero = sources.to(like.device), like.new_zeros(1)
            self.places = sources.argsort()[-sum(self.sizes) :].to(like.device)

    def gather(self, tensors: Sequence[Tensor]) -> Tensor:
        parts = [tensors[member].reshape(-1) for member in self.members]
        if self.sources is None:
            return self.first.as_wide(parts[0] if len(parts) == 1 else torch.cat(parts))
        return torch.cat([self.zero, *parts]).index_select(0, self.sources).view(-1, *self.shape)

    def scatter(self, matrices: Tensor, tensors: Sequence[Tensor]) -> None:
        if self.sources is None:
            entries = (matrices.mT if self.first.rows > self.first.columns else matrices).reshape(-1)
        else:
            entries = matrices.reshape(-1).index_select(0, self.places)
        targets = [tensors[member] for member in self.members]
        parts = zip(entries.split(self.sizes), targets, strict=True)
        torch._foreach_copy_(targets, [part.view(target.shape) for part, target in parts])

    def _padded(self, stack: Stack, entries: Tensor) -> Tensor:
        wide = stack.as_wide(entries)
        return F.pad(wide, (0, self.shape[1] - wide.shape[2], 0, self.shape[0] - wide.shape[1]))


def plan_batches(stacks: Sequence[Stack], like: Tensor) -> list[MatrixBatch]:
    """From the smallest shape up, each joins the first batch where the padding costs less than the calls.

    `like` has the device and dtype of the parameters.
    """
    affordable = AFFORDABLE_PADDING_ON_CPU if like.is_cpu else AFFORDABLE_PADDING_ON_GPU

    def work(members: list[int]) -> int:
        rows, columns = _common_shape([stacks[member] for member in members])
        return sum(stacks[member].count for member in members) * rows**2 * columns

    def fits(batch: list[int], members: list[int]) -> bool:
        shapes = [stacks[member][1:] for member in batch + members]
        # Single rows have an exact polar factor, which they would lose among taller matrices.
        if len({min(shape) == 1 for shape in shapes}) > 1:
            return False
        # Padding is an indexed copy, which costs about as much as products with this many rows.
        copying = 30 * sum(math.prod(stacks[member]) for member in batch + members)
        return work(batch + members) - work(batch) - work(members) + copying <= affordable

    batches: list[list[int]] = []
    for shape in sorted({stack[1:] for stack in stacks}, key=lambda shape: (*sorted(shape), shape)):
        members = [index for index, stack in enumerate(stacks) if stack[1:] == shape]
        if batch := next((batch for batch in batches if fits(batch, members)), None):
            batch += members
        else:
            batches.append(members)
    return [MatrixBatch(members, stacks, like) for members in batches]


def _common_shape(stacks: Sequence[Stack]) -> tuple[int, int]:
    return max(min(stack[1:]) for stack in stacks), max(max(stack[1:]) for stack in stacks)
