import pytest
import torch

import hkr

SORTS = [hkr.nn.GroupSort(2), hkr.nn.GroupSort(3), hkr.nn.FullSort(), hkr.nn.MaxMin(), hkr.nn.HalfAbs()]


@pytest.mark.parametrize(
    ("layer", "expected"),
    list(
        zip(
            SORTS,
            [
                [-1, 3, -5, 2, 0, 4],
                [-1, 2, 3, -5, 0, 4],
                [-5, -1, 0, 2, 3, 4],
                [3, 4, 2, -5, -1, 0],
                [3, -1, 2, 5, 4, 0],
            ],
            strict=True,
        )
    ),
)
@pytest.mark.parametrize("requires_grad", [True, False])
def test_values(layer, expected, requires_grad):
    x = torch.tensor([[3.0, -1, 2, -5, 4, 0]], requires_grad=requires_grad)
    assert layer(x).tolist() == [expected]
    assert layer(x[..., None, None].expand(1, 6, 2, 3))[0, :, 1, 2].tolist() == expected


@pytest.mark.parametrize("layer", SORTS)
def test_the_gradient_is_right_and_keeps_its_norm_at_ties(layer):
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(layer, torch.randn(2, 6, 2, dtype=torch.float64, requires_grad=True))
    x, upstream = torch.zeros(1, 6, requires_grad=True), torch.randn(1, 6)
    layer(x).backward(upstream)
    assert x.grad.norm().item() == pytest.approx(upstream.norm().item())


@pytest.mark.parametrize("slope", [-7.3, -1.2, -1, 0.25, 1, 1.5, 40])
def test_const_prelu_holds_its_slope(slope):
    layer = hkr.nn.ConstPReLU(init=slope)
    applied = -layer(torch.tensor([[-1.0]])).item()
    assert abs(applied) <= 1
    assert abs(slope) > 1 or applied == slope
    assert hkr.lipschitz_bound(layer, (1,)) == pytest.approx(1)


def test_pooling_values():
    x = torch.tensor([[[[1.0, 2], [2, 4]]]])
    pools = hkr.nn.AvgPool2d(2), hkr.nn.L2Pool2d(2), hkr.nn.MaxPool2d(2)
    assert [pool(x).item() for pool in pools] == [4.5, 5, 4]


@pytest.mark.parametrize("pool", [hkr.nn.AvgPool2d, hkr.nn.L2Pool2d, hkr.nn.MaxPool2d])
@pytest.mark.parametrize("settings", [{}, {"padding": 1}, {"ceil_mode": True}, {"stride": 4}])
def test_pooling_has_constant_one_also_over_the_edge(pool, settings, singular_values):
    torch.manual_seed(0)
    assert singular_values(pool((2, 3), **settings), (1, 7, 7))[0] == pytest.approx(1)


def test_l2_pooling_of_zeros_has_a_finite_gradient():
    x = torch.zeros(1, 1, 4, 4, requires_grad=True)
    hkr.nn.L2Pool2d(2)(x).sum().backward()
    assert x.grad.isfinite().all()
