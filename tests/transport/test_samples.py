import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

from hkr.errors import InputError
from hkr.transport import SubsampleWarning, sample_distance


@pytest.mark.parametrize("seed", range(8))
def test_unequal_float32_sets_match_an_assignment_of_their_copies(seed):
    generator = np.random.default_rng(seed)
    n, m, d = generator.integers(1, 12, 3)
    a, b = (generator.normal(size=(count, d)).astype(np.float32) for count in (n, m))
    cost = cdist(a.repeat(m, axis=0), b.repeat(n, axis=0))
    assert sample_distance(a, b) == pytest.approx(cost[linear_sum_assignment(cost)].mean(), rel=1e-12)


def test_thousands_of_points_converge():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=2100), generator.normal(0.3, 2, size=1999)
    assert sample_distance(a, b) == pytest.approx(wasserstein_distance(a, b), rel=1e-9)


def test_a_set_is_at_zero_from_itself_in_any_order():
    images = torch.rand(50, 1, 28, 28, generator=torch.Generator().manual_seed(0)).requires_grad_()
    assert sample_distance(images, images.flip(0)) == 0
    assert sample_distance(np.ones((3, 2)), np.ones((5, 2))) == 0


@pytest.mark.parametrize(("scale", "offset"), [(1e-15, 0), (1e12, 0), (1, 1e7)])
def test_the_distance_follows_the_scale_and_ignores_an_offset(scale, offset):
    a, b = np.random.default_rng(0).normal(size=(2, 40, 3))
    moved = sample_distance(scale * a + offset, scale * b + offset)
    assert moved / scale == pytest.approx(sample_distance(a, b), rel=1e-8)


def test_past_the_limit_a_seeded_subsample_is_used_and_announced():
    a, b = np.random.default_rng(0).normal(size=(2, 60, 3))
    with pytest.warns(SubsampleWarning, match="20 of the 60"):
        first, again, other = (sample_distance(a, b, limit=20, seed=seed) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("a", "message"),
    [(np.zeros((0, 2)), "no samples"), (np.zeros((2, 3)), "3 values"), ([[0, 0], [1, np.nan]], "Sample 1")],
)
def test_bad_sets_are_refused(a, message):
    with pytest.raises(InputError, match=message):
        sample_distance(a, np.zeros((2, 2)))


@pytest.mark.parametrize("far", [[9999999999], [-1e15, 1e30], [9999999999] * 150])
def test_values_far_from_the_rest_do_not_blur_the_distance(far):
    generator = np.random.default_rng(0)
    a, b = (np.append(generator.normal(size=200), far) for _ in range(2))
    assert sample_distance(a, b) == pytest.approx(np.abs(np.sort(a) - np.sort(b)).mean(), rel=1e-9)


def test_rows_that_share_a_far_value_are_matched_by_their_other_columns():
    a, b = np.random.default_rng(0).normal(size=(2, 60, 3))
    a[:20, 0] = b[:20, 0] = 9999999999
    parts = [cdist(a[rows], b[rows]) for rows in (slice(20), slice(20, None))]
    exact = sum(cost[linear_sum_assignment(cost)].sum() for cost in parts) / 60
    assert sample_distance(a, b) == pytest.approx(exact, rel=1e-9)
