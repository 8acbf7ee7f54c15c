import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import hkr
from hkr.cli.main import main
from hkr.errors import InputError
from hkr.reports import results_table

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format_1"
SHORT = ("trainer.max_epochs=15", "model.layers=D8")


def people(count, seed):
    rng = np.random.default_rng(seed)
    age, hours = rng.normal(size=(2, count))
    chance = 1 / (1 + np.exp(2 - 2 * age - hours))
    frame = pd.DataFrame({"age": 50 + 10 * age, "hours": 40 + 5 * hours})
    return frame.assign(pay=np.where(rng.random(count) < chance, ">50K", "<=50K")), chance


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    people(1500, 0)[0].to_csv(path := tmp_path_factory.mktemp("people") / "people.csv", index=False)
    return "data=table", f"data.path={path}", "data.label=pay"


@pytest.fixture(scope="module")
def run(train_run, table):
    keys = "coverage=0.9", "costs={>50K:4}", "evaluation.folds=2", "evaluation.baseline=true"
    return hkr.load(train_run(*table, *SHORT, *keys))


@pytest.fixture
def new(tmp_path):
    people(200, 1)[0].to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


def test_a_balanced_run_gives_natural_probabilities_and_follows_its_costs(run):
    frame, chance = people(2000, 1)
    result = run.certify(frame)
    assert run.config["model"]["balance"] is True
    assert np.abs(result.probabilities[:, 1].numpy() - chance).mean() < 0.06
    assert result.prediction.equal((result.probabilities[:, 1] > 0.2).long())
    assert result.probability.equal(result.probabilities[range(2000), result.prediction])
    for name in "predictions", "baseline":
        rows = pd.read_csv(run.path / f"{name}.csv")
        assert (rows["prediction"] == ">50K").equals(rows["probability >50K"] > 0.2)
        auc = (run.metrics if name == "predictions" else run.metrics["baseline"])["auc"]
        assert auc == pytest.approx(roc_auc_score(rows["label"] == ">50K", rows["score"]))


def test_every_command_follows_a_later_threshold(run, new, tmp_path):
    own, later = run.certify(new), hkr.load(run.path, threshold=0.7).certify(new)
    torch.testing.assert_close(later.probabilities, own.probabilities)
    assert later.prediction.equal((own.probabilities[:, 1] > 0.7).long())
    assert later.prediction_set.equal(own.prediction_set)
    keys = f"run={run.path}", "threshold=0.7"
    for command, out, file in ("certify", "c.csv", ""), ("attack", "a", "samples.csv"):
        assert main([command, *keys, f"input={new}", f"out={tmp_path / out}"]) == 0
        rows = pd.read_csv(tmp_path / out / file)
        np.testing.assert_allclose(rows[["radius", "probability"]].T, [later.radius, later.probability])
    assert main(["export", *keys, "raw=true", f"out={tmp_path}/model.onnx"]) == 0
    feed = {name: pd.read_csv(new)[name].to_numpy() for name in ("age", "hours")}
    served = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["radius", "probabilities"], feed)
    for found, expected in zip(served, (later.radius, later.probabilities), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_sets_have_samples_of_their_own_and_take_another_coverage_later(run, new, tmp_path, capsys):
    assert len(run.conformity.doubts) + run.metrics["validation_samples"] == len(run.dataset().val) == 300
    frame = people(3000, 2)[0]
    labels = (frame["pay"] == ">50K").to_numpy(int)
    for coverage, result in (0.9, run.certify(frame)), (0.6, run.certify(frame, coverage=0.6)):
        assert result.prediction_set.numpy()[range(3000), labels].mean() == pytest.approx(coverage, abs=0.08)
    assert (
        main(["certify", f"run={run.path}", f"input={new}", "tolerance={age:3}", f"out={tmp_path}/c.csv"])
        == 0
    )
    assert "at least 90 % of the time, under any change within the tolerance" in capsys.readouterr().out
    sizes = np.array([len(json.loads(cell)) for cell in pd.read_csv(tmp_path / "c.csv")["prediction_set"]])
    plain = run.certify(new).prediction_set.sum(1).numpy()
    assert (sizes >= plain).all() and (sizes > plain).any()


def test_an_audit_follows_a_threshold_and_states_the_claim_of_its_sets(run, new, tmp_path):
    keys = f"run={run.path}", f"input={new}", "tolerance={age:3}", "threshold=0.7", "coverage=0.8"
    assert main(["audit", *keys, f"out={tmp_path}/audit"]) == 0
    rows = pd.read_csv(tmp_path / "audit" / "rows.csv")
    assert (rows["prediction"] == ">50K").equals(rows["probability >50K"] > 0.7)
    assert "at least 80 %" in json.loads((tmp_path / "audit" / "audit.json").read_text())["prediction_sets"]


def test_folds_are_summed_up_and_leave_the_run_as_it_is(run, train_run, table):
    folds = run.metrics["folds"]
    assert sum(folds["test_samples"]) == 1500 and "2 folds" in results_table(run.metrics)
    for auc in folds["model"]["auc"], folds["baseline"]["auc"]:
        assert auc["mean"] > 0.8 and auc["std"] == pytest.approx(np.std(auc["values"], ddof=1))
    without = hkr.load(train_run(*table, *SHORT, "coverage=0.9", "costs={>50K:4}"))
    assert without.metrics["mean_radius"] == run.metrics["mean_radius"]


def test_a_run_says_what_it_lacks(train_run, table):
    old = hkr.load(FORMAT_1 / "table")
    assert old.certify(FORMAT_1 / "table.csv").probability is None and "no probabilities" in old.decision
    with pytest.raises(InputError, match="threshold needs probabilities.*format 1"):
        hkr.load(FORMAT_1 / "table", threshold=0.3)
    with pytest.raises(InputError, match="Train with coverage=0.95"):
        hkr.load(train_run(*table, "trainer.max_epochs=1", "model.layers=D8"), coverage=0.9)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["costs=a:1", "costs=b:2"], "costs is given twice"),
        (["costs={rich:2}"], "there is no class 'rich'"),
        (["coverage_radius=0.1"], "no effect without a coverage"),
        (["evaluation.folds=1"], "evaluation.folds=1 should be"),
    ],
)
def test_training_refuses_before_it_writes(table, tmp_path, capsys, keys, message):
    assert main(["train", *table, *keys, f"out={tmp_path}/run"]) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_the_estimator_follows_a_threshold_and_saves_its_probabilities(tmp_path):
    frame = people(150, 0)[0]
    model = hkr.HKRClassifier(threshold=0.2, random_state=0).fit(x := frame[["age", "hours"]], frame["pay"])
    chances = model.predict_proba(x)
    assert ((model.predict(x) == ">50K") == (chances[:, 1] > 0.2)).all()
    model.save(tmp_path / "run")
    np.testing.assert_allclose(hkr.load(tmp_path / "run").certify(x).probabilities, chances, atol=1e-6)
