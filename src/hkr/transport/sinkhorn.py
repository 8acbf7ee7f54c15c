"""Projected Sinkhorn iterations (Wong, Schmidt and Kolter, 2019), in the log domain.

With images scaled to unit mass, the entropic projection of w onto the ball around x is the z of

    min ½‖w − z‖² + (1/λ)·Σ Πᵢⱼ log Πᵢⱼ   subject to   Π1 = x,  Πᵀ1 = z,  ⟨Π, C⟩ ≤ ε.

Its solution is Πᵢⱼ = exp(αᵢ − ψCᵢⱼ + βⱼ), found by block coordinate ascent on the dual.
"""

import math

import torch
from torch import Tensor

from hkr.errors import InputError
from hkr.space import Bounds
from hkr.transport.ball import PIXELS, Ball, TransportPlan, batch_last
from hkr.transport.images import unchecked_mass

_EASY_REGULARIZATION = 10
_TINY = 1e-30
_TOLERANCE = 1e-7


def sinkhorn_projection(
    x: Tensor,
    target: Tensor,
    eps: float | Tensor,
    bounds: Bounds = (0, 1),
    window: int | None = None,
    regularization: float = 1000,
    iterations: int = 400,
) -> Tensor:
    """Project `target` onto the Wasserstein ball around the images `x`.

    Args:
        x, target: of shape (N, C, H, W). `target` may lie outside `bounds`.
        eps, bounds, window: as for `hkr.attacks.wasserstein_attack`.
        regularization: λ. The larger it is, the less the result is blurred.
        iterations: the most at that λ.

    Returns:
        Images shaped like `x`, inside the ball and the pixel range even when the iterations stop short.

    Example:
        sinkhorn_projection(x, x.roll(1, dims=3), eps=0.1)
    """
    ball = Ball.around(x, eps, bounds, window)
    if target.shape != x.shape or not target.isfinite().all():
        raise InputError(f"The target must be finite and of x's shape, {tuple(x.shape)}.")
    target_mass = batch_last(unchecked_mass(target, bounds))
    _check_settings(regularization, iterations)

    # The duals grow with λ but move by about 1 an iteration, so reach a large λ by doubling a small one.
    plan = None
    for halvings in range(max(0, int(math.log2(regularization / _EASY_REGULARIZATION))), 0, -1):
        plan = _project(ball, plan, target_mass, regularization / 2**halvings, min(iterations, 20))
        plan = TransportPlan(2 * plan.pull, 2 * plan.price, plan.image)
    return ball.repair(_project(ball, plan, target_mass, regularization, iterations))


def sinkhorn_step(
    ball: Ball,
    plan: TransportPlan | None,
    direction: Tensor,
    size: float,
    *,
    regularization: float,
    iterations: int,
) -> TransportPlan:
    """One step of projected gradient ascent, with `size` as a share of the image's mass."""
    _check_settings(regularization, iterations)
    mass = ball.mass.float()
    start = mass if plan is None else plan.image.clamp(max=1)
    return _project(ball, plan, start + size * mass.sum(PIXELS) * direction, regularization, iterations)


def _check_settings(regularization: float, iterations: int) -> None:
    if not 0 < regularization < math.inf or iterations < 1:
        raise InputError(
            f"regularization and iterations must be positive, not {regularization} and {iterations}."
        )


def _project(
    ball: Ball, start: TransportPlan | None, target: Tensor, regularization: float, iterations: int
) -> TransportPlan:
    """The plan of the projection, in the dtype of `target`. An earlier plan gives a warm start."""
    window, dtype = ball.window, target.dtype
    total = ball.mass.sum(PIXELS)
    total = total.where(total > 0, 1.0)
    x, eps = (ball.mass / total).to(dtype), (ball.budget / total).to(dtype)
    log_x, scaled_target = (x + _TINY).log(), (target * (regularization / total)).to(dtype)
    distance = window.distance(dtype).flatten()
    powers = torch.stack([distance, distance**2])

    beta = scaled_target - regularization * x if start is None else start.pull
    psi = ball.first_price(beta) if start is None else start.price
    for _ in range(iterations):
        log_reach, shares = window.log_spread(beta, window.log_kernel(psi))
        alpha = log_x - log_reach

        # The dual's first derivative in ψ is ⟨Π, C⟩ − ε, and its second −⟨Π, C²⟩.
        cost, curvature = ((powers @ shares.view(len(distance), -1)).view(2, *x.shape) * x).sum((1, 2, 3))
        last_psi, psi = psi, torch.maximum(psi + (cost - eps) / (curvature + _TINY), psi / 2)

        # z = w − β/λ must equal Πᵀ1 = exp(β)·K·exp(α), so λz = W(λ·exp(λw)·K·exp(α)).
        log_arriving, _ = window.log_spread(alpha, window.log_kernel(psi))
        scaled_z = lambert_w_of_exp(log_arriving + scaled_target + math.log(regularization))
        last_beta, beta = beta, scaled_target - scaled_z
        if ((beta - last_beta).abs().amax(PIXELS) + (psi - last_psi).abs() < _TOLERANCE).all():
            break
    return TransportPlan(beta, psi, (scaled_z * (total / regularization)).to(dtype))


def lambert_w_of_exp(t: Tensor) -> Tensor:
    """W(exp(t)) without forming exp(t): Newton's method on w + log w = t."""
    t = t.clamp(min=-60)
    w = torch.nn.functional.softplus(t)
    for _ in range(4):
        w = w / (1 + w) * (1 + t - w.log())
    return w
