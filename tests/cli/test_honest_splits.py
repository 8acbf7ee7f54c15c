"""Tables whose random split would flatter, from the command to the run folder."""

import json

import numpy as np
import pandas as pd
import pytest

from hkr.cli.main import main


@pytest.fixture
def train(tmp_path, quick):
    def run(frame):
        frame.to_csv(tmp_path / "t.csv", index=False)
        job = ["data=table", f"data.path={tmp_path}/t.csv", "data.label=y", f"out={tmp_path}/run"]
        if code := main(["train", *job, *quick, "trainer.max_epochs=1", "model.layers=D4", "model.margin=1"]):
            return code
        splits = json.loads((tmp_path / "run/splits.json").read_text())
        notes = json.loads((tmp_path / "run/metrics.json").read_text())["notes"]
        return [np.array(splits[name], int) for name in ("train", "val", "test")], " ".join(notes)

    return run


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc")).assign(y=rng.integers(2, size=200))


def test_a_patients_visits_share_a_split(train, frame):
    parts, notes = train(frame.assign(patient=np.arange(200) // 5))
    assert sum(len(set(rows // 5)) for rows in parts) == 40 and "groups in 'patient'" in notes


def test_copies_share_a_split(train, frame):
    parts, notes = train(pd.concat([frame] * 3))
    assert sum(len(set(rows % 200)) for rows in parts) == 200 and "copies kept together" in notes


def test_rows_in_time_order_are_tested_on_the_latest(train, frame):
    parts, notes = train(frame.assign(date=pd.date_range("2024-01-01", periods=200)))
    assert np.concatenate(parts).tolist() == list(range(200)) and "by time in 'date'" in notes


def test_a_split_column_is_kept(train, frame):
    parts, notes = train(frame.assign(split=["test", "train"] * 100))
    assert parts[2].tolist() == list(range(0, 200, 2)) and "own splits are kept" in notes


def test_a_price_is_no_label(train, frame, capsys):
    assert train(frame.assign(y=(100 + 15 * frame["a"]).round())) == 2
    assert "a measurement, not classes" in capsys.readouterr().err
