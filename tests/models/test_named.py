import pytest
import torch

import hkr
from hkr.models import FilterBank, pooled_network

each_shape = pytest.mark.parametrize("shape", [(1, 1), (3, 5), (2, 61), (1, 1101), (1, 3, 1), (2, 19, 17)])


@each_shape
def test_a_filter_bank_has_the_bound_1_which_is_over_its_jacobian(shape):
    torch.manual_seed(0)
    x = torch.randn(6, *shape)
    bank = FilterBank(x, ramps=3, windows=2 if len(shape) == 2 else 1)
    assert bank(x).shape == (6, bank.out_features)
    assert hkr.lipschitz_bound(bank, shape) == pytest.approx(1, abs=1e-5)
    assert 0 < largest_stretch(bank, x[:1]) <= 1


@each_shape
def test_the_pooled_network_has_the_bound_1_which_is_over_its_jacobian(shape):
    torch.manual_seed(0)
    body = pooled_network(shape, 3).eval()[:-1]
    assert largest_stretch(body, torch.randn(1, *shape)) <= hkr.lipschitz_bound(body, shape) + 1e-5 < 1.001


def largest_stretch(network, x):
    """Power iteration on the Jacobian at `x`, which gives a lower bound on the Lipschitz constant."""
    direction = torch.randn_like(x)
    for _ in range(5):
        moved = torch.autograd.functional.jvp(network, x, direction / direction.norm())[1]
        direction = torch.autograd.functional.vjp(network, x, moved)[1]
    return float(moved.norm())


def test_only_windows_tell_where_a_pattern_lies():
    x = torch.zeros(2, 1, 200)
    x[0, 0, 80], x[1, 0, 120] = 1, 1
    everywhere, placed = (FilterBank(x, windows=windows)(x) for windows in (1, 4))
    torch.testing.assert_close(everywhere[0], everywhere[1])
    assert (placed[0] - placed[1]).norm() > 0.01 * placed[0].norm()


def test_a_filter_bank_depends_on_its_seed_alone():
    x, state = torch.linspace(0, 9, 80).sin().view(2, 1, 40), torch.get_rng_state()
    first, again, other = (FilterBank(x, seed=seed)(x) for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())
