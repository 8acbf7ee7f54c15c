"""`hkr.train`, stored configs, and what a run does with its data."""

from pathlib import Path

import numpy as np
import pytest
import torch

import hkr
from hkr.errors import InputError
from hkr.files import read_columns
from hkr.runs.stored_config import migrate

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format_1"
MOONS = ("data=two_moons", "data.samples=300", "trainer.max_epochs=2")


def test_train_returns_the_run_and_leaves_torch_as_it_was(quick, tmp_path):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    run = hkr.train(*MOONS, *quick, f"threads={threads + 1}", out=tmp_path / "a, (b)")
    assert run.path == tmp_path / "a, (b)" and run.metrics == hkr.load(run.path).metrics
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_a_sweep_takes_a_key_that_has_an_effect_on_some_jobs(quick, tmp_path):
    job = *MOONS, *quick, "model.lam=.inf"
    runs = hkr.train(*job, "model=hkr_mlp,ce_mlp", out=tmp_path / "sweep", multirun=True)
    assert [run.path.name for run in runs] == ["00_model-hkr_mlp", "01_model-ce_mlp"]
    with pytest.raises(InputError, match="model.lam has no effect"):
        hkr.train(*job, "model=lip_mlp,ce_mlp", out=tmp_path / "other", multirun=True)


def test_a_search_is_given_the_validation_figure(quick, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "model.lr=interval(0.001,0.1)"
    runs = hkr.train(*MOONS, *quick, *search, out=tmp_path, multirun=True)
    best = max(float(read_columns(run.path / "history.csv")["val_balanced_accuracy"][-1]) for run in runs)
    assert f"best_value: {-best}" in (tmp_path / ".hydra" / "optimization_results.yaml").read_text()
    assert len(read_columns(tmp_path / "summary.csv")["model.lr"]) == 2


def test_fast_dev_run_takes_one_step(quick, tmp_path):
    run = hkr.train("data=two_moons", *quick, "trainer.fast_dev_run=true", out=tmp_path)
    assert run.metrics["epochs"] == 1 and run.metrics["lipschitz_bound"] < 1.001


@pytest.mark.parametrize("name", ["table", "images", "wasserstein"])
def test_a_run_of_the_first_release_repeats_from_its_config(name, tmp_path):
    again = hkr.train(config_dir=FORMAT_1 / name, out=tmp_path)
    old, new = (read_columns(run / "predictions.csv") for run in (FORMAT_1 / name, again.path))
    assert (new["id"], new["prediction"]) == (old["id"], old["prediction"])
    assert list(map(float, new["radius"])) == pytest.approx(
        list(map(float, old["radius"])), rel=0.02, abs=0.02
    )


def test_new_keys_take_the_values_that_repeat_the_old_behaviour(tmp_path):
    new = migrate({"data": {"source": "npz"}, "model": {"balance": False, "stop_on": None}}, tmp_path)
    assert new["model"] == {"balance": "loss", "keep_best": None, "select": False}
    assert new["data"]["splitting"] == "plain"
    (tmp_path / "model.json").write_text('{"preprocessing": {"shape": [3, 8, 8]}}')
    assert migrate({"data": {"source": "folder"}, "model": {}}, tmp_path)["data"]["channels"] == 3
    assert migrate(current := new | {"model": {"balance": False}}, tmp_path) == current
    with pytest.raises(InputError, match="newer hkr"):
        migrate({"config_version": 3}, tmp_path)


def test_a_wild_test_sample_is_flagged_and_left_out_of_the_means(quick, tmp_path):
    y = np.arange(200) % 2
    x = np.random.default_rng(0).normal(size=(200, 3)) + 3 * y[:, None]
    x[-1] = 9999
    np.savez(tmp_path / "d.npz", x_train=x[:160], y_train=y[:160], x_test=x[160:], y_test=y[160:])
    job = "data=npz", f"data.path={tmp_path}/d.npz", "model=ce_mlp", "evaluation.baseline=true"
    run = hkr.train(*quick, *job, "evaluation.wasserstein=true", out=tmp_path / "run")
    for name, metrics in ("predictions", run.metrics), ("baseline", run.metrics["baseline"]):
        table = read_columns(run.path / f"{name}.csv")
        right = np.array(table["label"]) == np.array(table["prediction"])
        assert np.flatnonzero(table["flags"]).tolist() == [39] and metrics["accuracy"] == right.mean()
        assert metrics["mean_radius"] == pytest.approx((np.array(table["radius"], float) * right)[:-1].mean())
    assert run.metrics["outliers"] == 1 and any("own splits" in note for note in run.metrics["notes"])
    assert run.metrics["lipschitz_bound"] > 1.5 and 0 < run.metrics["kr"] <= run.metrics["wasserstein"] < 4


def test_one_changed_sample_among_many_refuses_resuming(quick, tmp_path):
    x, y = np.random.default_rng(0).integers(256, size=(300, 4, 4), dtype=np.uint8), np.arange(300) % 2
    job = *quick, "data=npz", f"data.path={tmp_path}/d.npz", "model.margin=1", "trainer.max_epochs=1"
    np.savez(tmp_path / "d.npz", x=x, y=y)
    trained_on = int(hkr.train(*job, out=tmp_path / "run").dataset().train.ids[1])
    x[trained_on, 0, 0] ^= 1
    np.savez(tmp_path / "d.npz", x=x, y=y)
    with pytest.raises(InputError, match="has changed"):
        hkr.train(*job, "resume=true", out=tmp_path / "run")
