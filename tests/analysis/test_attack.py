import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import hkr
from hkr.analysis import CertificateViolation, attack_run, explain, write_explanations
from hkr.attacks import Attack, accuracy_at, run_attack
from hkr.certificates import Certifier
from hkr.data import ImagePreprocessing, Samples
from hkr.files import read_columns
from hkr.reports.attack import attack_text
from hkr.runs import Run
from hkr.transport import image_distance

SHAPE = (1, 4, 4)
# The score is a quarter of the top half's sum minus the bottom half's, so ‖w‖₂ = 1 and ‖w‖₁ = 4.
WEIGHT = torch.tensor([[0.25] * 8 + [-0.25] * 8])
SCORES = np.array([0.11, -0.21, 0.31, 0.41, -0.51, 0.61])


def run_of(model):
    model = hkr.freeze(model)
    return Run(
        Path("run"), ["down", "=up"], model, Certifier(model, SHAPE), ImagePreprocessing(shape=SHAPE), {}, {}
    )


@pytest.fixture
def run():
    head = nn.Linear(16, 1, bias=False)
    head.weight.data = WEIGHT
    return run_of(nn.Sequential(nn.Flatten(), head))


@pytest.fixture
def samples():
    """The fourth is labelled wrongly, and the last not at all."""
    x = 0.5 + SCORES[:, None] * WEIGHT.numpy()
    return Samples(x.reshape(-1, *SHAPE).astype(np.float32), [1, 0, 1, 0, 0, -1])


@pytest.mark.parametrize(("name", "unit"), [("pgd_l2", 1), ("pgd_linf", 0.25)])
def test_a_linear_model_has_tight_brackets_and_only_fooled_samples_enter_a_mean(
    run, samples, tmp_path, name, unit
):
    attack = Attack(name=name, eps=[0.45 * unit, 0.15 * unit, 0], steps=5)
    attack_run(run, [samples.subset(slice(4)), samples.subset(slice(4, 6))], attack, tmp_path)
    summary, rows = (
        json.loads((tmp_path / "summary.json").read_text()),
        read_columns(tmp_path / "samples.csv"),
    )
    assert rows["outcome"] == ["fooled"] * 3 + ["misclassified", "failed", "failed"]
    assert rows["label"] == ["=up", "down", "=up", "down", "down", ""] and rows["distance"][3:] == [""] * 3
    np.testing.assert_allclose(np.array(rows["radius"], float), np.abs(SCORES) * unit, rtol=1e-5)
    assert [summary[key] for key in ("fooled", "failed", "misclassified", "unlabelled")] == [3, 2, 1, 1]
    assert summary["mean_radius"] < summary["mean_distance"] == pytest.approx(0.21 * unit, rel=0.01)
    for key in ("accuracy", "certified_accuracy"):
        assert [point[key] for point in summary["curve"]] == [5 / 6, 4 / 6, 2 / 6]
    examples = torch.from_numpy(np.load(tmp_path / "examples.npy"))
    assert run.certifier(examples).prediction.tolist() == [0, 1, 0, 1, 0, 1]
    assert torch.equal(examples[3:], samples.inputs()[3:])


def test_a_sample_fooled_at_a_small_radius_stays_fooled_when_a_larger_attack_misses(
    run, samples, monkeypatch
):
    monkeypatch.setattr("hkr.attacks.pgd_attack", lambda _, x, y, eps, *a, **k: 1 - x if eps == 1 else x)
    result = run_attack(run.model, samples.inputs()[:1], torch.tensor([1]), Attack(name="pgd_l2", eps=[2, 1]))
    assert accuracy_at(result, [0.1, 1, 2]) == [1, 0, 0]


@pytest.mark.parametrize("name", ["wasserstein", "sinkhorn"])
def test_wasserstein_attacks_are_certified_by_a_wasserstein_model_alone(run, samples, tmp_path, name):
    attack = Attack(name=name, eps=[0.3, 1], steps=8)
    summary = attack_run(run, [samples], attack, tmp_path).summary
    assert summary["fooled"] and summary["mean_radius"] is summary["curve"][0]["certified_accuracy"] is None

    torch.manual_seed(0)
    covered = run_of(nn.Sequential(hkr.nn.WassersteinEmbedding(SHAPE, 4), hkr.nn.Linear(4, 1)))
    unlabelled = Samples(samples.inputs().numpy())
    findings = attack_run(covered, [unlabelled], attack, tmp_path)
    fooled = ~np.isnan(findings.records.distance)
    exact = image_distance(unlabelled.inputs(), np.load(tmp_path / "examples.npy")).numpy()
    assert fooled.any() and findings.records.distance[fooled] == pytest.approx(exact[fooled])
    assert (findings.records.radius[fooled] <= exact[fooled]).all()
    assert not attack_run(covered, [unlabelled], Attack(name="deepfool"), tmp_path).summary["certified"]


@pytest.mark.parametrize("name", ["deepfool", "pgd_l2", "pgd_linf"])
def test_an_example_inside_a_radius_is_an_error_and_leaves_no_result(run, samples, tmp_path, name):
    run.certifier.gap_bounds = run.certifier.gap_bounds * 0.9
    with pytest.raises(CertificateViolation, match="Sample '0'"):
        attack_run(run, [samples], Attack(name=name, steps=5), tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(CertificateViolation):
        explain(run, samples)


def test_the_default_radii_are_round_and_span_the_distances(run, samples):
    assert Attack(name="pgd_l2").with_eps(run.model, samples.inputs(), None).eps == [
        0.1,
        0.2,
        0.3,
        0.4,
        0.5,
        0.6,
    ]
    assert Attack(name="pgd_linf").with_eps(run.model, samples.inputs(), (0, 1)).eps[-1] == 0.15


def test_an_unreadable_sample_keeps_its_row_and_gets_no_result(run, samples, tmp_path):
    faults = np.array(["", "the image", "", "", "", ""], object)
    damaged = Samples(samples.inputs().numpy(), samples.labels, faults=faults).compared_with(
        run.preprocessing
    )
    batches = [damaged.subset(slice(*ends)) for ends in ((1,), (1, 2), (2, 6))]
    summary = attack_run(run, batches, Attack(name="deepfool"), tmp_path).summary
    assert (summary["unreadable"], summary["fooled"], summary["accuracy"]) == (1, 4, 4 / 6)
    write_explanations([run], batches, tmp_path)
    for table, array in (("samples.csv", "examples.npy"), ("explanations.csv", "flipped.npy")):
        rows = read_columns(tmp_path / table)
        assert "unreadable" in rows["flags"][1] and rows["prediction"][1] == rows["radius"][1] == ""
        assert np.isnan(np.load(tmp_path / array)).any(axis=(1, 2, 3)).tolist() == (faults != "").tolist()


def test_where_the_attack_has_no_answer_only_the_certificate_counts(run, samples, tmp_path, monkeypatch):
    monkeypatch.setattr("hkr.attacks.deepfool_attack", lambda _, x, *a, **k: x)
    summary = attack_run(run, [samples], Attack(name="deepfool", eps=[0.15, 9]), tmp_path).summary
    assert summary["no_answer"] == 5 and [point["accuracy"] for point in summary["curve"]] == [4 / 6, 0]
    assert "No answer for 5 samples" in attack_text(summary)
