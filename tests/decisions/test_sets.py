import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from hkr.certificates import Certifier
from hkr.data import ArrayPreprocessing, Dataset, Samples
from hkr.decisions.calibration import Calibration
from hkr.decisions.sets import Conformity, PredictionSets, holds_label
from hkr.fit.deciding import reserve_for_sets
from hkr.tolerances.tolerance import Tolerance

PLANE = ArrayPreprocessing(shape=(2,))
# Wrong on purpose: the coverage must not depend on good probabilities.
CALIBRATION = Calibration(3.0, torch.tensor([-1.7], dtype=torch.float64))


def draw(rng, count):
    y = rng.integers(2, size=count)
    return (rng.normal(size=(count, 2)) * [0.6, 1] + [2, 0] + (y[:, None] - 0.5) * [1, 0]).astype("f4"), y


def sets_from(certifier, samples, coverage, radius=0.0, calibration=CALIBRATION):
    return PredictionSets(
        certifier, calibration, Conformity.of(certifier, calibration, samples), coverage, radius
    )


@pytest.fixture(scope="module")
def certifier(linear):
    return Certifier(linear([1, 0]), (2,))


@pytest.mark.parametrize(
    ("count", "coverage", "rank"),
    [(19, 0.95, 19), (18, 0.95, math.inf), (99, 0.07, 7), (100, 0.9, 91), (0, 0.1, math.inf)],
)
def test_the_limit_is_at_the_conformal_rank(count, coverage, rank):
    assert Conformity(doubts=range(1, count + 1)).limit(coverage) == rank


def test_with_too_few_samples_every_class_is_in_the_set(certifier):
    samples = Samples(*draw(np.random.default_rng(0), 18))
    sets = sets_from(certifier, samples, 0.95)
    assert sets(samples).all() and "needs 19 calibration samples, and there are 18" in sets.describe()


def test_the_mean_coverage_is_the_stated_one_also_under_the_worst_change_in_a_ball(certifier):
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        sets, (x, y) = sets_from(certifier, Samples(*draw(rng, 19)), 0.8), draw(rng, 100)
        worst = Samples(x - 0.2999 * (2 * y[:, None] - 1) * [1, 0])
        found = sets(Samples(x)), sets(worst), replace(sets, radius=0.3)(worst)
        held.append([holds_label(each, y).mean() for each in found])
    unchanged, unguarded, guarded = np.mean(held, 0)
    assert unchanged == pytest.approx(0.8, abs=0.015) and unguarded < 0.7
    assert unchanged <= guarded < unchanged + 0.005


def test_a_percentage_is_inverted(certifier):
    rng, tolerance = np.random.default_rng(0), Tolerance.of({"0": "30%"}, PLANE)
    sets, (x, y) = sets_from(certifier, Samples(*draw(rng, 500)), 0.9), draw(rng, 2000)
    worst = x - 0.29999 * np.abs(x) * (2 * y[:, None] - 1) * [1, 0]
    unchanged, guarded = holds_label(sets(Samples(x)), y), holds_label(sets(Samples(worst), tolerance), y)
    assert (guarded >= unchanged).all() and guarded.mean() < unchanged.mean() + 0.01
    assert sets(Samples(x[:5]), Tolerance.of("100%", PLANE)).all()


@pytest.mark.parametrize("classes", [3, 20])
def test_the_set_of_a_changed_sample_holds_that_of_the_unchanged_one(classes):
    torch.manual_seed(0)
    certifier = Certifier(nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, classes)), (2,))
    calibration, x = Calibration(8.0, torch.randn(classes).double() / 9), 2 * torch.randn(60, 2)
    labels = calibration.probabilities(certifier(x).scores).multinomial(1)[:, 0]
    sets = sets_from(certifier, Samples(x.numpy(), labels), 0.8, calibration=calibration)
    own, tolerance = sets(Samples(x.numpy())), Tolerance.of(0.15, PLANE)
    for change in itertools.product([-0.1499, 0.1499], repeat=2):
        changed = Samples(x.numpy() + change)
        for guarded in sets(changed, tolerance), replace(sets, radius=0.213)(changed):
            assert (guarded >= own).all() and not guarded.all()
        assert not (sets(changed) >= own).all()


def test_the_samples_of_a_group_share_one_rank():
    conformity = Conformity(doubts=[1, 2, 3, 4, 5], sizes=[3, 3, 1, 3, 1])
    assert [conformity.limit(coverage) for coverage in (0.1, 0.4, 0.5, 0.75, 0.76)] == [2, 3, 4, 5, math.inf]


def test_groups_count_once(certifier):
    rng, held = np.random.default_rng(0), []
    groups = np.repeat(np.arange(4), 30)
    for _ in range(300):
        x, y = draw(rng, 4)
        samples = Samples(x[groups], y[groups], ties=np.stack([groups, groups * np.nan], 1))
        x, y = draw(rng, 50)
        held.append(holds_label((sets := sets_from(certifier, samples, 0.75))(Samples(x)), y).mean())
    assert np.mean(held) > 0.77 and "new groups like the 4 " in sets.describe()


def test_no_coverage_is_claimed_under_a_time_split(certifier):
    ties = np.stack([np.full(50, np.nan), np.arange(50)], 1)
    samples = Samples(*draw(np.random.default_rng(0), 50), ties=ties)
    assert "no coverage is claimed" in sets_from(certifier, samples, 0.9).describe()


def test_reserved_samples_are_whole_groups_that_training_never_sees():
    groups = np.arange(90) // 3
    samples = Samples(*draw(np.random.default_rng(0), 90), ties=np.stack([groups, groups * np.nan], 1))
    dataset, reserved = reserve_for_sets(Dataset(samples, samples, samples, ("a", "b"), PLANE))
    assert (len(dataset.val), len(reserved)) == (30, 60) and not set(dataset.val.groups) & set(
        reserved.groups
    )
