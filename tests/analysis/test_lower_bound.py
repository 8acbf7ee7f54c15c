import numpy as np
import pytest
import torch
from scipy.stats import ttest_ind

from hkr.analysis.lower_bound import _welch_error
from hkr.errors import InputError
from hkr.transport import network_lower_bound


@pytest.mark.parametrize("unit", [1e-6, 1e4])
def test_a_shift_is_recovered_in_any_units(unit):
    a, b = np.random.default_rng(0).normal(size=(2, 1000, 9))
    bound = network_lower_bound(unit * (a + 1), unit * b, steps=5)
    assert bound.low < 3 * unit < bound.high < 1.15 * bound.low
    assert bound.held_out == (500, 500)


def test_it_separates_sets_with_one_mean():
    a, b = np.random.default_rng(0).normal(size=(2, 2000, 2))
    inner, outer = (points / np.linalg.norm(points, axis=1, keepdims=True) for points in (a, b))
    bound = network_lower_bound(inner, 3 * outer, steps=60)
    assert bound.estimate > 1.8 and bound.low <= 2


def test_one_distribution_gives_an_interval_around_zero_and_leaves_the_generator_alone():
    a, b = np.random.default_rng(1).normal(size=(2, 60, 100))
    state = torch.get_rng_state()
    bound = network_lower_bound(a, b, steps=10, confidence=0.99)
    assert bound.low < 0 < bound.high
    assert torch.equal(state, torch.get_rng_state())
    assert network_lower_bound(np.ones((10, 2)), np.ones((12, 2)), steps=2).high == pytest.approx(
        0, abs=1e-12
    )


def test_the_interval_is_welchs():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=7), 3 * generator.normal(size=19)
    low, high = ttest_ind(a, b, equal_var=False).confidence_interval(0.9)
    assert _welch_error(torch.tensor(a), torch.tensor(b), 0.9) == pytest.approx((high - low) / 2)


def test_too_few_samples_are_refused():
    with pytest.raises(InputError, match="at least 10"):
        network_lower_bound(np.zeros((9, 2)), np.zeros((50, 2)))
