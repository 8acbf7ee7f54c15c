"""The Wasserstein ball around each image of a batch, and the repair that puts any plan inside it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from hkr.errors import InputError
from hkr.space import Bounds, InputSpace
from hkr.transport.images import pixel_mass, rounding_mass
from hkr.transport.window import Window, window_for

PIXELS = (0, 1, 2)
"""The axes of one image in a (C, H, W, N) tensor."""

_REPAIR_ROUNDS = 4
_LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class Batched:
    """A record whose tensors all have the batch as their last axis."""

    def select(self, index: Tensor) -> Self:
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **{name: tensor[..., index] for name, tensor in tensors.items()})


@dataclass(frozen=True)
class TransportPlan(Batched):
    """Pixel i sends its mass to the pixels j of its window in proportion to exp(pullⱼ − price·Cᵢⱼ)."""

    pull: Tensor
    price: Tensor
    image: Tensor  # about what the plan delivers, before any repair


@dataclass(frozen=True)
class Ball(Batched):
    """The images of `space` that moves inside `window`, of total cost `budget`, make of `centre`."""

    centre: Tensor  # in the caller's units and dtype
    mass: Tensor  # the centre in [0, 1], in float64
    budget: Tensor
    space: InputSpace
    window: Window

    @classmethod
    def around(cls, x: Tensor, eps: float | Tensor, bounds: Bounds, window: int | None) -> Self:
        """The ball of radius `eps`, one number or one for each image, around x of shape (N, C, H, W)."""
        if x.ndim != 4 or not x.is_floating_point():
            raise InputError(
                f"Images must be floats of shape (N, C, H, W), not {x.dtype} of shape {tuple(x.shape)}."
            )
        if window is not None and (not isinstance(window, int) or window < 1 or window % 2 == 0):
            raise InputError(f"window must be a positive odd number, not {window}.")
        radius = torch.as_tensor(eps, dtype=torch.float64).detach()
        if radius.shape not in ((), (len(x),)) or not (radius.isfinite() & (radius >= 0)).all():
            raise InputError("eps must be a finite number that is at least 0, or one for each image.")
        window = window or window_for(max(radius.flatten().tolist(), default=0))
        return cls.of(x, pixel_mass(x, bounds), radius.to(x.device), bounds, window)

    @classmethod
    def of(cls, x: Tensor, mass: Tensor, eps: float | Tensor, bounds: Bounds, window: int) -> Self:
        """The same without the checks, each of which waits for a GPU. `mass` is x in [0, 1], in float64."""
        space = InputSpace.of(bounds, x)
        # Rounding the result to x's dtype could at worst carry this much mass across the image.
        reserve = rounding_mass(mass, space, x.dtype) * math.hypot(*x.shape[2:])
        budget = (eps * mass.sum((1, 2, 3)) - reserve).clamp(min=0)
        moves = Window(min(window, 2 * max(x.shape[2:]) - 1), x.device)
        return cls(batch_last(x.detach()), batch_last(mass), budget, space, moves)

    def first_price(self, pull: Tensor) -> Tensor:
        """A guess at ψ: where blur to the four nearest pixels would spend the budget, plus some pull."""
        total = self.mass.sum(PIXELS) + 1e-30
        typical_pull = ((pull.square() * self.mass).sum(PIXELS) / total).sqrt()
        return ((4 * total / (self.budget + 1e-30)).log1p() + typical_pull / 2).to(pull.dtype)

    def images(self, mass: Tensor) -> Tensor:
        """A (C, H, W, N) tensor of mass as a batch in the caller's units, layout and dtype."""
        return self.space.clip(batch_first(mass) * self.space.scale + self.space.low).to(self.centre.dtype)

    def repair(self, plan: TransportPlan) -> Tensor:
        """The images that a plan makes once it is cut back to the pixel range and the budget.

        Whatever the plan, the result is what explicit moves of known cost make of the centre.
        """
        spread, distance = self.window.spread, self.window.distance(torch.float64)
        pull, price = plan.pull.double().nan_to_num(), plan.price.double().nan_to_num().clamp(min=0)
        # A plan too sharp for float64 is softened until it fits.
        temperature = (pull.abs().amax(PIXELS) / _LARGEST_EXPONENT).clamp(min=1)
        v = pull.div_(temperature).exp_()
        moves = self.window.log_kernel(price / temperature).exp() * (distance > 0)
        offered = spread(v, moves)
        u = self.mass / (v + offered)
        arriving = spread(u, moves).clamp_(min=torch.finfo(torch.float64).tiny)

        # The flow from i to j is uᵢ·Kᵢⱼ·acceptedⱼ, and what j refuses stays at i. A pixel accepts
        # what fits in its free room plus the room that its own outflow has made. Outflow only grows
        # from round to round, so no round overfills a pixel, however early we stop.
        room, outflow = 1 - self.mass, torch.zeros_like(v)
        for _ in range(_REPAIR_ROUNDS):
            accepted = torch.minimum(v, outflow.add_(room).div_(arriving))
            outflow = spread(accepted, moves).mul_(u)

        cost = (u * spread(accepted, moves * distance)).sum(PIXELS)
        affordable = torch.where(cost > self.budget, self.budget / cost, 1.0)
        change = (accepted * arriving - outflow) * affordable
        # Where nothing can move, keep the caller's pixels bit for bit.
        moved = batch_first(change != 0)
        return self.images(self.mass + change).where(moved, batch_first(self.centre))


def batch_last(images: Tensor) -> Tensor:
    return images.permute(1, 2, 3, 0).clone(memory_format=torch.contiguous_format)


def batch_first(images: Tensor) -> Tensor:
    return images.permute(3, 0, 1, 2).clone(memory_format=torch.contiguous_format)
