import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from hkr.decisions.calibration import calibrate
from hkr.fit.selection.problem import Folds, Problem
from hkr.fit.selection.trials import HeldOut


def noisy_scores(rows, seed=0):
    generator = torch.Generator().manual_seed(seed)
    y = (torch.rand(rows, generator=generator) < 0.3).long()
    return torch.randn(rows, 1, generator=generator) + 1.5 * y[:, None], y


def held_out(y, weights=None, **settings):
    everything = torch.ones(1, len(y), dtype=torch.bool)
    return HeldOut(Problem(torch.zeros(len(y), 1), y, weights, **settings), Folds(everything, everything))


def test_calibration_is_logistic_regression_on_the_score():
    scores, y = noisy_scores(5000)
    scale, shifts = calibrate(scores, y, torch.full((5000,), 1 / 5000, dtype=torch.float64))
    reference = LogisticRegression(C=1e6).fit(scores, y)
    assert (scale, scale * shifts.item()) == pytest.approx(
        (reference.coef_.item(), reference.intercept_.item()), 0.01
    )


def test_calibration_stays_in_doubt_when_no_row_is_wrong():
    y = torch.arange(20) % 2
    scale, _ = calibrate(2.0 * y[:, None] - 1, y, torch.full((20,), 0.05, dtype=torch.float64))
    assert torch.tensor(scale).sigmoid() == pytest.approx(11 / 12, abs=1e-3)


def test_the_auc_counts_weights_and_ties():
    scores, y = noisy_scores(300)
    scores, weights = scores.round(), torch.linspace(0.1, 2, 300)
    trial = held_out(y, weights).trial("", [scores], [torch.ones(1, 1)])
    assert trial.auc.value == pytest.approx(roc_auc_score(y, scores, sample_weight=weights))


def test_the_error_of_the_auc_is_its_spread_over_samples():
    aucs = [
        held_out(y).trial("", [z], [torch.ones(1, 1)]).auc
        for z, y in (noisy_scores(200, s) for s in range(60))
    ]
    assert np.mean([auc.parts.norm() for auc in aucs]) == pytest.approx(
        np.std([auc.value for auc in aucs]), 0.25
    )


def test_the_most_robust_of_the_equally_accurate_is_chosen():
    scores, y = noisy_scores(2000)
    held, noise = held_out(y), torch.randn(2000, 1, generator=torch.Generator().manual_seed(1))
    trials = [
        held.trial(name, [scores + blur * noise], [torch.full((1, 1), slope)])
        for name, blur, slope in (("steep", 0, 4.0), ("as good", 0.03, 2.0), ("worse", 1, 0.1))
    ]
    assert held.choose(trials).recipe == "as good"
    assert held_out(y, slack=0.2).choose(trials).recipe == "worse"
