"""Which labels and categories a table gives, what is stored of them, and how new rows are flagged."""

import numpy as np
import pandas as pd
import pytest

import hkr.data
from hkr.data import ReadOptions
from hkr.errors import InputError

ROWS = 300


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "case id": [f"c{row}" for row in range(ROWS)],
            "age": rng.integers(20, 90, ROWS),
            "income": rng.normal(40_000, 9_000, ROWS).round(2),
            "smoker": rng.choice(["yes", "no"], ROWS),
            "outcome": rng.choice(["ill", "well"], ROWS),
        }
    )


def flags(raw, data, **options):
    chunks = list(hkr.data.read(raw, data.preprocessing, data.classes, ReadOptions(**options)))
    return np.concatenate([chunk.flags for chunk in chunks]).tolist()


def test_a_numeric_feature_keeps_its_training_extremes(frame, load_table):
    data = load_table(frame)
    train = frame.set_index("case id").loc[list(data.train.ids)]
    assert [(f.low, f.high, f.whole) for f in data.preprocessing.numeric] == [
        (train[name].min(), train[name].max(), name == "age") for name in ("age", "income")
    ]


def test_text_that_few_rows_hold_is_stored_nowhere(frame, train_run, tmp_path):
    frame.loc[:3, "smoker"] = "Ann Lee 555-0199"
    frame = frame.drop(columns="case id").assign(remark=[f"Ann Lee called {row}" for row in range(ROWS)])
    frame.to_csv(tmp_path / "t.csv", index=False)
    run = train_run(
        "data=table",
        f"data.path={tmp_path}/t.csv",
        "data.label=outcome",
        "trainer.max_epochs=1",
        "model.layers=D4",
    )
    assert hkr.load(run).metrics["split"] == "random"
    assert hkr.load(run).preprocessing.categorical[0].categories == ("no", "yes")
    assert not [file for file in run.rglob("*.*") if b"ann lee" in file.read_bytes().lower()]


@pytest.mark.parametrize("codes", [["AA", "Aa", "aa"], ["AABB", "AaBb", "Aabb"], ["A", "B", "a"]])
def test_codes_that_differ_in_case_are_kept_apart(codes, frame, load_table, read_all):
    frame["gene"], frame["outcome"] = np.resize(codes, ROWS), np.repeat(codes, ROWS // 3)
    data = load_table(frame)
    assert sorted(data.classes) == codes == list(data.preprocessing.categorical[1].categories)
    inputs, _, labels = read_all(frame, data.preprocessing, data.classes)
    np.testing.assert_array_equal(inputs[:3, -3:], np.eye(3))
    assert labels == frame["outcome"].tolist()


def test_words_in_several_cases_are_merged_by_name(frame, load_table):
    frame.loc[::3, ["smoker", "outcome"]] = frame.loc[::3, ["smoker", "outcome"]].map(str.upper)
    data, apart = load_table(frame), load_table(frame, case="keep")
    assert data.classes == ("ill", "well") and len(apart.classes) == 4
    assert all(spelling in " ".join(data.notes) for spelling in ("'ILL'", "'YES'", "data.case=keep"))
    frame.loc[1, "outcome"] = "well."
    with pytest.raises(InputError, match="'well' and 'well.'"):
        load_table(frame)


@pytest.mark.parametrize("gap", ["NA", "NULL", r"\N", "."])
def test_a_gap_is_no_class(gap, frame, load_table, read_all):
    frame.loc[:19, "outcome"] = gap
    data = load_table(frame)
    assert data.classes == ("ill", "well") and "20 in all" in " ".join(data.notes)
    assert read_all(frame, data.preprocessing, data.classes)[2][0] == ""


def test_a_measurement_is_no_label(frame, load_table):
    for prices in (frame["income"], frame["income"] // 400 * 400):
        with pytest.raises(InputError, match="measurements?"):
            load_table(frame.assign(outcome=prices))


def test_the_cap_on_categories_follows_the_data(load_table):
    shop = np.random.default_rng(0).permutation(np.arange(8_000) % 1_000)
    noise = np.random.default_rng(1).normal(size=(2, 8_000))
    frame = pd.DataFrame({"shop": [f"s{n}" for n in shop], "a": noise[0], "b": noise[1], "outcome": shop % 2})
    data = load_table(frame)
    assert data.preprocessing.shape == (1_002,) and "give the label alone: 'shop'" in " ".join(data.notes)
    assert load_table(frame, max_categories=50).preprocessing.shape == (52,)


def test_a_column_that_gives_the_label_is_named(frame, load_table):
    assert "alone" not in " ".join(load_table(frame).notes)
    ill, amounts = frame["outcome"] == "ill", np.random.default_rng(1).random(ROWS)
    for leak in (ill * 5 + amounts, np.where(ill, "ward", "home"), np.where(ill, amounts, np.nan)):
        assert "give the label alone: 'bill'." in " ".join(load_table(frame.assign(bill=leak)).notes)


def test_each_odd_row_is_flagged_by_its_column(frame, load_table):
    data, new = load_table(frame), frame[:40].astype(object)
    new.loc[0, "age"], new.loc[1, "income"], new.loc[2, "smoker"], new.loc[3, "age"] = -999, None, "Y", "old"
    with pytest.raises(InputError, match="'old' in column 'age'.*skip_unreadable=true"):
        flags(new, data)
    causes = [
        "far outside the training range: age",
        "filled in: income",
        "unknown category: smoker",
        "unreadable: age",
    ]
    assert flags(new, data, skip_unreadable=True) == causes + [""] * 36


def test_a_row_of_totals_is_flagged(frame, load_table):
    data, new = load_table(frame), frame[:2]
    for age, flag in ((9_000, "far outside the training range: age"), (100, "unreadable: a row of totals")):
        totals = pd.DataFrame([["Total", age, 50_000, "no", None]], columns=frame.columns)
        assert flags(pd.concat([new, totals]), data) == ["", "", flag]


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda f: f.assign(income=f["income"] * 1000), "income"),
        (lambda f: f.rename(columns={"age": "income", "income": "age"}), "age|income"),
        (lambda f: f.assign(smoker=f["smoker"].str[0].str.upper()), "smoker"),
    ],
)
def test_a_column_that_is_mostly_unlike_training_stops_the_reading(change, column, frame, load_table):
    data = load_table(frame)
    with pytest.raises(InputError, match=f"Column '({column})'.*allow_out_of_range=true"):
        flags(change(frame), data)
    assert all(flags(change(frame), data, allow_out_of_range=True))


