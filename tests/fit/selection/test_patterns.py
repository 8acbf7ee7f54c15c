from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import hkr
from hkr import data
from hkr.config import compose
from hkr.config.training import TrainConfig
from hkr.fit.auto import resolve_auto
from hkr.fit.selecting import selects
from hkr.fit.selection import patterns


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(patterns, "_SIGNAL_STEPS", 30)
    monkeypatch.setattr(patterns, "_TEXTURE_STEPS", 30)
    monkeypatch.setattr(patterns, "_HELD_IMAGES", 10)


def saved(folder, x, y, **more):
    np.savez(folder / "set.npz", x=x, y=y, **more)
    return "data=npz", f"data.path={folder / 'set.npz'}"


def tones(count, classes=3):
    """Each class has a pitch, at any phase, so that no linear model tells them apart."""
    generator, y = np.random.default_rng(0), np.arange(count) % classes
    angles = (0.4 + 0.5 * y[:, None, None]) * np.arange(24) + generator.uniform(0, 7, (count, 1, 1))
    return np.sin(angles) + generator.normal(0, 0.1, angles.shape), y


def pictures(kind):
    generator, y = np.random.default_rng(0), np.arange(90) % 2
    x = generator.normal(size=(90, 12, 12))
    if kind == "textures":
        x = np.stack([gaussian_filter(image, (label, 1 - label)) for image, label in zip(x, y, strict=True)])
    elif kind == "shapes":
        x[y == 1, :6] += 2
    return np.clip(128 + 30 * x, 0, 255).astype(np.uint8), y


def prepared(*overrides):
    config = TrainConfig(**compose("config", overrides))
    dataset = data.load(config.data)
    return dataset, resolve_auto(config, dataset, selects(config, dataset))


@pytest.mark.parametrize(
    ("keys", "select", "family"),
    [
        ("", True, "cnn"),
        ("model=hkr_cnn", True, "cnn"),
        ("model=hkr_mlp", False, "mlp"),
        ("model.lam=5", False, "mlp"),
        ("model=hkr_cnn augment.shift=2", False, "cnn"),
        ("model=hkr_cnn model.layers=C8-P", False, "cnn"),
    ],
)
def test_signals_are_selected_for_unless_the_user_asks_for_a_network(tmp_path, keys, select, family):
    model = prepared(*saved(tmp_path, *tones(30)), *keys.split())[1].model
    assert (model.select, model.family, model.name) == (select, family, f"hkr_{family}")


@pytest.mark.parametrize("kind", ["textures", "shapes", "noise"])
def test_among_images_only_textures_are_selected_for(tmp_path, kind):
    model = prepared(*saved(tmp_path, *pictures(kind)), "model=hkr_cnn")[1].model
    assert model.select == (kind == "textures") and model.balance


def test_the_usual_cnn_is_a_candidate_for_images_and_more_robust_than_any_bank(tmp_path):
    job = *saved(tmp_path, *pictures("shapes")), "model=hkr_cnn", "model.select=true"
    selection = patterns.select_patterns(*prepared(*job))
    radii = {str(trial.recipe): trial.radius for trial in selection.trials}
    banks = [radius for name, radius in radii.items() if "bank" in name]
    assert radii["the CNN of layers=auto"] > max(banks)
    assert "bank" not in selection.account()


def test_a_run_on_signals_learns_names_its_choice_and_repeats(tmp_path):
    lean = "evaluation.report=false", "evaluation.attack_samples=4"
    run = hkr.train(*saved(tmp_path, *tones(60)), *lean, out=tmp_path / "run")
    assert run.metrics["accuracy"] == 1 > run.metrics["baseline"]["accuracy"]
    assert "linear" not in run.metrics["selection"]
    again = hkr.train(config_dir=tmp_path / "run", out=tmp_path / "again")
    assert again.metrics["mean_radius"] == run.metrics["mean_radius"] > 0


def test_a_large_set_is_searched_on_a_part_and_fitted_on_all(tmp_path, monkeypatch):
    monkeypatch.setattr(patterns, "_ROWS", 40)
    monkeypatch.setattr(patterns, "_SIGNAL_SHARES", ())
    monkeypatch.setattr("hkr.models.filter_bank._FILTERS", {1: 16})
    dataset, config = prepared(*saved(tmp_path, *tones(200, classes=2)))
    selection = patterns.select_patterns(dataset, config)
    assert len(selection.held_rows) <= 40 < selection.held_rows.max()
    labels = torch.as_tensor(dataset.train.labels)
    assert torch.equal(selection.chosen.logits[:, 0] > 0, labels[selection.held_rows] == 1)
    assert hkr.certify(selection.network, dataset.test.inputs()).prediction.tolist() == [*dataset.test.labels]


def test_signals_that_are_all_alike_get_a_model(tmp_path):
    x, y = np.zeros((20, 2, 9)), np.arange(20) % 2
    dataset, config = prepared(*saved(tmp_path, x, y), "data.splitting=plain")
    network = patterns.select_patterns(dataset, config).network
    assert hkr.certify(network, dataset.test.inputs()).radius.isfinite().all()


def test_with_one_sample_a_class_the_model_that_merely_remembers_them_is_not_chosen(tmp_path):
    dataset, config = prepared(*saved(tmp_path, *tones(60)))
    firsts = np.unique(dataset.train.labels, return_index=True)[1]
    selection = patterns.select_patterns(replace(dataset, train=dataset.train.subset(firsts)), config)
    assert hkr.certify(selection.network, dataset.test.inputs()).prediction.tolist() == [*dataset.test.labels]
