import errno
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import hkr
from hkr.errors import InputError
from hkr.files import read_columns
from hkr.training.metrics import CertifiedAccuracy

JOB = (
    "model.layers=P-P-D16-D16",
    "augment.shift=1",
    "model.batch_size=512",
    "trainer.max_epochs=25",
    "checkpoint_seconds=0",
)


def outcome(folder):
    return (folder / "model.safetensors").read_bytes(), read_columns(folder / "history.csv")


def heed_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_run_killed_at_random_moments_resumes_to_the_unbroken_runs_weights(tmp_path, quick):
    command = [sys.executable, "-m", "hkr", "train", *JOB, *quick, "resume=true"]
    subprocess.run([*command, f"out={tmp_path}/whole"], check=True)
    folder, moments = tmp_path / "broken", random.Random(0)
    for stop in signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGKILL:
        started = time.time_ns()
        with subprocess.Popen(
            [*command, f"out={folder}"], stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
        ) as process:
            while process.poll() is None and not any(
                p.stat().st_mtime_ns > started for p in folder.glob("last.ckpt")
            ):
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.1))
            process.send_signal(stop)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0, stop
        with pytest.raises(InputError, match="unfinished"):
            hkr.load(folder)
    subprocess.run([*command, f"out={folder}"], check=True)
    assert outcome(folder) == outcome(tmp_path / "whole")
    assert {path.name for path in folder.iterdir()} == {path.name for path in (tmp_path / "whole").iterdir()}


@pytest.fixture
def interrupt(train_run, monkeypatch):
    """Run a job that fails at the given call of a method."""

    def run(owner, method, call, *overrides):
        original, calls = getattr(owner, method), iter(range(1, 10**6))

        def failing(*arguments, **keywords):
            if next(calls) == call:
                raise OSError(errno.ENOSPC, "No space left on device")
            return original(*arguments, **keywords)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(owner, method, failing)
            train_run(*overrides)

    return run


@pytest.mark.parametrize("write", range(1, 13))
def test_a_disk_that_fills_at_any_write_loses_nothing(train_run, interrupt, tmp_path, write):
    job = (
        "data=two_moons",
        "data.samples=600",
        "trainer.max_epochs=3",
        "checkpoint_seconds=0",
        "model.lam=0",
    )
    job += ("adversary=l2", "adversary.steps=1", "model.keep_best=val_radius", "evaluation.validations=3")
    interrupt(os, "fsync", write, *job, f"out={tmp_path}")
    with pytest.raises(InputError, match="unfinished"):
        hkr.load(tmp_path)
    assert outcome(train_run(*job, f"out={tmp_path}", "resume=true")) == outcome(train_run(*job))


def test_resuming_refuses_other_settings_other_data_and_a_bad_checkpoint(
    train_run, interrupt, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    x, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    np.savez("data.npz", x=x, y=y)
    job = ("data=npz", "data.path=data.npz", "model.margin=1", "trainer.max_epochs=2", "out=null")
    interrupt(CertifiedAccuracy, "on_test_certified", 1, *job)
    [folder] = (tmp_path / "outputs").iterdir()
    with pytest.raises(InputError, match="unfinished run. Add resume=true"):
        train_run(*job, f"out={folder}")
    with pytest.raises(InputError, match="model.lr=0.05, not 0.2"):
        train_run(*job, f"out={folder}", "resume=true", "model.lr=0.2")
    np.savez("data.npz", x=x + 1, y=y)
    with pytest.raises(InputError, match="data of the run .* has changed"):
        train_run(*job, "resume=true")
    np.savez("data.npz", x=x, y=y)
    checkpoint = (folder / "last.ckpt").read_bytes()
    torch.save({"state_dict": random.Random()}, folder / "last.ckpt")
    with pytest.raises(InputError, match="not a checkpoint"):
        train_run(*job, "resume=true")
    (folder / "last.ckpt").write_bytes(checkpoint)
    assert train_run(*job, "resume=true") == folder == hkr.load(folder).path
