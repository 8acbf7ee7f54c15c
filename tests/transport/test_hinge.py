import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from hkr.errors import InputError
from hkr.transport import hinge_optimum, sample_distance


def least_loss(positive, negative, lam, margin):
    """The loss minimised directly, over the values f of a 1-Lipschitz function and their hinges h."""
    points = np.concatenate([positive, negative])
    y = np.r_[np.ones(len(positive)), -np.ones(len(negative))]
    weight = np.where(y > 0, 1 / len(positive), 1 / len(negative))
    f, h = np.split(np.eye(2 * len(y)), 2)
    pairs = list(itertools.permutations(range(len(y)), 2))
    rows = [f[i] - f[j] for i, j in pairs] + list(-y[:, None] * f - h)
    limits = [np.linalg.norm(points[i] - points[j]) for i, j in pairs] + [-margin] * len(y)
    bounds = [(None, None)] * len(y) + [(0, None)] * len(y)
    return linprog(np.r_[-y * weight, lam / 2 * weight], rows, limits, bounds=bounds).fun


@pytest.mark.parametrize("seed", range(30))
def test_the_optimum_matches_the_dual_linear_programme(seed):
    generator = np.random.default_rng(seed)
    n, m, d = generator.integers(1, 10, 3)
    positive, negative = generator.normal(size=(n, d)), generator.normal(seed % 3, size=(m, d))
    lam, margin = generator.choice([0, 0.3, 10, 1e4]), generator.choice([0, 0.2, 1, 30])
    expected = least_loss(positive, negative, lam, margin)
    assert hinge_optimum(positive, negative, lam, margin) == pytest.approx(expected, rel=1e-8, abs=1e-8)


def test_without_a_hinge_or_with_separated_classes_it_is_minus_w1():
    a, b = np.random.default_rng(0).normal(size=(2, 200, 4))
    assert hinge_optimum(a, b, 0) == pytest.approx(-sample_distance(a, b))
    assert hinge_optimum(a, b + 20, 10) == pytest.approx(-sample_distance(a, b + 20))


@pytest.mark.parametrize(("lam", "margin"), [(-1, 1), (np.inf, 1), (1, np.nan)])
def test_bad_settings_are_refused(lam, margin):
    with pytest.raises(InputError, match="lam and margin"):
        hinge_optimum([[0.0]], [[1.0]], lam, margin)
