import hashlib
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import hkr
from hkr.cli.main import main
from hkr.data import limits
from hkr.files import read_columns

AGE, CLASSES = "<i>age</i>", np.array(["=well", "<script>ill</script>"])
TOLERANCE = f"tolerance={{{AGE}:4,income:20%}}"
FORMAT_1 = Path(__file__).parents[1] / "runs" / "format_1"


def people(seed, rows):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({AGE: rng.integers(18, 70, rows), "income": rng.normal(30, 8, rows).round(3)})
    score = (frame[AGE] - 48) / 15 + (frame["income"] - 30) / 12 + rng.normal(0, 0.3, rows)
    return frame.assign(state=CLASSES[(score > 0).astype(int)])


@pytest.fixture(scope="module")
def table_run(train_run, tmp_path_factory):
    people(0, 300).to_csv(path := tmp_path_factory.mktemp("people") / "people.csv", index=False)
    keys = "data=table", f"data.path={path}", "data.label=state", "evaluation.baseline=true"
    return train_run(*keys, "model.layers=D8", "trainer.max_epochs=20")


@pytest.fixture
def audit(table_run, tmp_path):
    """Audit a frame, and return the exit status and audit.json."""

    def run(frame, *keys, run=table_run, tolerance=TOLERANCE):
        if frame is not None:
            frame.to_csv(tmp_path / "new.csv", index=False)
            keys = (*keys, f"input={tmp_path / 'new.csv'}")
        status = main(["audit", f"run={run}", f"out={tmp_path / 'out'}", "overwrite=true", tolerance, *keys])
        return status, None if status == 2 else json.loads((tmp_path / "out" / "audit.json").read_text())

    return run


def certified(run, source, out, *keys):
    assert main(["certify", f"run={run}", f"input={source}", f"out={out}", *keys]) == 0
    return read_columns(out)


def test_the_files_agree_with_certify_and_replay(audit, table_run, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 32)
    status, summary = audit(people(1, 100))
    rows = read_columns(tmp_path / "out" / "rows.csv")
    assert rows == certified(table_run, tmp_path / "new.csv", tmp_path / "rows.csv", TOLERANCE)
    rows = pd.DataFrame(rows)
    passes = (rows.label == rows.prediction) & (rows.verdict == "proved")
    assert (status, summary["rows"], summary["share"]) == (0, 100, passes.mean())
    assert summary["interval"][0] < summary["share"] < summary["interval"][1]
    assert summary["worst_class"]["share"] == passes.groupby(rows.label).mean().min()
    assert summary["constant"]["share"] == rows.label.value_counts().max() / 100
    assert summary["data_sha256"] == hashlib.sha256((tmp_path / "new.csv").read_bytes()).hexdigest()

    broken = rows[rows.verdict == "broken"]
    replayed = certified(table_run, tmp_path / "out" / "counterexamples.csv", tmp_path / "replayed.csv")
    assert len(broken) and replayed["label"] == broken.label.tolist()
    assert (broken.prediction != replayed["prediction"]).all()
    changed = pd.read_csv(tmp_path / "out" / "counterexamples.csv")
    assert changed["id"].tolist() == broken.index.tolist()
    own = people(1, 100).loc[broken.index].reset_index()
    assert summary["breaking_columns"] == {
        name: (changed[name] != own[name]).sum() for name in (AGE, "income")
    }


def test_the_baseline_is_exact(audit, table_run):
    frame, run = people(2, 200), hkr.load(table_run)
    tensors = safetensors.numpy.load_file(table_run / "baseline.safetensors")
    (weight,), (bias,) = (
        next(v for k, v in tensors.items() if k.endswith(end)) for end in ("weight", "bias")
    )
    mean, scale = np.array([(feature.mean, feature.scale) for feature in run.preprocessing.numeric]).T
    score = (frame[[AGE, "income"]].to_numpy() - mean) / scale @ weight + bias
    reach = np.stack([np.full(200, 4), 0.2 * frame["income"].abs()], 1) / scale @ np.abs(weight)
    margin = np.where(frame["state"] == run.classes[1], score, -score)
    assert audit(frame)[1]["baseline"]["passed"] == (margin > reach).sum()


