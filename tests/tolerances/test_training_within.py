"""Training with a tolerance."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch

import hkr
from hkr import data
from hkr.cli.main import main
from hkr.data import Samples
from hkr.fit import FitConfig
from hkr.fit.auto import resolve_auto
from hkr.fit.reach import Reach
from hkr.tolerances import box_of

BOX = {"fine": 1.0}


@pytest.fixture(scope="module")
def sensors():
    """`fine` tells the classes apart, by less than its tolerance. `coarse` errs in one row of 15."""
    rng, labels = np.random.default_rng(0), np.arange(300) % 2
    fine, coarse = labels + rng.normal(0, 0.1, 300), 3 * labels + rng.normal(0, 1, 300)
    return pd.DataFrame({"fine": fine, "coarse": coarse, "y": labels})


def test_the_estimator_learns_to_do_without_a_column_that_may_be_off(sensors):
    x, y = sensors.drop(columns="y"), sensors["y"].to_numpy()
    plain, aware = (hkr.HKRClassifier(tolerance=box, random_state=0).fit(x, y) for box in (None, BOX))
    shares = [np.mean((m.certify(x, BOX).verdict == "proved") & (m.predict(x) == y)) for m in (plain, aware)]
    assert shares[0] < 0.5 and shares[1] > 0.85
    assert aware.certify(x).verdict.tolist() == aware.certify(x, BOX).verdict.tolist()
    chosen = aware.candidates_.query("chosen == 'yes'")["right_and_stable"].item()
    assert chosen == pytest.approx(shares[1], abs=0.05) and "right_and_stable" not in plain.candidates_


def test_one_fixed_network_learns_it_too_and_the_run_reports_its_verdicts(sensors, train_run, tmp_path):
    sensors.to_csv(path := tmp_path / "sensors.csv", index=False)
    keys = "data=table", f"data.path={path}", "data.label=y", "model.layers=D8", "trainer.max_epochs=60"
    plain = hkr.load(train_run(*keys))
    run = hkr.load(train_run(*keys, "tolerance={Fine:1}", "evaluation.baseline=true"))
    is_proved = plain.certify(path, BOX).verdict == "proved"
    assert run.metrics["right_and_proved"] > max(0.8, is_proved.mean() + 0.1)
    assert run.metrics["tolerance"] == "fine ±1; other columns fixed" and "tolerance" not in plain.metrics
    for name, figures in ("predictions", run.metrics), ("baseline", run.metrics["baseline"]):
        rows = pd.read_csv(run.path / f"{name}.csv")
        assert figures["right_and_proved"] == rows.eval("label == prediction and verdict == 'proved'").mean()
        assert figures["verdicts"]["broken"] == (rows["verdict"] == "broken").sum()
    rows = pd.read_csv(run.path / "predictions.csv")
    assert rows["verdict"].tolist() == run.certify(path).verdict[rows["id"]].tolist()


def test_a_wrong_tolerance_stops_training_before_it_writes(people_keys, tmp_path, capsys):
    assert main(["train", *people_keys, "tolerance={incme:1}", f"out={tmp_path / 'run'}"]) == 2
    assert "Did you mean 'income'" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_training_sees_the_box_that_is_proved_and_finds_a_planes_worst_corner(people_run):
    setting = {"mass": 2, "Âge (years)": "10%", "region": "any"}
    x = people_run.dataset().test.inputs()[:20]
    box = box_of(Samples(x.numpy()), people_run.tolerance(setting))
    reach, (group,) = Reach.of(setting, people_run.preprocessing), box.groups
    for ends, proved in zip(reach.ends(x), (box.lower, box.upper), strict=True):
        torch.testing.assert_close(ends[:, : group[0]], proved[:, : group[0]], atol=1e-5, rtol=0)
    torch.manual_seed(0)
    plane, towns = torch.nn.Linear(x.shape[1], 1).requires_grad_(False), torch.eye(len(group) + 1)[:, 1:]
    scores = []
    for *is_upper, town in itertools.product(*[(False, True)] * group[0], towns):
        numbers = box.upper[:, : group[0]].where(torch.tensor(is_upper), box.lower[:, : group[0]])
        scores.append(plane(torch.cat([numbers, town.expand(len(x), -1)], 1)))
    found = reach.worst_scores(plane, x, torch.ones(len(x), dtype=torch.long), tries=1)
    torch.testing.assert_close(found, torch.stack(scores).amin(0), atol=1e-5, rtol=0)


def test_the_margin_of_an_image_model_grows_to_cover_its_box(tmp_path):
    labels = np.arange(60) % 2
    pixels = np.random.default_rng(0).integers(60, 70, (60, 8, 8)) + 128 * labels[:, None, None]
    np.savez(path := tmp_path / "images.npz", x=pixels.astype(np.uint8), y=labels)
    dataset = data.load({"source": "npz", "path": path})
    plain, small, large, huge = (
        resolve_auto(FitConfig(tolerance=box), dataset).model.margin for box in (None, 0.01, 0.2, 1)
    )
    assert (
        small == plain < 0.2 * 8 < large < huge == pytest.approx(2, 0.02)
    )  # half the distance between the classes
