import numpy as np
import pytest
import torch

import hkr
from hkr.fit.selection import Problem, make_folds, select


def rows(count, seed, columns=4):
    return torch.randn(count, columns, generator=torch.Generator().manual_seed(seed))


def selected(x, y, **settings):
    return select(Problem(x, y, **settings), make_folds(y.numpy()))


def test_a_linear_rule_gets_about_its_true_radii():
    x, new = rows(200, 0), rows(500, 1)
    certificate = hkr.certify(selected(x, (x[:, 0] > 0).long()).network, new)
    assert (certificate.prediction == (new[:, 0] > 0)).float().mean() > 0.95
    assert certificate.radius.mean().item() == pytest.approx(new[:, 0].abs().mean().item(), rel=0.1)


def test_a_band_among_noise_columns_is_found_whatever_the_unit():
    x, new = rows(300, 0, 12), rows(500, 1, 12)
    network = selected(1000 * x, (x[:, 0].abs() > 0.7).long()).network
    assert (hkr.certify(network, 1000 * new).prediction == (new[:, 0].abs() > 0.7)).float().mean() > 0.93
    assert hkr.lipschitz_bound(network, (12,)) == pytest.approx(1, abs=0.05)


def test_one_stray_cell_does_not_hide_its_column():
    x, new = rows(200, 0, 2), rows(500, 1, 2)
    y, x[0, 0] = (x[:, 0] > 0).long(), 999_999
    mean, spread = x.mean(0), x.std(0)
    prediction = hkr.certify(selected((x - mean) / spread, y).network, (new - mean) / spread).prediction
    assert (prediction == (new[:, 0] > 0)).float().mean() > 0.93


def test_probabilities_are_those_of_the_natural_frequencies():
    def chances(x):
        return (1.5 * x[:, 0] - 2.5).sigmoid()

    x, new = rows(500, 0, 2), rows(2000, 1, 2)
    selection = selected(x, chances(x).bernoulli(generator=torch.Generator().manual_seed(2)).long())
    assert ((selection.scale * selection.network(new)[:, 0]).sigmoid() - chances(new)).abs().mean() < 0.05


def test_it_repeats_and_leaves_the_global_generators_alone():
    x = rows(12, 0)
    y, before = torch.arange(12) % 3, (torch.get_rng_state(), np.random.get_state()[1].copy())
    with torch.no_grad():
        assert torch.equal(selected(x, y).network(x), selected(x, y).network(x))
    assert torch.equal(before[0], torch.get_rng_state()) and (before[1] == np.random.get_state()[1]).all()
