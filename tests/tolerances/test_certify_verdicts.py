import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hkr
from hkr.cli.main import main
from hkr.errors import InputError
from hkr.files import read_columns, write_csv
from hkr.tolerances.writing import csv_cells

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format_1"
BOX = {"Âge (years)": 3, "income": "20%", "rate": 0.02, "mass": 2, "region": "any"}
TYPED = "tolerance={âge (years):3,income:20%,rate:0.02,mass:2,region:any}"


def certify(run, source, out, *more):
    assert main(["certify", f"run={run.path}", f"input={source}", f"out={out}", *more]) == 0
    return read_columns(out)


def test_the_command_and_python_give_the_same_verdicts(people, people_file, people_run, tmp_path, capsys):
    columns = certify(people_run, people_file, tmp_path / "out.csv", TYPED)
    result = people_run.certify(people, tolerance=BOX)
    assert columns["verdict"] == result.verdict.tolist() and {"proved", "broken"} <= set(result.verdict)
    assert "proved" not in result.verdict[people["income"].isna()]
    assert list(map(bool, columns["counterexample"])) == (result.verdict == "broken").tolist()
    edited = people.astype(object).to_dict("records")
    edited = [
        row | json.loads(new or "{}") for row, new in zip(edited, columns["counterexample"], strict=True)
    ]
    edited = pd.DataFrame(edited).astype(str).where(lambda frame: frame != "nan")
    assert (people_run.certify(edited).prediction != result.prediction).tolist() == list(
        result.verdict == "broken"
    )
    printed = capsys.readouterr().out
    assert f"Tolerance: {result.tolerance}." in printed
    assert f"Verdicts: {(result.verdict == 'proved').sum()} proved" in printed
    assert "verdict" not in certify(people_run, people_file, tmp_path / "plain.csv")
    assert people_run.certify(people).verdict is None


@pytest.mark.parametrize(
    ("saved", "keys"),
    [
        ({}, []),
        ({"sep": ";", "decimal": ",", "encoding": "cp1250"}, ["data.decimal=comma", "data.encoding=cp1250"]),
        ({"decimal": ","}, ["data.decimal=comma"]),
        ({"header": False}, ["data.header=false", "data.label=7", "data.numeric=[4]"]),
    ],
)
def test_written_counterexamples_replay(people, train_run, tmp_path, saved, keys):
    frame = people.copy()
    for name in ("rate", "mass") if "decimal" in saved else ():
        frame[name] = frame[name].str.replace(".", ",")
    frame.to_csv(path := tmp_path / "people.csv", index=False, **saved)
    own = ("data=table", f"data.path={path}", "data.label=state", "data.numeric=[mass]", *keys)
    run = hkr.load(train_run(*own, "trainer.max_epochs=5", "model.layers=D8"))
    names = run.preprocessing.columns[1:6]
    result = run.certify(path, tolerance=dict(zip(names, BOX.values(), strict=True)))
    table, is_broken = result.counterexamples, result.verdict == "broken"
    assert table["id"] == people["id"][is_broken].tolist() and is_broken.sum() > 30
    write_csv(tmp_path / "broken.csv", list(table), csv_cells(table))
    replayed = certify(run, tmp_path / "broken.csv", tmp_path / "replayed.csv")
    assert replayed["score"] == list(map(str, run.certify(table).score.tolist()))
    assert replayed["prediction"] == [run.classes[1 - own] for own in result.prediction[is_broken]]
    assert replayed["label"] == people["state"][is_broken].tolist()


def test_a_run_remembers_its_tolerance(people, people_keys, train_run, tmp_path):
    (path := tmp_path / "box.yaml").write_text("mass: 2\nregion: any\n")
    run = hkr.load(train_run(*people_keys, "trainer.max_epochs=2", "model.layers=D8", f"tolerance={path}"))
    path.unlink()
    assert str(run.certify(people).tolerance) == "mass ±2 kg, region any; other columns fixed"
    assert str(run.certify(people, {"mass": 1}).tolerance) == "mass ±1 kg; other columns fixed"
    assert run.certify(people, "none").verdict is None


def test_unreadable_rows_are_undecided(people, people_run):
    frame = people.astype({"income": object})
    frame.loc[1:40, "income"] = "oops"
    result = people_run.certify(frame, {"mass": 30}, skip_unreadable=True)
    assert set(result.verdict[1:41]) == {"undecided"}
    assert len(result.counterexamples["id"]) == (result.verdict == "broken").sum()


def test_a_percentage_is_refused_on_new_cells_in_percent(people, people_run):
    frame = people.assign(income=np.where(people["income"].isna(), "", "150%"))
    with pytest.raises(InputError, match="'income' is written in percent"):
        people_run.certify(frame, {"income": "5%"}, allow_out_of_range=True)


@pytest.mark.parametrize(("name", "data"), [("table", "table.csv"), ("images", "images.npz")])
def test_a_run_of_format_1_gets_verdicts(name, data):
    run = hkr.load(FORMAT_1 / name)
    fixed, narrow, wide = (run.certify(FORMAT_1 / data, tolerance=size) for size in (0, 1e-7, 1e300))
    assert (
        set(fixed.verdict) == {"proved"} and "broken" not in narrow.verdict and "proved" not in wide.verdict
    )
    is_broken = wide.verdict == "broken"
    replayed = run.certify(wide.counterexamples, allow_out_of_range=True)
    assert is_broken.mean() > 0.5 and (replayed.prediction != wide.prediction[is_broken]).all()


def test_counterexamples_are_flagged_and_do_not_stop_their_replay(people, people_run, tmp_path):
    table = people_run.certify(people, BOX).counterexamples
    table["region"] = ["(unknown)"] * len(table["id"])
    assert all("unknown category" in flag for flag in people_run.certify(table).flags)
    for name in "counterexamples.csv", "rows.csv":
        write_csv(tmp_path / name, list(table), csv_cells(table))
    assert len(people_run.certify(tmp_path / "counterexamples.csv").flags) == len(table["id"])
    with pytest.raises(InputError, match="allow_out_of_range"):
        people_run.certify(tmp_path / "rows.csv")