def test_every_row_counts_against_the_gate(audit):
    frame = pd.DataFrame({AGE: [20] * 10, "income": [15.0] * 10, "state": CLASSES[0]}).astype(object)
    frame.loc[0, "state"], frame.loc[1, "state"], frame.loc[2, "state"] = "", "cured", CLASSES[1]
    frame.loc[3, "income"], frame.loc[4, "income"], frame.loc[5, "income"] = "lots", -1e6, None
    assert audit(frame)[0] == 2
    status, summary = audit(frame, "skip_unreadable=true", "require=0.4")
    causes = "unlabelled", "foreign_label", "wrong", "unreadable", "out_of_range", "undecided"
    assert summary["outcomes"] == {**dict.fromkeys(causes, 1), "broken": 0, "passed": 4}
    assert (status, summary["share"], summary["meets_requirement"]) == (0, 0.4, True)
    status, summary = audit(frame, "skip_unreadable=true", "require=40.01%")
    assert (status, summary["meets_requirement"]) == (3, False)


@pytest.mark.parametrize(
    ("change", "key", "cause"),
    [
        (lambda frame: frame, "tolerance=null", "needs a tolerance"),
        (lambda frame: frame, "require=80", "'80' is not a share"),
        (lambda frame: frame, "require=nan", "is not a share"),
        (lambda frame: frame.drop(columns="state"), "", "Add the column 'state'"),
        (lambda frame: frame.assign(state="cured"), "", "Its labels are 'cured'"),
        (lambda frame: frame.assign(state=""), "", "All its labels are empty"),
        (lambda frame: frame.assign(income=frame.income * 1000), "", "'income' is outside"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(audit, tmp_path, capsys, change, key, cause):
    keys, tolerance = ((), key) if key.startswith("tolerance") else (filter(None, [key]), TOLERANCE)
    assert audit(change(people(1, 30)), *keys, tolerance=tolerance)[0] == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_rows_that_were_trained_on_are_counted(audit, table_run, tmp_path, capsys):
    metrics = hkr.load(table_run).metrics
    trained_on = audit(pd.concat([people(0, 300), people(1, 50)]))[1]["trained_on"]["rows"]
    assert trained_on == metrics["train_samples"] + metrics["validation_samples"]
    assert f"trained on {trained_on} of these rows" in capsys.readouterr().out

    data = Path(hkr.load(table_run).config["data"]["path"])
    shutil.move(data, tmp_path / "moved.csv")
    try:
        assert audit(people(1, 50))[1]["trained_on"]["rows"] is None
    finally:
        shutil.move(tmp_path / "moved.csv", data)
    assert "not known whether the model was trained on" in capsys.readouterr().out


def test_the_test_split_and_the_page_keep_names_as_text(audit, table_run, tmp_path):
    summary = audit(None)[1]
    assert summary["rows"] == hkr.load(table_run).metrics["test_samples"]
    tags, texts, page = set(), [], HTMLParser()
    page.handle_starttag, page.handle_data = lambda tag, _: tags.add(tag), texts.append
    page.feed((tmp_path / "out" / "report.html").read_text(encoding="utf-8"))
    assert "script" not in tags and {AGE, *CLASSES} <= set(texts)
    for name in "rows.csv", "counterexamples.csv":
        assert ",=well" not in (tmp_path / "out" / name).read_text(encoding="utf-8")


def test_images_under_a_run_of_format_1(audit, tmp_path, capsys):
    run = FORMAT_1 / "images"
    summary = audit(None, run=run, tolerance="tolerance=0.4")[1]
    assert summary["baseline"] is None
    assert "Logistic regression: none was stored" in capsys.readouterr().out
    rows = pd.DataFrame(read_columns(tmp_path / "out" / "rows.csv")).query("verdict == 'broken'")
    keys = "allow_out_of_range=true", "pixel_range=[0,1]"
    replayed = certified(run, tmp_path / "out" / "counterexamples.npy", tmp_path / "replayed.csv", *keys)
    assert len(rows) and (rows.prediction != replayed["prediction"]).all()
    assert "data:image/png" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_training_opens_with_the_same_verdict(audit, table_run, train_run):
    data = hkr.load(table_run).config["data"]["path"]
    keys = "data=table", f"data.path={data}", "data.label=state", "model.layers=D8", "trainer.max_epochs=20"
    run = train_run(*keys, TOLERANCE, "evaluation.baseline=true", "evaluation.report=true")
    metrics, summary = hkr.load(run).metrics, audit(None, run=run, tolerance="tolerance=null")[1]
    assert metrics["audit"].items() <= summary.items()
    page = (run / "report.html").read_text(encoding="utf-8")
    assert page.index("provably stable within your tolerances") < page.index("KR estimate")
    assert summary["model_sha256"]["model.safetensors"] in page
    radii = list(map(float, metrics["certified_accuracy"]))
    assert len(radii) == 6 and radii[0] < metrics["median_radius"] < radii[-1]
