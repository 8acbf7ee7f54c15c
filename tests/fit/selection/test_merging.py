import pytest
import torch

import hkr
from hkr.fit.selection.candidates import Candidate, Effort
from hkr.fit.selection.knots import place_knots
from hkr.fit.selection.merging import merge
from hkr.fit.selection.problem import Problem
from hkr.fit.selection.training import train
from hkr.losses import signed_margins

CANDIDATES = {
    "plain": Candidate(0.3, margin=1, lam=25),
    "curves": Candidate(0.1, steepness=5, sparsity=0.5),
    "additive": Candidate(0.3, steepness=5, additive=True),
}


def trained(candidate, classes, members):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(200, 6, generator=generator)
    x[:, 1], x[:, 3], x[:, 4] = x[:, 1] > 0, 7, x[:, 4].round()
    y = (x[:, 0].abs() + x[:, 1] + x[:, 2]).argsort().argsort() * classes // 200
    effort = Effort(steps=15, width=8, curves=2, pieces=8, batch_size=64)
    problem = Problem(x, y, scale=torch.linspace(0.5, 2, 6))
    return train(problem, [candidate], torch.ones(members, 200, dtype=torch.bool), effort, generator), x, y


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", CANDIDATES)
def test_the_chain_is_the_members_mean_and_its_body_has_the_bound_one(name, classes):
    networks, x, _ = trained(CANDIDATES[name], classes, members=3)
    chain = merge(networks)
    torch.testing.assert_close(chain(x), networks(x).mean(0).T, atol=1e-4, rtol=1e-4)
    assert 0.7 < hkr.lipschitz_bound(chain[:-1], (6,)) < 1.01


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", CANDIDATES)
def test_the_radii_that_decide_the_choice_are_the_certified_ones(name, classes):
    networks, x, _ = trained(CANDIDATES[name], classes, members=1)
    certificate, rows = hkr.certify(merge(networks), x), networks.slope_rows()[0]
    radii = signed_margins(networks(x)[0].T, certificate.prediction, rows) / (
        rows.norm() if classes == 2 else 1
    )
    torch.testing.assert_close(radii.double(), certificate.radius, atol=1e-3, rtol=0.02)


def test_a_column_that_is_mostly_zero_gets_knots_among_its_other_values():
    column = torch.cat([torch.zeros(9500), torch.linspace(1, 100, 500)])
    assert len(place_knots(column[:, None], 10).unique()) >= 9
