"""A tolerance as training sees it: quick, on network inputs, and with no claim to a proof."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hkr.attacks.scores import as_logits, margins
from hkr.data import Preprocessing
from hkr.tolerances.tolerance import Tolerance

_LARGEST = 1e3  # in network inputs: past it nothing is left to learn, and losses would overflow
_STRIDE = 0.6  # training on corners alone was as stable on held-out rows, with a lower AUC


@dataclass(frozen=True)
class Reach:
    """An input x may move by `amount` + `share`·|x - `zero`|, within `bounds`. `free` categories may be any.

    The tensors are shaped like one sample. `zero` is the input that the value 0 gives.
    """

    amount: Tensor
    share: Tensor
    zero: Tensor
    bounds: tuple[float, float] | None = None
    free: tuple[slice, ...] = ()

    @classmethod
    def of(cls, setting: Any, preprocessing: Preprocessing) -> "Reach | None":
        """None without a tolerance, or if it moves nothing that the model uses."""
        if (tolerance := Tolerance.of(setting, preprocessing)) is None or not tolerance.moves.any():
            return None
        axes = tolerance.axes
        sizes = np.minimum([tolerance.amount / axes.scale, tolerance.percent / 100], _LARGEST)
        amount, share, zero = (
            torch.from_numpy(each).float().view(preprocessing.shape)
            for each in (*sizes, -axes.mean / axes.scale)
        )
        return cls(amount, share, zero, preprocessing.bounds, tolerance.free)

    def to(self, device: torch.device) -> "Reach":
        return replace(self, **{name: getattr(self, name).to(device) for name in ("amount", "share", "zero")})

    def ends(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Of each sample's box, with its categories held."""
        side = (self.amount + self.share * (x - self.zero).abs()).clamp_max(_LARGEST)
        lower, upper = x - side, x + side
        return (lower.clamp(*self.bounds), upper.clamp(*self.bounds)) if self.bounds else (lower, upper)

    def centres(self, x: Tensor) -> Tensor:
        """The pixel range cuts a box, and so moves its centre."""
        return torch.lerp(*self.ends(x), 0.5)

    def radius(self, x: Tensor) -> Tensor:
        """(N,): of the smallest ball that holds each sample's box."""
        lower, upper = self.ends(x)
        return (((upper - lower) / 2).flatten(1).square().sum(1) + 2 * len(self.free)).sqrt()

    def worst(
        self,
        x: Tensor,
        loss: Callable[[Tensor], Tensor],
        generator: torch.Generator | None = None,
        stride: float = _STRIDE,
    ) -> Tensor:
        """For each sample, a step up `loss` from a random point of its box, by `stride` of the box's sides.

        From the sample itself, a network could learn a slope that points away from the worst corner.
        """
        lower, upper = self.ends(x)
        inside = lower.lerp(upper, torch.rand(x.shape, generator=generator, device=x.device))
        with torch.enable_grad():
            (slopes,) = torch.autograd.grad(loss(inside.requires_grad_()).sum(), inside)
        point = (inside.detach() + stride * (upper - lower) * slopes.sign()).clamp(lower, upper)
        for group in self.free:
            steepest, place = slopes[:, group].max(1, keepdim=True)
            point[:, group] = torch.zeros_like(x[:, group]).scatter_(1, place, (steepest > 0).to(x.dtype))
        return point

    def worst_scores(self, model: Callable[[Tensor], Tensor], x: Tensor, y: Tensor, tries: int) -> Tensor:
        """The scores (N, outputs) at the worst of the sample and a few corners. One is exact for a plane."""

        def lead(scores: Tensor) -> Tensor:
            return margins(as_logits(scores), y)

        generator, worst = torch.Generator().manual_seed(0), model(x)
        for _ in range(tries):
            scores = model(self.worst(x, lambda points: -lead(model(points)), generator, 1.0))
            worst = scores.where((lead(scores) < lead(worst))[:, None], worst)
        return worst
