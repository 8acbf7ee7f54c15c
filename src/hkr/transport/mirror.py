"""Mirror ascent on a local transport plan uᵢ·exp(−ψCᵢⱼ)·vⱼ, with v = exp(G − μ).

G is a decaying sum of gradients, μ the price of a full pixel and ψ the price of distance. A step adds
to G, then makes a few warm-started passes over μ and ψ. They need not converge, since `Ball.repair`
makes any plan valid, so their number is fixed and nothing here waits for a GPU.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from hkr.transport.ball import PIXELS, Ball, TransportPlan

_LARGEST_GAIN = 70.0  # exp(±70) leaves room in float32 for a sum over the window
_NEWTON_STEPS = 3
_PASSES_PER_NEWTON_STEP = 3
_OVER_RELAXATION = 1.9
_TINY = 1e-30


@dataclass(frozen=True)
class MirrorPlan(TransportPlan):
    crowding: Tensor  # μ, so that `pull` is G − μ


def mirror_step(ball: Ball, plan: TransportPlan | None, direction: Tensor, size: float) -> MirrorPlan:
    """Tilt the plan along a `direction` with entries in [−1, 1], within the budget and the pixel range."""
    spread, mass = ball.window.spread, ball.mass.float()
    size = min(size, _LARGEST_GAIN)
    gain = direction * size
    if isinstance(plan, MirrorPlan):
        gain.add_(plan.pull + plan.crowding, alpha=1 - size / _LARGEST_GAIN)  # this decay bounds |G|
        crowding, price = plan.crowding.clone(), plan.price
    else:
        crowding, price = torch.zeros_like(gain), ball.first_price(gain)

    for _ in range(_NEWTON_STEPS):
        kernel = ball.window.log_kernel(price).exp_()
        for _ in range(_PASSES_PER_NEWTON_STEP):
            v = (gain - crowding).clamp_(min=-_LARGEST_GAIN).exp_()
            reach = spread(v, kernel)
            image = spread(mass / reach, kernel).mul_(v)
            crowding.add_((image + _TINY).log_(), alpha=_OVER_RELAXATION).clamp_(0, 2 * _LARGEST_GAIN)
        distance = ball.window.distance(torch.float32)
        mean, square = (spread(v, kernel * distance**power).div_(reach) for power in (1, 2))
        variance = square.addcmul_(mean, mean, value=-1).mul_(mass).sum(PIXELS)
        price = _newton_step(price, mean.mul_(mass).sum(PIXELS), variance, ball.budget.float())
    return MirrorPlan(gain.sub_(crowding), price, image, crowding)


def _newton_step(price: Tensor, cost: Tensor, variance: Tensor, budget: Tensor) -> Tensor:
    """A clipped step toward log(cost / budget) = 0, whose slope in ψ is −variance / cost."""
    cost = cost + _TINY
    change = (cost.log() - (budget + _TINY).log()) * cost / variance.clamp(min=_TINY)
    limit = 1 + price / 2
    return (price + change.clamp(-limit, limit)).clamp_(0, 2 * _LARGEST_GAIN)
