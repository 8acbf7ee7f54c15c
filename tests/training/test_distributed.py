"""Real processes, joined by gloo on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import hkr
from hkr.files import read_columns

JOB = (
    "data=two_moons",
    "data.samples=999",
    "model.batch_size=111",
    "model.balance=false",
    "trainer.max_epochs=2",
)
# The KR term gives some biases a gradient of exactly zero, whose rounding noise Adam turns into full steps.
# So whole runs are compared under cross-entropy, and the hinge-KR loss by its gradients.
JOB += ("model=ce_mlp", "trainer.accelerator=cpu")


@pytest.fixture
def launch(tmp_path):
    """Start torchrun agents as `nodes` nodes of `processes` processes each, and wait for them."""

    def run(nodes, processes, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        options = [
            f"--nnodes={nodes}",
            f"--nproc-per-node={processes}",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        command = [sys.executable, "-m", "torch.distributed.run", *options]
        agents = [
            subprocess.Popen([*command, f"--node-rank={n}", *arguments], cwd=tmp_path) for n in range(nodes)
        ]
        try:
            assert [agent.wait(300) for agent in agents] == [0] * nodes
        finally:
            for agent in agents:
                agent.terminate()

    return run


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    monkeypatch.setitem(os.environ, "GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setitem(os.environ, "OMP_NUM_THREADS", "1")


def assert_same_run(folder, expected):
    torch.testing.assert_close(
        *(hkr.load(run).model.state_dict() for run in (folder, expected)), atol=2e-4, rtol=0
    )
    assert read_columns(folder / "predictions.csv")["id"] == read_columns(expected / "predictions.csv")["id"]
    losses = [list(map(float, read_columns(run / "history.csv")["loss"])) for run in (folder, expected)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_two_processes_gradients_equal_ones_also_when_a_rank_holds_one_class(launch, tmp_path):
    launch(1, 2, str(Path(__file__).with_name("gradient_probe.py")))
    shared, whole = torch.load(tmp_path / "gradients.pt")
    torch.testing.assert_close(shared, whole)
    assert all(gradient.abs().sum() > 0 for gradient in whole[:2])


def test_two_devices_train_the_model_of_one(train_run, tmp_path, quick):
    command = [sys.executable, "-m", "hkr", "train", *JOB, *quick, "trainer.devices=2"]
    subprocess.run(command, check=True, cwd=tmp_path)
    [folder] = (tmp_path / "outputs").iterdir()
    assert_same_run(folder, train_run(*JOB))


def test_two_nodes_sweep_into_one_folder(launch, train_run, tmp_path, quick):
    launch(2, 1, "-m", "hkr", "train", "--multirun", "seed=0,1", *JOB, *quick, "trainer.num_nodes=2")
    [sweep] = (tmp_path / "outputs").iterdir()
    assert_same_run(sweep / "01_seed-1", train_run(*JOB, "seed=1"))
    assert (sweep / "summary.csv").exists() and len(list(sweep.glob("*/metrics.json"))) == 2
