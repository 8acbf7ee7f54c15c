import re

import numpy as np
import pytest

from hkr.config import compose
from hkr.data import ArrayPreprocessing, ImagePreprocessing
from hkr.errors import InputError
from hkr.tolerances import Tolerance
from hkr.tolerances.setting import parse_tolerance

PLAIN = {"Âge (years)": 2.0, "net, in €": "5%", "no": "any", "a.b:c": 0.001}


@pytest.mark.parametrize(
    "text",
    [
        "{Âge (years):2,net, in €:5%,no:any,a.b:c:1e-3}",
        "{ Âge (years) : ±2 , 'net, in €': 5.0 %, no: ANY, \"a.b:c\": 1/1000, }",
        "Âge (years):+-2,net, in €:'5%',no:any,a.b:c:.001",
    ],
)
def test_the_command_line_takes_names_as_typed(text):
    assert (
        parse_tolerance(compose("certify", ["run=r", "input=i", f"tolerance={text}"])["tolerance"]) == PLAIN
    )


@pytest.mark.parametrize("top", ["", "tolerance:\n"])
def test_a_file_and_a_dict_say_the_same(tmp_path, top):
    lines = " Âge (years): 2  # years\n net, in €: 5%\n no: any\n a.b:c: 1e-3\n"
    (path := tmp_path / "box.yaml").write_text(top + lines, encoding="utf-8-sig")
    assert parse_tolerance(path) == parse_tolerance(str(path)) == PLAIN
    assert parse_tolerance({**PLAIN, "Âge (years)": np.int64(2)}) == PLAIN


def test_braces_that_the_shell_expanded_are_refused():
    with pytest.raises(InputError, match="tolerance is given twice.*quotes"):
        compose("config", ["tolerance=age:2", "tolerance=income:5%"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("{income:-1}", "-1 for 'income' is negative"),
        ({"income": "-5%"}, "-5% for 'income' is negative"),
        (-0.1, "-0.1 is negative"),
        ({"income": float("nan")}, "nan for 'income' is not a finite number"),
        ("{income:inf}", "'income' is not a finite number"),
        ({"income": True}, "'True' for 'income' is not an amount"),
        ({"income": None}, "'None' for 'income' is not an amount"),
        ("{income:0,5}", "cannot read '5'"),
        ("{income:1,income:2}", "'income' is given twice"),
        ({"income": 1, "INCOME": 2}, "'income' is given twice"),
        ({}, "names no column"),
        ("any", "needs the name of a category"),
        ("absent.yaml", "absent.yaml cannot be read"),
        ({"incme": 1}, "no column 'incme'. Did you mean 'income'?"),
        ({"state": "any"}, "'state' is the label"),
        ({"region": 1}, "'region' holds categories"),
        ({"income": "any"}, "'income' holds numbers"),
        ({"rate": "5%"}, "'rate' is written in percent"),
        ("5%", "'rate' is written in percent"),
        ({"rate": 2}, "For 2 points, write 0.02"),
    ],
)
def test_refusals_name_the_cause(people_run, given, message):
    with pytest.raises(InputError, match=f"^tolerance: .*{re.escape(message)}"):
        people_run.tolerance(given)


def test_the_box_is_said_in_the_tables_own_names_and_units(people_run):
    given = {" a\u0302ge  (YEARS)": 2, "income": "5%", "rate": 0.02, "mass": 1, "Region": "any", "seen": 3}
    assert str(tolerance := people_run.tolerance(given)) == (
        "Âge (years) ±2, income ±5%, rate ±0.02 (2 percentage points), mass ±1 kg, region any; "
        "the model does not use 'seen', so any change there is safe"
    )
    assert str(people_run.tolerance(tolerance.setting)) == str(tolerance)
    assert str(people_run.tolerance({"mass": 1})) == "mass ±1 kg; other columns fixed"
    assert people_run.tolerance() is people_run.tolerance("none") is None


def test_the_columns_of_an_array_go_by_their_position():
    vectors = ArrayPreprocessing(shape=(3,))
    assert str(Tolerance.of({2: 1, "x[0]": "5%"}, vectors)) == "x[2] ±1, x[0] ±5%; other columns fixed"


def test_slack_has_no_say_beside_a_tolerance():
    with pytest.raises(InputError, match="model.slack has no effect with tolerance"):
        compose("config", ["tolerance=1", "model.slack=0.1"])


def test_images_and_signals_take_one_number():
    image = ImagePreprocessing(shape=(1, 4, 4))
    assert str(Tolerance.of("1/4", image)).startswith(
        "±0.25 on every value of the network's input, in pixels"
    )
    signal = ArrayPreprocessing(shape=(2, 5), mean=(0, 1), scale=(10, 3))
    assert "(±1, ±0.3 in the data's own units, by channel)" in str(Tolerance.of(0.1, signal))
    for given in "5%", {"0": 1}:
        with pytest.raises(InputError, match="takes one number"):
            Tolerance.of(given, image)
