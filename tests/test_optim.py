import pytest
import torch

import hkr
from hkr.optim import polar_factor


def test_the_polar_factor_keeps_the_singular_vectors_and_evens_the_values():
    torch.manual_seed(0)
    matrix = torch.randn(1, 6, 20, dtype=torch.float64)
    u, _, vh = torch.linalg.svd(matrix[0], full_matrices=False)
    core = u.T @ polar_factor(matrix)[0] @ vh.T
    torch.testing.assert_close(core, core.diag().diag())
    assert ((core.diag() > 0.6) & (core.diag() < 1.25)).all()


@pytest.mark.parametrize("polar_dtype", [None, torch.bfloat16])
def test_the_trained_network_stays_the_one_that_freezes(polar_dtype):
    torch.manual_seed(0)
    network, y = hkr.nn.build_network("C6-U-C4-D24-D24", (1, 4, 4), 2), torch.arange(64) % 2
    x = torch.randn(64, 1, 4, 4) + y.view(-1, 1, 1, 1)
    optimizer = hkr.Muon(network, lr=0.05, polar_dtype=polar_dtype)
    for _ in range(60):
        optimizer.zero_grad()
        with optimizer.trusted():
            hkr.HingeKRLoss()(network(x), y).backward()
        optimizer.step()
    with optimizer.trusted():
        torch.testing.assert_close(network(x), hkr.freeze(network)(x), atol=5e-3, rtol=5e-3)
    assert (hkr.certify(network, x).prediction == y).float().mean() > 0.95


def test_layers_keep_their_constraint_outside_the_trusted_block():
    layer = hkr.nn.Linear(4, 4)
    with hkr.Muon(layer).trusted():
        layer.weight.data *= 40
        assert hkr.lipschitz_bound(layer, (4,)) == pytest.approx(1, abs=1e-6)
    assert layer(torch.eye(4)).norm(dim=1).tolist() == pytest.approx([1] * 4)


def test_it_reaches_the_w1_of_a_translation():
    torch.manual_seed(0)
    network, points = hkr.nn.build_network("D16", (5,), 2), torch.randn(50, 5)
    x, y = torch.cat([points, points + torch.tensor([3.0, 4, 0, 0, 0])]), torch.arange(100) // 50
    optimizer = hkr.Muon(network, lr=0.03, vector_scale=3)
    for _ in range(150):
        optimizer.zero_grad()
        hkr.KRLoss()(network(x), y).backward()
        optimizer.step()
    assert -5 - 1e-4 <= hkr.KRLoss()(hkr.freeze(network)(x), y) <= -4.9
