import json
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from sklearn import datasets

import hkr
from hkr.cli.main import main
from hkr.errors import InputError
from hkr.files import read_columns

MOONS = ("data=two_moons", "trainer.max_epochs=3")
MODELS = [f"{variant}_{family}" for variant in ("ce", "lip", "hkr") for family in ("mlp", "cnn")]


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def default_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("default") / "run"
    assert main(["train", f"out={out}"]) == 0
    return hkr.load(out)


def test_the_default_run_is_accurate_and_its_proof_is_tight(default_run):
    metrics = default_run.metrics
    assert (
        metrics["accuracy"] >= 0.99 and metrics["mean_radius"] >= 7.25 and metrics["lipschitz_bound"] <= 1.001
    )
    assert 14.5 <= metrics["kr"] <= metrics["wasserstein"] == pytest.approx(19.074, abs=1e-3)
    assert 1 <= metrics["deepfool"]["median_ratio"] <= 1.1
    assert metrics["mean_radius"] > metrics["baseline"]["mean_radius"] > 0


def test_the_files_of_a_run_agree(default_run):
    folder, test = default_run.path, default_run.dataset().test
    table, result = read_columns(folder / "predictions.csv"), hkr.certify(default_run.model, test.inputs())
    radii, right = np.array(table["radius"], float), np.array(table["label"]) == np.array(table["prediction"])
    assert list(table)[:6] == ["id", "label", "prediction", "score", "radius", "probability"]
    assert table["id"] == list(test.ids) and "flags" in table
    assert radii == pytest.approx(result.radius.numpy(), rel=1e-9)
    assert default_run.metrics["mean_radius"] == pytest.approx((radii * right).mean())
    assert default_run.metrics["certified_accuracy"]["4.0"] == pytest.approx(((radii > 4) & right).mean())
    assert {"report.html", "last.ckpt", "history.csv", "attacks.csv"} <= {
        path.name for path in folder.iterdir()
    }
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize("model", MODELS)
def test_no_attack_flips_a_prediction_inside_its_radius(train_run, model):
    layers = "U-C4-P-C4-D16" if model.endswith("cnn") else "D32-D32"
    run = hkr.load(train_run(f"model={model}", f"model.layers={layers}", "trainer.max_epochs=1"))
    x, network = run.dataset().test.inputs(slice(40)).double(), run.certifier.graph
    certificate = run.certifier(x)
    y, radius = certificate.prediction, certificate.radius
    found = hkr.attacks.judge(network, x, y, hkr.attacks.deepfool_attack(network, x, y))
    assert found.fooled.sum() > 30 and not (found.distance < radius).any()
    eps = radius.median().item()
    descended = hkr.attacks.pgd_attack(network, x, y, eps, "l2", steps=10)
    assert (run.certifier(descended).prediction == y)[radius > eps].all()
    assert run.metrics["accuracy"] > 0.85


def test_on_two_moons_kr_estimates_w1_and_the_hinge_classifies(train_run):
    plain = hkr.load(train_run("data=two_moons", "model.lam=0", "evaluation.wasserstein=true"))
    assert 0.99 <= plain.metrics["kr"] / plain.metrics["wasserstein"] <= 1.00001
    assert 0.6 < plain.metrics["accuracy"] < 0.9
    train = plain.dataset().train
    assert plain.model(train.inputs()).mean().item() == pytest.approx(0, abs=1e-3)
    hinged = train_run("data=two_moons")
    assert hkr.load(hinged).metrics["accuracy"] >= 0.995 and (hinged / "levels.csv").exists()


def test_the_seed_decides_the_result_and_config_yaml_repeats_it(train_run, tmp_path):
    first = train_run(*MOONS, "model.margin=auto", "model.lam=inf")
    assert weights(first) != weights(train_run(*MOONS, "model.margin=auto", "model.lam=inf", "seed=1"))
    assert yaml.safe_load((first / "config.yaml").read_text())["model"]["lam"] == math.inf
    assert main(["train", "--config-dir", str(first), f"out={tmp_path / 'again'}"]) == 0
    assert weights(tmp_path / "again") == weights(first)


