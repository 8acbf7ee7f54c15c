"""Operations that move values about and compute nothing."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hkr.ops.base import Adding, Constants, Shape, require_rank
from hkr.ops.norms import EPSILON


class Rearrangement(Adding):
    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(1.0)


class Reshaping(Rearrangement):
    keeps_places = True

    def _refuse_batch_axis(self, axis: int, before: Shape) -> None:
        if axis % (len(before) + 1) == 0:
            raise ValueError("it mixes the samples of a batch")


class Flatten(Reshaping, nn.Flatten, stored_as="torch.Flatten"):
    arguments = ("start_dim", "end_dim")

    def check(self, *before: Shape) -> None:
        self._refuse_batch_axis(self.start_dim, before[0])


class Unflatten(Reshaping, nn.Unflatten, stored_as="torch.Unflatten"):
    arguments = ("dim", "unflattened_size")

    def check(self, *before: Shape) -> None:
        self._refuse_batch_axis(int(self.dim), before[0])


class Reshape(Reshaping, stored_as="hkr.Reshape"):
    """Gives each sample this shape."""

    arguments = ("shape",)

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = tuple(shape)

    def forward(self, input: Tensor) -> Tensor:
        return input.reshape(input.shape[0], *self.shape)

    def check(self, *before: Shape) -> None:
        if math.prod(before[0]) != math.prod(self.shape):
            raise ValueError(f"it cannot take samples of shape {before[0]}")

    def extra_repr(self) -> str:
        return str(self.shape)


class ZeroPad2d(Rearrangement, nn.ZeroPad2d, stored_as="torch.ZeroPad2d"):
    arguments = ("padding",)

    def check(self, *before: Shape) -> None:
        require_rank(before[0], 3)
        if len(self.padding) > 6:
            raise ValueError("it pads the batch")


class PixelUnshuffle(Rearrangement, nn.PixelUnshuffle, stored_as="torch.PixelUnshuffle"):
    arguments = ("downscale_factor",)

    def forward(self, input: Tensor) -> Tensor:
        # torch leaves an empty batch in its old shape, which the next operation refuses.
        return super().forward(input) if len(input) else self.portable(input)

    def portable(self, *inputs: Tensor) -> Tensor:
        (batch, channels, height, width), k = inputs[0].shape, self.downscale_factor
        blocks = inputs[0].reshape(batch, channels, height // k, k, width // k, k).permute(0, 1, 3, 5, 2, 4)
        return blocks.reshape(batch, channels * k * k, height // k, width // k)

    def check(self, *before: Shape) -> None:
        require_rank(before[0], 3)

    def _infer_shape(self, *before: Shape) -> Shape:
        return tuple(
            self.forward(torch.zeros(1, *before[0])).shape[1:]
        )  # torch leaves an empty batch as it is


class Select(Adding, stored_as="hkr.Select"):
    """Any slicing, joining, repeating or padding of its inputs, whose samples have `sizes` values.

    `index` has the shape of an output sample. It points into the flattened inputs laid end to end, and
    one past their end for a zero.
    """

    arguments = ("sizes",)
    index: Tensor

    def __init__(self, sizes: Sequence[int], index: Tensor) -> None:
        super().__init__()
        self.sizes = tuple(sizes)
        self.register_buffer("index", index)
        if index.dtype != torch.int64 or index.min() < 0 or index.max() > sum(sizes):
            raise ValueError("its index points outside its inputs")
        self.pads = bool(index.max() == sum(sizes))

    def forward(self, *inputs: Tensor) -> Tensor:
        rows = [x.reshape(x.shape[0], size) for x, size in zip(inputs, self.sizes, strict=True)]
        rows += [torch.zeros_like(rows[0][:, :1])] * self.pads
        values = rows[0] if len(rows) == 1 else torch.cat(rows, 1)
        return values.index_select(1, self.index.flatten()).reshape(values.shape[0], *self.index.shape)

    def check(self, *before: Shape) -> None:
        if tuple(map(math.prod, before)) != self.sizes:
            raise ValueError(f"it cannot take samples of shape {before[0]}")

    def constants(self, before: Shape, after: Shape) -> Constants:
        return Constants(math.sqrt(self._totals(torch.ones((), dtype=torch.float64)).max()))

    def pull_back(self, weights: Tensor, lipschitz: float, bounds: Sequence[float]) -> list[Tensor]:
        # Each value carries the weights of its copies, so parts that are split and joined again count once.
        return list((self._totals(weights) * (1 + lipschitz**2 * EPSILON)).split(self.sizes))

    def _totals(self, weights: Tensor) -> Tensor:
        totals = torch.zeros(sum(self.sizes) + 1, dtype=torch.float64)
        return totals.index_add_(0, self.index.flatten(), weights.expand(self.index.numel()))[:-1]

    def extra_repr(self) -> str:
        return f"{tuple(self.index.shape)} from {self.sizes}"
