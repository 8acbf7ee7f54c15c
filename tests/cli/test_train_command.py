import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import hkr
from hkr.cli.main import COMMANDS, main
from hkr.config import compose
from hkr.config.session import CONF
from hkr.config.training import TrainConfig
from hkr.files import read_columns
from hkr.schema import parse


@pytest.fixture
def job(quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ["train", *quick, "data=two_moons", "data.samples=300", "trainer.max_epochs=2"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("model=hkr_mpl", "Did you mean 'hkr_mlp'?"),
        ("modle=hkr_cnn", "Did you mean 'model'?"),
        ("+modle.lam=1", "Did you mean 'model'?"),
        ("model.lamb=1", "Did you mean 'lam'?"),
        ("model.lam=abc", "model.lam=abc should be"),
        ("model.lam=-1", "model.lam=-1 should be"),
        ("model.lam=nan", "model.lam=nan should be"),
        ("model.lam=1,2", "--multirun"),
        ("model.lr=(1", "cannot be read"),
        ("model.activation=fulsort", "Did you mean 'fullsort'?"),
        ("model.layers=D8-Q", "'Q' is not a layer"),
        ("model=hkr_cnn", "needs images"),
        ("data.nois=1", "Did you mean 'noise'?"),
        ("trainer.max_epoch=1", "Did you mean 'max_epochs'?"),
        ("trainer.accelerator=abacus", "abacus"),
        ("augment.flip=true", "images only"),
        ("adversary=wasserstein", "needs images"),
        ("experiment=nothing", "experiment=nothing"),
        ("seed", "key=value"),
        ("--fast", "--fast"),
    ],
)
def test_a_mistake_gives_one_line_and_no_folder(job, argument, message, capsys, tmp_path):
    assert main([*job, argument]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not any(tmp_path.iterdir())


def test_every_config_composes():
    choices = [
        [f"{group}={path.stem}"]
        for group in ("model", "adversary", "logger", "experiment")
        for path in (CONF / group).glob("*.yaml")
    ]
    presets = [
        path.relative_to(CONF / "preset").with_suffix("").parts for path in CONF.glob("preset/*/*/*.yaml")
    ]
    choices += [
        [f"recipe={recipe}", f"data={data}", f"model={model}"]
        for recipe, data, model in presets
        if "_" in model
    ]
    assert len({parse(TrainConfig, compose("config", choice)).model.name for choice in choices}) == 7


def test_help_lists_commands_keys_and_an_example(capsys):
    assert main(["--help"]) == 0
    overview = capsys.readouterr().out
    for command in COMMANDS:
        assert main([command, "--help"]) == 0
        text = capsys.readouterr().out
        assert command in overview and f"hkr {command} " in text and "out:" in text
    assert main(["trian"]) == 2 and "'train'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name", ["a b", "données (1), copie", "~/home", "[1]", "it's", "a=b", "${x}", "007", "a\\b"]
)
def test_paths_work_as_typed(job, name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / name.removeprefix("~/")
    np.savez(f"{folder}.npz", x=np.random.default_rng(0).normal(size=(40, 2)), y=np.arange(40) % 2)
    arguments = [argument for argument in job if not argument.startswith("data")]
    assert main([*arguments, "data=npz", f"data.path={name}.npz", f"out={name}"]) == 0
    assert main(["certify", f"run={name}", f"input={name}.npz", f"out={name}.csv"]) == 0
    assert len(read_columns(folder.with_name(f"{folder.name}.csv"))["radius"]) == 40


def test_a_finished_run_is_replaced_only_when_asked(job, tmp_path, capsys):
    assert main([*job, "out=run"]) == 0
    before = snapshot(tmp_path)
    for arguments in (
        ["out=run"],
        ["out=run/inner"],
        ["out=.", "overwrite=true"],
        ["-m", "out=run", "overwrite=true"],
    ):
        assert main([*job, "seed=1", *arguments]) == 2
    assert main([*job, "out=run", "overwrite=true", "model.layers=X"]) == 2
    assert main([*job, "out=run", "resume=true"]) == 0
    assert snapshot(tmp_path) == before
    assert main([*job, "seed=1", "out=run", "overwrite=true"]) == 0
    assert hkr.load("run").config["seed"] == 1


def test_a_sweep_logs_one_wandb_run_for_each_job_and_ends_with_a_summary(job, tmp_path):
    arguments = [
        "-m",
        "model.lam=0,10",
        "logger=wandb",
        "logger.offline=true",
        "evaluation.report=true",
        "out=é, (s)",
    ]
    subprocess.run([sys.executable, "-m", "hkr", *job, *arguments], check=True)
    sweep = tmp_path / "é, (s)"
    assert [hkr.load(run).config["model"]["lam"] for run in sorted(sweep.glob("0*"))] == [0, 10]
    assert len(read_columns(sweep / "summary.csv")["model.lam"]) == 2 and (sweep / "summary.png").exists()
    logs = list(tmp_path.glob("outputs/wandb/offline-run-*"))
    assert len(logs) == 2
    for log in logs:
        content = next(log.glob("*.wandb")).read_bytes()
        assert all(word in content for word in (b"two_moons", b"val_radius", b"median_radius"))
        assert list(log.rglob("*.png"))


@pytest.mark.parametrize(
    "launcher", [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["cluster=local"]]
)
def test_launchers_run_jobs_in_parallel_without_oversubscribing(job, launcher, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    subprocess.run(
        [sys.executable, "-m", "hkr", *job, "-m", "seed=0,1", *launcher], check=True, env=environment
    )
    runs = [hkr.load(path) for path in sorted(tmp_path.glob("outputs/*_sweep/0*"))]
    assert [run.config["seed"] for run in runs] == [0, 1]
    assert sum(run.metrics["threads"] for run in runs) <= max(2, os.cpu_count())


def test_a_sweep_with_one_bad_job_starts_none(job, tmp_path, capsys):
    assert main([*job, "-m", "model.lam=1,abc"]) == 2
    assert "model.lam=abc" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_torchs_lack_of_memory_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr("hkr.cli.train.run", lambda _: torch.empty(1 << 60, dtype=torch.uint8))
    assert main(["train"]) == 1 and capsys.readouterr().err.startswith("hkr: out of memory.")
