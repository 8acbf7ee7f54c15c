import csv
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import hkr.data
from hkr.data import cache, limits
from hkr.data.tables import text, whole
from hkr.errors import InputError

ROWS = 60


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "case id": [f"c{i}" for i in range(ROWS)],
            "größe": rng.normal(170, 9, ROWS).round(2),
            "income": rng.normal(40_000, 9_000, ROWS).round(2),
            "dose": np.where(np.arange(ROWS) % 7 == 3, np.nan, rng.normal(0, 1, ROWS).round(3)),
            "town": rng.choice(["Zürich", "Besançon", "New York"], ROWS),
            "seen": pd.date_range("2024-01-01", periods=ROWS),
            "site": 3,
            "outcome": np.where(np.arange(ROWS) % 3, "well", "ill"),
        }
    )


def load(path, **settings):
    return hkr.data.load({"source": "table", "path": path, "label": "outcome", **settings})


@pytest.fixture
def clean(frame, tmp_path):
    frame.to_csv(tmp_path / "clean.csv", index=False)
    return load(tmp_path / "clean.csv")


def test_features_follow_the_training_split_alone(frame, clean):
    train = frame.set_index("case id").loc[list(clean.train.ids)]
    numbers = train[["größe", "income", "dose"]]
    expected = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    expected = np.hstack([expected, pd.get_dummies(train["town"])])
    np.testing.assert_allclose(clean.train.inputs(), expected, atol=1e-6)
    assert [clean.classes[i] for i in clean.train.labels] == train["outcome"].tolist()
    notes = " ".join(clean.notes)
    assert all(
        part in notes for part in ("identifiers: 'case id'", "dates: 'seen'", "constant: 'site'", "'dose'")
    )


def shouting(frame):
    loud = frame.rename(columns=lambda name: f" {name.title()} ")
    for name in (" Town ", " Outcome "):
        loud.loc[::4, name] = loud.loc[::4, name].str.upper() + " "
    return loud


def with_title(frame, path):
    lines = frame.to_csv(index=False, sep=";", decimal=",").splitlines()
    path.write_text(
        "\n".join(["Outcome", "Exported, by hand;today", "", *lines[:9], "", ";" * 7, " ", *lines[9:], ""])
    )


WRITERS = {
    "tabs.tsv": lambda f, p: f.to_csv(p, index=False, sep="\t"),
    "windows.csv": lambda f, p: f.to_csv(
        p, index=False, sep=";", decimal=",", encoding="cp1252", lineterminator="\r\n"
    ),
    "marked.csv": lambda f, p: f.to_csv(p, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_ALL),
    "unicode.txt": lambda f, p: f.to_csv(p, index=False, sep="\t", encoding="utf-16"),
    "indexed.csv": lambda f, p: f.to_csv(p, na_rep="N/A", date_format="%d %b %Y"),
    "money.csv": lambda f, p: f.assign(income=f["income"].map("${:,.2f}".format)).to_csv(p, index=False),
    "ledger.csv": lambda f, p: f.assign(dose=f["dose"].map(lambda v: f"({-v})" if v < 0 else v)).to_csv(p),
    "shouting.CSV": lambda f, p: shouting(f).to_csv(p, index=False),
    "titled.csv": with_title,
    "typed.parquet": lambda f, p: f.astype({"town": "category"}).to_parquet(p),
    "plain.xlsx": lambda f, p: f.to_excel(p, index=False),
    "offset.xlsx": lambda f, p: f.to_excel(p, index=False, startrow=3, startcol=2),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_spelling_of_a_table_gives_the_same_data(name, frame, clean, tmp_path, read_all):
    WRITERS[name](frame, tmp_path / name)
    other = load(tmp_path / name)
    assert other.classes == clean.classes == ("ill", "well")
    for split in ("train", "val", "test"):
        np.testing.assert_array_equal(getattr(other, split).inputs(), getattr(clean, split).inputs())
        np.testing.assert_array_equal(getattr(other, split).labels, getattr(clean, split).labels)
    inputs, ids, labels = read_all(tmp_path / name, clean.preprocessing, clean.classes)
    np.testing.assert_array_equal(inputs[[ids.index(i) for i in clean.test.ids]], clean.test.inputs())
    assert labels == frame["outcome"].tolist()


def test_many_chunks_and_the_cache_give_what_one_chunk_gives(frame, tmp_path, monkeypatch, own_cache):
    pd.concat([frame] * 12).to_csv(path := tmp_path / "long.csv", index=False)
    once = load(path)
    monkeypatch.setattr(text, "BLOCK_BYTES", 2_000)
    monkeypatch.setattr(whole, "KEPT_BYTES", 10_000)
    monkeypatch.setattr(limits, "CHUNK_VALUES", 100)
    monkeypatch.setattr(cache, "WORTH_KEEPING_BYTES", 0)
    for pieces in (load(path), load(path)):
        np.testing.assert_allclose(pieces.train.inputs(), once.train.inputs(), atol=1e-6)
        assert pieces.notes == once.notes
    assert len(list(own_cache.glob("*/rows.bin"))) == 1


def test_new_rows_are_matched_by_name(frame, clean, read_all):
    new = frame.loc[:3, ["town", "dose", "income", "größe"]].assign(
        town=["new  york", "Oslo", None, "ZÜRICH"], x=1
    )
    inputs, ids, labels = read_all(new, clean.preprocessing, clean.classes)
    assert (ids, labels) == (["0", "1", "2", "3"], None)
    np.testing.assert_array_equal(inputs[:, 3:], [[0, 1, 0], [0, 0, 0], [0, 0, 0], [0, 0, 1]])
    assert clean.preprocessing.observed(inputs)[:, 2].tolist() == [True, True, True, False]
    flags = next(hkr.data.read(new, clean.preprocessing)).flags.tolist()
    assert flags == ["", "unknown category: town", "unknown category: town", "filled in: dose"]
    with pytest.raises(InputError, match="no column 'income'.*'incme'"):
        read_all(new.rename(columns={"income": "incme"}), clean.preprocessing)


@pytest.mark.parametrize("value", ["NaN", np.inf, 1e300, "tall"])
def test_a_cell_that_is_no_usable_number_is_named(value, frame, clean, read_all):
    frame["größe"] = [value if row == 5 else 170.0 for row in range(ROWS)]
    with pytest.raises(InputError, match="sample 5 .*'größe'"):
        read_all(frame, clean.preprocessing)


@pytest.mark.parametrize(("mark", "fraction"), [(".", "point"), (",", "comma")])
def test_an_ambiguous_number_needs_the_option(mark, fraction, tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "a;outcome\n" + "".join(f"1{mark}{i * i + 100};{i % 2}\n" for i in range(20))
    )
    with pytest.raises(InputError, match=rf"row 2.*1\{mark}100.*data.decimal=point"):
        load(path)
    means = {way: load(path, decimal=way).preprocessing.numeric[0].mean for way in ("point", "comma")}
    assert 1 < means.pop(fraction) < 2 and 1_000 < means.popitem()[1] < 2_000


def test_stray_text_among_numbers_is_named_and_can_be_overruled(frame, tmp_path):
    frame["rooms"] = ["5+" if row == 9 else row % 4 for row in range(ROWS)]
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=r"row 11.*'5\+'.*'rooms'.*data.categorical"):
        load(path)
    assert "rooms" in [
        feature.name for feature in load(path, categorical=["Rooms"]).preprocessing.categorical
    ]
    assert load(path, ignore=["rooms"]).preprocessing.shape == (6,)


