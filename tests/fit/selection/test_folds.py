import numpy as np
import pytest

from hkr.fit.selection import make_folds


def test_small_data_holds_out_every_row_once_and_every_class_evenly():
    labels = np.repeat([0, 1, 2], [100, 25, 10])
    trained, held = (masks.numpy() for masks in make_folds(labels, seed=3))
    assert (held.sum(0) == 1).all() and (trained == ~held).all()
    assert [np.bincount(labels[rows]).tolist() for rows in held] == [[20, 5, 2]] * 5


@pytest.mark.parametrize(("positives", "folds"), [(10_000, 1), (50, 5)])
def test_much_data_needs_one_fold_unless_a_class_is_rare(positives, folds):
    assert len(make_folds((np.arange(30_000) < positives).astype(int)).held) == folds


def test_a_group_is_never_on_both_sides():
    generator = np.random.default_rng(0)
    groups = generator.integers(30, size=300)
    for trained, held in zip(*make_folds(generator.integers(2, size=300), groups=groups), strict=True):
        assert held.any() and not set(groups[trained]) & set(groups[held])


def test_in_time_a_fold_learns_each_class_from_its_past():
    generator = np.random.default_rng(0)
    times, labels = generator.integers(50, size=400), generator.integers(2, size=400)
    for trained, held in zip(*(masks.numpy() for masks in make_folds(labels, times=times)), strict=True):
        for own in labels == 0, labels == 1:
            assert times[trained & own].max() < times[held & own].min()


def test_every_fold_trains_on_a_class_of_one_row():
    assert make_folds(np.r_[np.zeros(20, int), 1]).trained[:, -1].all()