def test_divergence_stops_with_the_cause_and_leaves_no_finished_run(train_run, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train_run(*MOONS, "model=ce_mlp", "model.lr=1e30", f"out={tmp_path}")
    with pytest.raises(InputError, match="unfinished"):
        hkr.load(tmp_path)


def test_keep_best_keeps_the_best_validated_weights(train_run):
    folder = train_run(
        *(
            "data=two_moons",
            "model=ce_mlp",
            "model.lr=0.1",
            "model.schedule=constant",
            "trainer.max_epochs=8",
        ),
        *("model.keep_best=val_radius", "evaluation.validations=8"),
    )
    run, curve = hkr.load(folder), [float(v) for v in read_columns(folder / "history.csv")["val_radius"]]
    val = run.dataset().val
    result = run.certifier(val.inputs())
    radii = (result.radius * (result.prediction == torch.from_numpy(val.labels))).numpy()
    assert max(curve) > curve[-1]
    assert np.mean([radii[val.labels == label].mean() for label in (0, 1)]) == pytest.approx(max(curve))


@pytest.mark.parametrize("adversary", ["l2", "linf"])
def test_adversarial_training_resists_its_attack(train_run, adversary):
    common, eps = (
        ("model=ce_mlp", "model.layers=D16", "trainer.max_epochs=2"),
        {"l2": 5.0, "linf": 0.4}[adversary],
    )
    standing = []
    for extra in (), (f"adversary={adversary}", f"adversary.eps={eps}", "adversary.steps=3"):
        run = hkr.load(train_run(*common, *extra))
        test = run.dataset().test.subset(slice(200))
        x, y = test.inputs(), torch.from_numpy(test.labels)
        attacked = hkr.attacks.pgd_attack(run.model, x, y, eps, adversary, (-1, 1), steps=10)
        standing.append((run.certifier(attacked).prediction == y).float().mean())
    assert standing[1] > standing[0] + 0.1


def test_a_table_trains_untuned_whatever_its_units(train_run, tmp_path):
    frame, results = datasets.load_wine(as_frame=True).frame, []
    frame["target"] = frame["target"].map({0: "=1+1", 1: "<script>", 2: "$x_$"})
    for scale in 1, 1000:
        frame.iloc[:, :-1] *= scale
        frame.to_csv(tmp_path / f"{scale}.csv", index=False)
        folder = train_run("data=table", f"data.path={tmp_path}/{scale}.csv", "data.label=target")
        results.append(json.loads((folder / "metrics.json").read_text()))
    assert results[0]["accuracy"] == results[1]["accuracy"] >= 0.94
    assert results[0]["mean_radius"] == pytest.approx(results[1]["mean_radius"], rel=0.02)
    assert "'=1+1" in (folder / "predictions.csv").read_text()


def test_a_users_own_network_and_config_folder_plug_in(tmp_path, monkeypatch, quick):
    (tmp_path / "own_network.py").write_text(
        "import torch, hkr\n"
        "class Block(torch.nn.Module):\n"
        "    def __init__(self, features):\n"
        "        super().__init__()\n"
        "        self.inner = hkr.nn.Linear(features, 6)\n"
        "    def forward(self, x):\n"
        "        return self.inner(x).tanh()\n"
        "    def frozen_copy(self):\n"
        "        return torch.nn.Sequential(self.inner, torch.nn.Tanh())\n"
        "def build(shape, scores):\n"
        "    return torch.nn.Sequential(Block(shape[0]), hkr.nn.Linear(6, scores))\n"
    )
    (tmp_path / "model").mkdir()
    (tmp_path / "model/ce_mlp.yaml").write_text(
        "name: mine\nloss: hinge_kr\nfamily: mlp\nnetwork: own_network.build"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert (
        main(["train", "--config-dir", str(tmp_path), "model=ce_mlp", *MOONS, *quick, f"out={tmp_path}/run"])
        == 0
    )
    run = hkr.load(tmp_path / "run")
    assert run.config["model"]["name"] == "mine" and "Tanh" in str(run.model)


class Residual(torch.nn.Module):
    def __init__(self, shape, scores):
        super().__init__()
        self.head, self.first = torch.nn.Linear(8, scores), hkr.nn.Linear(shape[0], 8)
        self.branch = torch.nn.Sequential(
            torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.1)
        )

    def forward(self, x):
        x = self.first(x)
        return self.head(x + self.branch(x).relu())


@pytest.mark.parametrize("model", ["hkr_mlp", "ce_mlp"])
def test_a_module_with_a_branch_batch_norm_and_dropout_trains(train_run, tmp_path, monkeypatch, model):
    monkeypatch.setitem(sys.modules, "residual", SimpleNamespace(build=Residual))
    x, y = datasets.make_blobs(300, centers=[(0, 0), (6, 0), (0, 6)], random_state=0)
    np.savez(tmp_path / "blobs.npz", x=x, y=y)
    job = "data=npz", f"data.path={tmp_path}/blobs.npz", "model.network=residual.build", "model.lr=0.03"
    metrics = hkr.load(train_run(*job, f"model={model}", "evaluation.attack_samples=20")).metrics
    assert (
        metrics["accuracy"] > 0.9 and metrics["mean_radius"] > 0 and metrics["deepfool"]["median_ratio"] >= 1
    )