def test_labels_keep_their_names_in_natural_order(frame, tmp_path):
    frame["outcome"] = ["10", "2.0", "2", "NA", "=1+1", ""] * 10
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    data = load(path)
    assert data.classes == ("2", "10", "=1+1")
    assert len(data.train) + len(data.val) + len(data.test) == 40
    assert load(path, categorical=["outcome"]).classes == ("2", "10", "=1+1", "NA")


def test_a_large_offset_costs_no_precision(frame, tmp_path):
    frame["income"] = 1e12 + np.arange(ROWS) % 5 / 8
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert load(path).train.inputs()[:, 1].std(correction=0) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "no table"),
        ("t.csv", b"a,outcome\n", "no rows"),
        ("t.csv", b"a,outcom\n1,2\n", "Did you mean 'outcom'"),
        ("t.csv", b"a,a,outcome\n" + b"1,2,3\n2,1,4\n" * 9, "2 columns named 'a'"),
        ("t.csv", b"a,b,outcome\n1,2,x\n1,2,x\n1,2,x,\n", "line 4: the row has 4 cells"),
        ("t.csv", b"a,outcome\n1,x\n2,x\n", "two classes"),
        ("t.csv", b"a,outcome\n" + b"".join(b"1,%d\n" % i for i in range(1_001)), "limit of 1,000"),
        ("t.csv", b"a,outcome\n" + b"1,x\n1,y\n" * 9, "no column to learn from"),
        ("t.csv", b"a,outcome\n" + b"1,x\ninf,y\n" * 9, "sample 1 .*finite"),
        ("t.xlsx", b"PK not a workbook", "workbook"),
        ("t.parquet", b"PAR1 cut", "cannot be read"),
        ("t.pdf", b"%PDF", "not a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_gives_its_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / name)


def test_the_sheet_with_the_label_is_read(frame, clean, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["x"], "by": ["y"]}).to_excel(book, sheet_name="Cover")
        frame.to_excel(book, sheet_name="Cases", index=False)
    assert load(path).preprocessing.numeric == clean.preprocessing.numeric
    with pytest.raises(InputError, match="no column 'outcome'"):
        load(path, sheet="cover")


def test_a_workbook_that_would_fill_the_memory_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "outcome", 1
    book.save(path := tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="cells, past the limit"):
        load(path)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10_000)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 20_000)
    path.write_bytes(packed.getvalue())
    with pytest.raises(InputError, match="bytes, past the limit"):
        load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", f"<si><t>{'x' * 2_000}</t></si>")
        archive.writestr("xl/worksheets/sheet1.xml", '<c r="A1" t="s"><v>0</v></c>' * 6)
    with pytest.raises(InputError, match="bytes of text, past the limit"):
        load(path)


def test_damaged_text_gives_data_or_a_message(frame, tmp_path):
    rng, original = np.random.default_rng(0), frame.to_csv(index=False).encode()
    outcomes = set()
    for _ in range(60):
        content = bytearray(original)
        for place in rng.integers(0, rng.choice([90, len(content) - 9]), 2):
            content[place : place + rng.integers(3)] = rng.choice(
                [b'"', b",", b"\n", b"\r", b"\xff", b";", b"e", b"\0x"]
            )
        (path := tmp_path / "t.csv").write_bytes(content)
        try:
            outcomes.add(bool(load(path).train.inputs().isfinite().all()))
        except InputError as error:
            assert "\n" not in str(error)
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
