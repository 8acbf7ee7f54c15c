"""The splits of a table: the user's own, by group, by time, and with copies together."""

import numpy as np
import pandas as pd
import pytest

import hkr.data
from hkr.errors import InputError

ROWS = 400


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, 3)).round(4), columns=["a", "b", "c"])
    return numbers.assign(outcome=rng.choice(["ill", "well"], ROWS))


def rows(data):
    return [np.array(list(map(int, split.ids))) for split in (data.train, data.val, data.test)]


def kept_apart(data, units):
    train, val, test = (set(np.asarray(units)[part]) for part in rows(data))
    return not (train & val or train & test or val & test)


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "patient", "Subject No.", "storeId"])
@pytest.mark.parametrize("spelling", [int, "P{:03}".format])
def test_an_identifier_that_repeats_stays_in_one_split(name, spelling, frame, load_table):
    frame[name] = [spelling(row % 50) for row in range(ROWS)]
    data = load_table(frame)
    assert kept_apart(data, frame[name]) and data.preprocessing.shape == (3,)
    assert f"by the groups in '{name}'" in " ".join(data.notes)
    assert kept_apart(load_table(frame, ignore=[name]), frame[name])
    assert not kept_apart(load_table(frame, group="none"), frame[name])


def test_groups_are_found_by_their_likeness_or_named(frame, load_table):
    who = np.arange(ROWS) // 8
    frame["tag"] = [f"k{number}" for number in who]
    assert not kept_apart(load_table(frame), who) and kept_apart(load_table(frame, group="Tag"), who)
    frame[["a", "b", "c"]] += 3 * np.random.default_rng(1).normal(size=(50, 3))[who]
    assert kept_apart(load_table(frame), who)
    assert load_table(frame, categorical=["tag"]).preprocessing.categorical


def test_copies_share_a_split_whatever_their_remarks(frame, load_table):
    thrice = pd.concat([frame] * 3).assign(remark=[f"note {row % 900}" for row in range(3 * ROWS)])
    assert kept_apart(load_table(thrice), thrice.index)


def test_copies_make_no_column_a_group(frame, load_table):
    codes = np.random.default_rng(1).integers(ROWS // 2, size=ROWS)
    data = load_table(pd.concat([frame.assign(age=codes, town=[f"t{code}" for code in codes])] * 5))
    assert data.split == "random" and data.preprocessing.categorical


def test_nothing_is_detected_in_plain_columns(frame, load_table):
    rng = np.random.default_rng(1)
    frame = frame.assign(
        customers=rng.integers(0, 60, ROWS),
        account=rng.integers(0, 3_000, ROWS),
        region_id=rng.integers(0, 6, ROWS),
        subject=rng.choice(list("abcdefghijkl"), ROWS),
        travel=rng.choice(["train", "bus"], ROWS),
        born=rng.permutation(pd.date_range("1980-01-01", periods=ROWS)),
    ).sort_values("a")
    assert "Samples are split at random within each class:" in " ".join(load_table(frame).notes)


SPELLINGS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%SZ",
    "%d/%m/%Y",
    "%m/%d/%y %I:%M %p",
    "%d.%m.%Y %H:%M",
    "%b %d, %Y",
    "%Y%m%d",
]


@pytest.mark.parametrize("spelling", [*SPELLINGS, "serial"])
@pytest.mark.parametrize("step", [1, -1])
def test_rows_in_time_order_are_split_by_time(spelling, step, frame, load_table):
    days = np.arange(ROWS)[::step] // 2
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")
    frame["seen"] = 44_927 + days if spelling == "serial" else dates.strftime(spelling)
    data = load_table(frame)
    train, val, test = (days[part] for part in rows(data))
    assert train.max() < val.min() and val.max() < test.min() and data.preprocessing.shape == (3,)
    assert days[rows(load_table(frame, time="none"))[2]].min() < 50


def test_a_named_time_need_not_be_in_order(frame, load_table):
    days = np.random.default_rng(1).permutation(ROWS)
    frame["seen"] = (pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")).strftime("%d/%m/%Y")
    assert days[rows(load_table(frame, time="seen"))[2]].min() == 0.8 * ROWS
    frame["seen"] = [f"{1 + day % 12}/{1 + day % 11}/2023" for day in days]
    with pytest.raises(InputError, match="day or the month first"):
        load_table(frame, time="seen")


def test_a_column_of_splits_is_kept_and_is_no_feature(frame, load_table):
    frame = frame.assign(
        part=np.resize(["Train", "train", "validation", "test"], ROWS), patient=np.arange(ROWS) // 8
    )
    data = load_table(frame)
    assert [set(part % 4) for part in rows(data)] == [{0, 1}, {2}, {3}]
    without = load_table(frame, split="none")
    assert kept_apart(
        without, frame["patient"]
    ) and without.preprocessing.shape == data.preprocessing.shape == (3,)
    frame.loc[5, "part"] = "later"
    with pytest.raises(InputError, match="'later' in column 'part' names no split"):
        load_table(frame, split="part")


def test_files_named_train_and_test_are_the_splits(frame, tmp_path):
    frame[:300].to_csv(tmp_path / "cases_train.csv")
    frame[300:].reset_index(drop=True).iloc[:, ::-1].to_csv(tmp_path / "Test.csv.gz", sep=";", decimal=",")
    for paths in (
        {"path": tmp_path},
        {"path": tmp_path / "cases_train.csv", "test_path": tmp_path / "Test.csv.gz"},
    ):
        data = hkr.data.load({"source": "table", "label": "outcome", **paths})
        assert data.test.ids == [f"Test.csv.gz:{row}" for row in range(100)] and len(data.train) == 270
        (feature, *_), inputs = data.preprocessing.numeric, data.test.inputs().numpy()
        np.testing.assert_allclose(feature.mean + feature.scale * inputs[:, 0], frame["a"][300:], atol=1e-6)
        assert inputs.shape[1] == 3 and "Read 100 rows" in data.notes[1]


@pytest.mark.parametrize("name", ["mouse_id", "subject"])
def test_a_study_of_few_subjects_is_split_by_them(name, frame, load_table):
    data = load_table(frame.assign(**{name: np.arange(ROWS) % 6}))
    assert kept_apart(data, np.arange(ROWS) % 6) and data.split == "groups"


def test_a_number_of_any_name_is_a_group_if_its_rows_are_alike_and_its_neighbours_are_not(frame, load_table):
    who, numbers = np.arange(ROWS) % 50, frame[["a", "b", "c"]]
    frame["device"] = 1_000 + 7 * who
    frame[numbers.columns] = numbers + 3 * np.random.default_rng(1).normal(size=(50, 3))[who]
    assert kept_apart(load_table(frame), who)
    frame[numbers.columns] = numbers + who[:, None] / 4  # as size follows age
    assert load_table(frame).split == "random"


def test_seconds_since_the_start_are_a_time(frame, load_table):
    data = load_table(frame.assign(**{"Time (s)": np.arange(ROWS) / 2}))
    assert data.split == "time" and rows(data)[2].min() == 0.8 * ROWS


def test_a_split_column_with_a_stray_word_is_no_feature(frame, load_table):
    frame["split"] = np.resize(["train", "train", "test"], ROWS)
    assert load_table(frame).split == "given"
    frame.loc[0, "split"] = "tarin"
    with pytest.raises(InputError, match="'tarin' in column 'split' names no split"):
        load_table(frame)
