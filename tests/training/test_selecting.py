import numpy as np
import pandas as pd
import pytest

import hkr
from hkr import data
from hkr.config import compose
from hkr.config.training import TrainConfig
from hkr.errors import InputError
from hkr.fit.selecting import selects


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    generator, path = np.random.default_rng(0), tmp_path_factory.mktemp("table") / "t.csv"
    x = generator.normal(size=(160, 2))
    frame = pd.DataFrame(
        {"patient_id": np.arange(160) // 4, "a": x[:, 0], "b": x[:, 1], "y": abs(x[:, 0]) > 1}
    )
    frame.to_csv(path, index=False)
    return "data=table", f"data.path={path}", "data.label=y"


def selects_with(*overrides):
    config = TrainConfig(**compose("config", overrides))
    return selects(config, data.load(config.data))


@pytest.mark.parametrize(
    "key", ["seed=3", "model.margin=auto", "model.balance=true", "trainer.accelerator=cpu"]
)
def test_a_table_is_selected_for_by_default(job, key):
    assert selects_with(*job, key)


@pytest.mark.parametrize(
    "keys",
    [
        "model.margin=1",
        "model.lr=0.05",
        "model=ce_mlp",
        "model.select=false",
        "trainer.max_epochs=3",
        "trainer.devices=2",
        "adversary=l2 adversary.eps=0.1",
    ],
)
def test_a_user_who_asks_for_one_network_gets_it(job, keys):
    assert not selects_with(*job, *keys.split())


def test_asking_for_both_is_refused(job):
    with pytest.raises(InputError, match=r"model\.margin=1.0 has no effect with model\.select=true"):
        selects_with(*job, "model.select=true", "model.margin=1")
    with pytest.raises(InputError, match=r"model\.slack has no effect"):
        selects_with(*job, "model.slack=0.1", "model.margin=1")


def test_the_training_split_knows_its_groups(job):
    train = data.load(compose("config", job)["data"]).train
    assert (train.groups == np.array(train.ids, int) // 4).all() and train.times is None


def test_the_run_says_what_was_chosen_and_its_config_repeats_it(job, quick, tmp_path):
    run = hkr.train(*job, *quick, "evaluation.report=true", out=tmp_path / "first")
    candidates = pd.read_csv(run.path / "selection.csv")
    (chosen,) = candidates["candidate"][candidates["chosen"] == "yes"]
    assert chosen in run.metrics["selection"] and chosen in (run.path / "report.html").read_text()
    assert (
        run.metrics["accuracy"] > 0.9 and pd.read_csv(run.path / "history.csv")["val_accuracy"].item() > 0.8
    )
    again = hkr.train("evaluation.report=false", config_dir=run.path, out=tmp_path / "again")
    assert (again.path / "predictions.csv").read_text() == (run.path / "predictions.csv").read_text()
