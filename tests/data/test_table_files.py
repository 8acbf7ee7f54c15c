"""Tables as people really save them: each is read whole, or refused by its cause."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

from hkr.data.tables import encoding, text
from hkr.data.tables.encode import Encoder
from hkr.data.tables.reading import encode
from hkr.errors import InputError

ROWS = 200


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 90, ROWS),
            "weight": rng.normal(70, 9, ROWS).round(1),
            "outcome": rng.choice(["ill", "well"], ROWS),
            "ward": rng.choice(["east", "west", "north"], ROWS),
        }
    )


def assert_same(data, expected):
    assert data.classes == expected.classes
    for split in ("train", "val", "test"):
        np.testing.assert_array_equal(getattr(data, split).inputs(), getattr(expected, split).inputs())
        np.testing.assert_array_equal(getattr(data, split).labels, getattr(expected, split).labels)


def joined(frame, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in [frame.columns, *frame.to_numpy()])


def as_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Cases")
    for row, cells in enumerate([frame.columns, *frame.to_numpy()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


WRITERS = {
    "row names.csv": lambda f: f.rename(index=lambda row: f"r{row}").to_csv(index_label=False, quoting=2),
    "row names.txt": lambda f: f.to_csv(index_label=False, sep=" "),
    "footer.csv": lambda f: f.to_csv(index=False) + "\n(200 rows)\nSource: a survey, of 2024\n",
    "padded footer.csv": lambda f: f.to_csv(index=False) + "Exported by hand, 2024,,\n",
    "totals.csv": lambda f: f.to_csv(index=False) + "Total,14000,,\n",
    "ending.csv": lambda f: f.to_csv(index=False, lineterminator=",\n").replace(",\n", "\n", 1),
    "aligned.txt": lambda f: f.to_string(index=False),
    "spaced.csv": lambda f: joined(f.assign(ward='"' + f["ward"] + '"'), ", "),
    "packed.csv.gz": lambda f: gzip.compress(f.to_csv(index=False).encode()),
    "unmarked.txt": lambda f: f.to_csv(index=False, sep="\t").encode("utf-16-be"),
    "remarks.csv": lambda f: f.assign(note=[f'a, "b", c\nline {i}, d' for i in range(ROWS)]).to_csv(
        index=False
    ),
}


@pytest.mark.parametrize("block_bytes", [1, 1 << 21])
@pytest.mark.parametrize("name", WRITERS)
def test_an_untidy_file_gives_what_the_clean_one_gives(name, block_bytes, frame, load_table, monkeypatch):
    clean = load_table(frame)
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(text, "BYTES_A_COLUMN", 300)
    data = load_table(WRITERS[name](frame), name)
    assert_same(data, clean)
    assert data.notes[0].startswith("Read 200 rows from ") and name in data.notes[0]


def test_every_line_that_is_no_row_is_counted(frame, load_table):
    lines = frame.to_csv(index=False).splitlines()
    data = load_table("\n".join(["Ward survey", "", *lines[:9], "", *lines[9:], "Total,1,,", "(200 rows)"]))
    assert data.notes[0].endswith("t.csv (utf-8).")
    assert data.notes[1] == "Lines passed over: 2 above the header, 1 empty, 1 below the data, 1 of totals."


def test_omitted_last_cells_are_empty_and_counted(frame, load_table):
    frame.loc[3::10, "ward"] = None
    data = load_table(frame.to_csv(index=False).replace(",\n", "\n"))
    assert_same(data, load_table(frame))
    assert "20, from line 5" in data.notes[1]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 1, 2], [0, 3, 1, 2], [2, 3, 0, 1]])
@pytest.mark.parametrize("second", [None, (51, 'small"'), (120, '"small'), (199, 'small"')])
def test_a_stray_quote_takes_no_row_away(separator, order, second, frame, load_table, tmp_path, read_all):
    for row, cell in filter(None, [(50, '"big'), second]):
        frame.loc[row, "ward"] = cell
    content = joined(frame.iloc[:, order], separator)
    with pytest.raises(InputError, match="line 52: .*data.quotes=false"):
        load_table(content)
    data = load_table(content, quotes=False)
    assert len(data.train) + len(data.val) + len(data.test) == ROWS
    assert len(read_all(tmp_path / "t.csv", data.preprocessing)[1]) == ROWS


def test_a_remark_of_several_lines_is_one_cell_and_counted(frame, load_table):
    frame.insert(0, "remark", ["Called twice, no answer.\nTry again"] * 2 + [""] * (ROWS - 2))
    notes = load_table(frame).notes
    assert notes[0].startswith("Read 200 rows") and "several lines: 2, from line 2 on" in notes[1]


def test_a_last_row_with_gaps_is_no_footer(frame, load_table, tmp_path, read_all):
    frame.insert(0, "name", [f"Ann Lee {row}" for row in range(ROWS)])
    data = load_table(frame.to_csv(index=False, sep=":") + "Mary Ann Lee:45:::\n", separator=":")
    assert read_all(tmp_path / "t.csv", data.preprocessing)[1][-1] == "Mary Ann Lee"


def test_a_table_without_a_header_has_numbered_columns(frame, load_table, tmp_path, read_all):
    clean, content = load_table(frame), frame.to_csv(index=False, header=False)
    with pytest.raises(InputError, match="data.header=false: the columns are then 0 to 3"):
        load_table(content)
    assert_same(data := load_table(content, label="2"), clean)
    expected = read_all(frame, clean.preprocessing)[0]
    np.testing.assert_array_equal(read_all(tmp_path / "t.csv", data.preprocessing)[0], expected)
    frame.drop(columns="outcome").to_csv(tmp_path / "new.csv", index=False, header=False)
    np.testing.assert_array_equal(read_all(tmp_path / "new.csv", data.preprocessing)[0], expected)
    with pytest.raises(InputError, match="header=false"):
        read_all(tmp_path / "new.csv", clean.preprocessing)


def test_ignored_columns_may_share_a_name(frame, load_table, tmp_path, read_all):
    content = frame.assign(a=np.arange(ROWS) % 3, b=np.arange(ROWS) % 4).to_csv(index=False)
    clean, data = load_table(frame), load_table(content.replace("a,b", "x,x", 1), ignore=["x"])
    assert_same(data, clean)
    assert len(read_all(tmp_path / "t.csv", data.preprocessing)[1]) == ROWS


@pytest.mark.parametrize(
    ("code_page", "classes"),
    [("cp1250", ("ciężki", "łagodny")), ("cp1251", ("болен", "здоров")), ("gbk", ("健康", "生病"))],
)
def test_another_code_page_is_asked_for_and_remembered(
    code_page, classes, frame, load_table, tmp_path, read_all
):
    frame["outcome"] = np.array(classes)[np.arange(ROWS) % 2]
    content = frame.to_csv(index=False)
    with pytest.raises(InputError, match="data.encoding"):
        load_table(content.encode(code_page))
    data = load_table(content.encode(code_page), encoding=code_page)
    assert data.classes == classes and code_page in data.notes[0]
    for saved_as in (code_page, "utf-8", "utf-16"):
        (tmp_path / "new.csv").write_bytes(content.encode(saved_as))
        assert read_all(tmp_path / "new.csv", data.preprocessing, classes)[2] == frame["outcome"].tolist()


def test_a_first_accent_far_down_is_read(frame, load_table, monkeypatch):
    monkeypatch.setattr(encoding, "BLOCK_BYTES", 500)
    frame.loc[190:, "outcome"] = "guéri"
    assert "guéri" in load_table(frame.to_csv(index=False).encode("cp1252")).classes
    with pytest.raises(InputError, match="data.encoding"):
        load_table(frame.to_csv(index=False).encode() + "50,70,ill,Zürich\n".encode("cp1252"))


def test_the_decimal_mark_is_asked_for_and_remembered(frame, load_table, tmp_path, read_all):
    thousands = np.random.default_rng(0).integers(20, 90, ROWS)
    frame = frame.assign(weight=[f"{n}.500" for n in thousands], code=["250.01", "401.9"] * (ROWS // 2))
    content = frame.to_csv(index=False, sep=";")
    with pytest.raises(InputError, match="'weight' can be read in two ways: set data.decimal"):
        load_table(content)
    data = load_table(content, decimal="comma")
    assert data.preprocessing.numeric[1].low >= 20_500
    inputs = read_all(tmp_path / "t.csv", data.preprocessing)[0]
    np.testing.assert_array_equal(inputs[list(map(int, data.test.ids))], data.test.inputs())
    frame.assign(weight=1000 * thousands + 500.0).to_csv(tmp_path / "plain.csv", index=False)
    np.testing.assert_array_equal(read_all(tmp_path / "plain.csv", data.preprocessing)[0], inputs)
    frame.to_csv(tmp_path / "doubtful.csv", index=False)
    with pytest.raises(InputError, match="two ways"):
        read_all(tmp_path / "doubtful.csv", data.preprocessing)


def test_a_workbook_is_read_as_it_is_seen(frame, load_table, tmp_path):
    frame = frame.sort_values("ward").assign(id=123456789012 + np.arange(ROWS))
    book = openpyxl.Workbook()
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("Cases")
    for row in [frame.columns, *frame.to_numpy()]:
        book.worksheets[0].append(list(row)[:3])
        sheet.append(list(row))
    for rows in frame.groupby("ward").indices.values():
        sheet.merge_cells(f"D{rows[0] + 2}:D{rows[-1] + 2}")
    book.active = 1
    book.save(tmp_path / "t.xlsx")
    as_xls(frame, tmp_path / "t.xls")
    for name in ("t.xlsx", "t.xls"):
        assert_same(data := load_table(None, name), clean := load_table(frame))
        assert data.test.ids == clean.test.ids and "sheet 'Cases'" in data.notes[0]


def test_a_unit_is_named_and_can_be_read(frame, load_table, read_all):
    written = frame.assign(weight=frame["weight"].map("{} kg".format))
    with pytest.raises(InputError, match="kg' in column 'weight' has a unit.*data.numeric"):
        load_table(written)
    assert_same(data := load_table(written, numeric=["weight"]), load_table(frame))
    with pytest.raises(InputError, match="'150 lb' in column 'weight'"):
        read_all(written.assign(weight="150 lb"), data.preprocessing)


@pytest.mark.parametrize("every", [40, 3])
def test_marks_of_a_gap_have_a_key_and_are_remembered(every, frame, load_table, tmp_path, read_all):
    gaps = np.arange(ROWS) % every == 1
    clean = load_table(frame.assign(weight=frame["weight"].mask(gaps)))
    assert_same(load_table(frame.assign(weight=np.where(gaps, r"\N", frame["weight"]))), clean)
    assert_same(load_table(frame.assign(weight=np.where(gaps, -999, frame["weight"])), missing=[-999]), clean)
    with pytest.raises(InputError, match="'<50' in column 'weight'.*data.missing"):
        load_table(frame.assign(weight=np.where(gaps, "<50", frame["weight"])))
    assert_same(data := load_table(None, missing=["<50"]), clean)
    inputs = read_all(tmp_path / "t.csv", data.preprocessing)[0]
    np.testing.assert_array_equal(data.preprocessing.observed(inputs)[:, 1], ~gaps)


def test_a_table_in_memory_gives_what_its_file_gives(frame, load_table, tmp_path, read_all):
    frame = frame.assign(smoker=np.arange(ROWS) % 2, insured=np.arange(ROWS) % 3 > 0)
    features = load_table(frame).preprocessing
    new = frame[:6].assign(weight=[70.5, np.nan, 80, 60, 65, 66])
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = read_all(tmp_path / "new.csv", features)[0]
    swapped = new.astype({"smoker": bool, "insured": int})
    for raw in (
        new,
        swapped,
        new.astype(object),
        new.convert_dtypes(),
        new.to_dict("list"),
        new.to_dict("records"),
    ):
        np.testing.assert_array_equal(read_all(raw, features)[0], expected)
    for row in (new[1:2], new.iloc[1], swapped.iloc[1].to_dict()):
        np.testing.assert_array_equal(read_all(row, features)[0], expected[1:2])
    np.testing.assert_array_equal(encode(swapped, Encoder(features)), expected)


def test_signs_of_units_alone_are_read_as_windows_1252(frame, load_table):
    text = frame.set_axis(["°C µm", *frame.columns[1:]], axis=1).to_csv(index=False).replace("é", "e")
    assert "°C µm" in load_table(text.encode("cp1252")).preprocessing.columns
