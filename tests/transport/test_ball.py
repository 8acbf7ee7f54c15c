from dataclasses import replace

import pytest
import torch

from hkr.transport import image_distance
from hkr.transport.ball import Ball, TransportPlan
from hkr.transport.mirror import mirror_step
from hkr.transport.window import Window


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_window_applies_the_dense_kernel(size, dtype):
    torch.manual_seed(0)
    values, price = torch.rand(2, 4, 6, 3, dtype=dtype), torch.tensor([0, 0.5, 3], dtype=dtype)
    pixels = torch.cartesian_prod(torch.arange(4), torch.arange(6)).to(dtype)
    moves = pixels[:, None] - pixels
    dense = (-price * moves.norm(dim=2, keepdim=True)).exp() * (moves.abs().amax(2, True) <= size // 2)
    expected = torch.einsum("ijn,cjn->cin", dense, values.flatten(1, 2)).view_as(values)

    window = Window(size, values.device)
    torch.testing.assert_close(window.spread(values, window.log_kernel(price).exp()), expected)
    torch.testing.assert_close(window.log_spread(values.log(), window.log_kernel(price))[0].exp(), expected)


@pytest.mark.parametrize("scale", [0, 1, 30, 1e4, torch.inf, torch.nan])
def test_the_repair_of_any_plan_is_valid(scale):
    torch.manual_seed(1)
    x = (3 * torch.rand(12, 2, 6, 7, dtype=torch.float64) - 1).clamp(0, 1)  # a third full, a third empty
    eps = torch.logspace(-4, 1, 12, dtype=torch.float64)
    ball = Ball.around(x, eps, (0, 1), 5)
    z = ball.repair(TransportPlan(scale * torch.randn(2, 6, 7, 12), scale * torch.rand(12), ball.mass))
    assert z.min() >= 0 and z.max() <= 1
    torch.testing.assert_close(z.sum((2, 3)), x.sum((2, 3)), rtol=1e-12, atol=0)
    assert (image_distance(x, z) <= eps).all()


def test_the_repair_lets_mass_follow_along_a_row_of_full_pixels():
    x = torch.tensor([1.0, 1, 1, 0]).view(1, 1, 1, 4)
    ball = Ball.around(x, 2, (0, 1), 3)
    rightward = TransportPlan(50 * torch.arange(4.0).view(1, 1, 4, 1), torch.zeros(1), ball.mass)
    torch.testing.assert_close(ball.repair(rightward), x.flip(3))


def test_a_step_and_the_repair_read_nothing_back_from_the_device():
    # Meta tensors hold no values, so anything that would wait for a GPU fails on them.
    ball = Ball.around(torch.rand(2, 3, 5, 6), 0.1, (0, 1), 5)
    tensors = {name: getattr(ball, name).to("meta") for name in ("centre", "mass", "budget")}
    ball = replace(ball, window=Window(5, torch.device("meta")), **tensors)
    plan = mirror_step(ball, mirror_step(ball, None, ball.centre, 5), ball.centre, 5)
    assert ball.repair(plan).shape == (2, 3, 5, 6)
