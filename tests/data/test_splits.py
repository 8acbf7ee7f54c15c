import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import hkr.data
from hkr.data.copies import Copies
from hkr.data.splits import TEST, TRAIN, VAL, Column, hold_out, split, split_named
from hkr.errors import InputError

CLASSES = ("no", "yes")


@pytest.fixture
def load(tmp_path):
    def load(settings=(), **arrays):
        np.savez(tmp_path / "d.npz", **arrays)
        return hkr.data.load({"source": "npz", "path": tmp_path / "d.npz", **dict(settings)})

    return load


def memorised(data):
    """The test accuracy of a model that can only recall its training samples."""
    model = KNeighborsClassifier(1).fit(data.train.inputs().flatten(1), data.train.labels)
    return model.score(data.test.inputs().flatten(1), data.test.labels)


def apart(parts, values):
    return sum(len(np.unique(values[part])) for part in parts) == len(np.unique(values))


@pytest.mark.parametrize("name", ["groups", "patient_id", "ids"])
def test_repeated_patients_with_random_labels_score_chance(name, load):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(600), 4)
    arrays = {"x": rng.normal(size=(600, 8))[patient] + rng.normal(0, 0.01, (2400, 8)), name: patient}
    arrays["y"] = rng.integers(2, size=600)[patient]
    data = load(**arrays)
    assert memorised(data) < 0.65 and f"by the groups in '{name}'" in data.notes[1]
    assert memorised(load({"group": "none"}, **arrays)) > 0.95


@pytest.mark.parametrize("shape", [(5,), (2, 12), (1, 8, 8)])
def test_copies_with_random_labels_score_chance(shape, load):
    rng = np.random.default_rng(0)
    order = rng.permutation(900) % 300
    x, y = rng.random((300, *shape))[order], rng.integers(2, size=300)[order]
    data = load(x=x, y=y)
    assert memorised(data) < 0.65 and "copies kept together (900" in data.notes[1]
    assert memorised(load({"splitting": "plain"}, x=x, y=y)) > 0.9


@pytest.mark.parametrize("columns", [1, 3, 6, 10, 14])
def test_rows_of_a_few_categories_coincide_by_chance(columns):
    rows = np.random.default_rng(0).choice(3, (2000, columns), p=[0.6, 0.3, 0.1])
    assert Copies.of(np.array_split(rows, 7)).sets() is None


def test_copies_of_rows_of_categories_are_found_and_a_common_pattern_is_none():
    rng = np.random.default_rng(0)
    assert (Copies.of([np.tile(rng.integers(3, size=(200, 8)), (3, 1))]).sets() >= 0).all()
    assert Copies.of([rng.random((1000, 6)) * (rng.random((1000, 1)) < 0.7)]).sets() is None


@pytest.mark.parametrize("seed", range(3))
def test_without_ties_the_split_is_the_plain_draw(seed):
    labels = np.random.default_rng(seed).integers(2, size=103)
    rest, test = hold_out(labels, 21, seed)
    train, val = (rest[rows] for rows in hold_out(labels[rest], 9, seed))
    assert [p.tolist() for p in split(labels, CLASSES, seed=seed)[0]] == [
        p.tolist() for p in (train, val, test)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_groups_and_copies_stay_whole_in_about_the_asked_shares(seed):
    rng = np.random.default_rng(seed)
    groups = np.concatenate([np.full(300, 999), rng.integers(150, size=900)])
    labels, copies = (rng.random(1200) < 0.1).astype(int), np.full(1200, -1)
    copies[rng.choice(range(300, 1200), 20, replace=False)] = np.arange(20) // 2
    parts, _ = split(labels, CLASSES, groups=Column("g", groups), copies=copies, seed=seed)
    assert sorted(np.concatenate(parts)) == list(range(1200))
    assert apart(parts, groups) and apart(parts, np.where(copies < 0, np.arange(1200) + 99, copies))
    assert 0.15 < len(parts[TEST]) / 1200 < 0.25 and all(labels[part].any() for part in parts)


def test_the_latest_samples_are_the_test_split(load):
    rng = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + rng.permutation(200) // 4
    for stored in (days, days.astype(str), days.astype(int)):
        data = load(x=rng.normal(size=(200, 2)), y=np.arange(200) % 2, date=stored)
        train, val, test = (days[list(map(int, part.ids))] for part in (data.train, data.val, data.test))
        assert train.max() < val.min() and val.max() < test.min() and len(test) == 40


def test_a_quiet_period_does_not_leave_validation_with_one_class():
    labels = (np.arange(200) % 2) * (np.arange(200) < 120)
    (train, val, test), notes = split(labels, CLASSES, times=Column("t", np.arange(200)))
    assert test.tolist() == list(range(160, 200)) and set(labels[val]) == {0, 1}
    assert "These classes have no test sample: 'yes'." in notes
    with pytest.raises(InputError, match="no training sample of 'yes'. data.time=none"):
        split((np.arange(200) > 170).astype(int), CLASSES, times=Column("t", np.arange(200)))


def test_given_splits_come_first_then_groups_then_time():
    labels, groups, times = np.arange(120) % 2, Column("g", np.arange(120) % 15), Column("t", np.arange(120))
    given = np.where(np.arange(120) < 30, TEST, TRAIN)
    (train, val, test), notes = split(labels, CLASSES, given=given, groups=groups, times=times)
    assert test.tolist() == list(range(30)) and not set(groups.values[train]) & set(groups.values[val])
    assert notes[0].startswith("The data's own splits") and notes[1].endswith("in training: 30.")
    assert apart(split(labels, CLASSES, groups=groups, times=times)[0], groups.values)
    with pytest.raises(InputError, match="too few.*data.group=none"):
        split(labels, CLASSES, groups=Column("g", labels))


def test_an_array_or_a_second_file_gives_the_splits(load, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    data = load(x=x, y=y, split=np.repeat(["test", "Validation", "train"], 20))
    assert (data.test.ids[-1], data.val.ids[-1], len(data.train)) == ("19", "39", 20)
    np.savez(tmp_path / "later.npz", x=x[:7] + 1, y=y[:7])
    assert len(load({"test_path": tmp_path / "later.npz"}, x=x, y=y).test) == 7


def test_names_of_splits():
    names = {"seg_train": TRAIN, "TrainingSet": TRAIN, "val2017": VAL, "testset": TEST, "TEST": TEST}
    names |= dict.fromkeys(["contest", "trainers", "valve"])
    assert {name: split_named(name) for name in names} == names


def test_a_measurement_is_refused_as_a_label(load):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    for prices in (rng.lognormal(5, 0.5, 3000).round(), rng.integers(100, 200, 3000), x[:, 0].round(1)):
        with pytest.raises(InputError, match="a measurement, not classes"):
            load(x=x, y=prices)
    codes = rng.integers(100, size=3000)
    assert len(load(x=x, y=codes).classes) == len(load(x=x, y=(codes * 7).astype(str)).classes) == 100