def test_a_measurement_is_no_label_in_a_small_file_or_with_a_currency(frame, load_table):
    ages = frame["age"] // 2 + 10
    for labels in (ages, ages.map("${:,}.50".format), (frame["age"] // 4 / 10)[:50]):
        with pytest.raises(InputError, match="a measurement, not classes"):
            load_table(frame[: len(labels)].assign(outcome=labels))
    assert len(load_table(frame.assign(outcome=np.resize(np.arange(65, 91), ROWS))).classes) == 26


def test_units_and_marks_among_numbers_are_named_in_a_small_file(frame, load_table):
    small, heights = frame[:40], np.resize(np.arange(165, 181), 40)
    with pytest.raises(InputError, match="has a unit"):
        load_table(small.assign(height=[f"{height} cm" for height in heights]))
    with pytest.raises(InputError, match="'<170' in column 'height' is not a number"):
        load_table(small.assign(height=np.where(heights < 170, "<170", heights.astype(str))))


@pytest.mark.parametrize(("name", "cell"), [("Surname", "Lee{}"), ("x", "555-0{}"), ("Mobile", "77009{}7")])
def test_surnames_and_telephone_numbers_do_not_become_ids(name, cell, frame, load_table):
    frame[name] = [cell.format(100 + row) for row in range(ROWS)]
    stored = load_table(frame.drop(columns="case id")).preprocessing
    assert stored.id_column is None and len(stored.numeric) == 2


def test_a_missing_header_gets_advice_that_leads_on(frame, load_table, tmp_path):
    data, path = load_table(frame), tmp_path / "bare.csv"
    frame.to_csv(path, index=False, header=False)
    with pytest.raises(InputError, match="give it a header, or exactly the training file's 4 columns"):
        flags(path, data, header=False)
    frame[["smoker", "outcome"]].to_csv(path, index=False, header=False)
    with pytest.raises(InputError, match="set data.header=false"):
        hkr.data.load({"source": "table", "path": path, "label": "1"})
