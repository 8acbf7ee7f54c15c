"""`hkr train overwrite=true` that does not reach its end, and results that would land on their input."""

import errno
import os
import shutil
from pathlib import Path

import pytest

import hkr
from hkr.cli.main import main


@pytest.fixture
def job(quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ["train", *quick, "data=two_moons", "data.samples=200", "model.layers=D8", "trainer.max_epochs=2"]


def main_until(fault, arguments, monkeypatch, folder_name):
    """Fail when the weights of a run of this name are about to be written."""
    replace = os.replace

    def failing(source, target):
        if Path(target).match(f"{folder_name}/model.safetensors"):
            raise fault
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        return main(arguments)


def test_an_unfinished_replacement_leaves_the_run_and_can_be_resumed(job, tmp_path, monkeypatch):
    assert main([*job, "out=run"]) == 0
    (tmp_path / "run/figures").mkdir()
    (tmp_path / "run/figures/mine.png").write_text("mine")
    weights = (tmp_path / "run/model.safetensors").read_bytes()
    again = [*job, "out=run", "seed=1"]
    diverging = ["model=ce_mlp", "model.optimizer=adam", "model.lr=1e30"]
    assert main([*again, "overwrite=true", *diverging]) == 2
    for fault, status in ((OSError(errno.ENOSPC, "No space"), 1), (KeyboardInterrupt(), 130)):
        assert main_until(fault, [*again, "overwrite=true"], monkeypatch, "run") == status
        assert hkr.load("run").config["seed"] == 0
        assert (tmp_path / "run/model.safetensors").read_bytes() == weights
    assert main([*again, "resume=true"]) == 0
    assert hkr.load("run").config["seed"] == 1 and (tmp_path / "run/figures/mine.png").read_text() == "mine"
    assert not list(tmp_path.glob("run/.*"))


def test_a_sweep_that_is_cut_short_leaves_every_run_whole(job, tmp_path, monkeypatch):
    sweep = [*job, "-m", "seed=0,1,2", "out=sweep"]
    assert main(sweep) == 0
    runs, again = sorted(tmp_path.glob("sweep/0*")), [*sweep, "trainer.max_epochs=1", "overwrite=true"]
    assert main_until(KeyboardInterrupt(), again, monkeypatch, runs[1].name) == 130
    assert [hkr.load(run).metrics["epochs"] for run in runs] == [1, 2, 2]
    assert main([*again, "resume=true"]) == 0
    assert [hkr.load(run).metrics["epochs"] for run in runs] == [1, 1, 1]


@pytest.mark.parametrize(
    "command",
    [
        "certify run=run input=out/samples.csv out=out/samples.csv",
        "attack run=run input=out/samples.csv out=out",
        "distance a=out/samples.csv b=out/samples.csv out=out/../out/samples.csv",
        "train data=table data.path=run/predictions.csv data.label=label out=run",
    ],
)
def test_no_command_writes_over_its_input(command, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    format_1 = request.config.rootpath / "tests/runs/format_1"
    shutil.copytree(format_1 / "table", "run")
    (tmp_path / "out").mkdir()
    shutil.copy(format_1 / "table.csv", "out/samples.csv")
    assert main([*command.split(), "overwrite=true"]) == 2
    assert "would replace the input" in capsys.readouterr().err
