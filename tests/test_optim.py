import copy
import pickle

import pytest
import torch

import hkr
from hkr.optim import batches
from hkr.optim.matrix_steps import polar_factor


@pytest.mark.parametrize("columns", [12, 20])
def test_the_polar_factor_keeps_the_singular_vectors_and_evens_the_values(columns):
    torch.manual_seed(0)
    matrix = torch.randn(1, 6, columns, dtype=torch.float64)
    u, _, vh = torch.linalg.svd(matrix[0], full_matrices=False)
    core = u.T @ polar_factor(matrix)[0] @ vh.T
    torch.testing.assert_close(core, core.diag().diag())
    assert ((core.diag() > 0.6) & (core.diag() < 1.25)).all()


@pytest.mark.parametrize("rank", [1, 2, 8, 64])
def test_bfloat16_rounding_does_not_blow_up_the_polar_factor_of_a_low_rank(rank):
    torch.manual_seed(rank)
    matrices = torch.randn(20, 64, rank) @ torch.randn(20, rank, 400)
    largest = torch.linalg.matrix_norm(polar_factor(matrices.bfloat16()).float(), ord=2)
    assert ((largest > 0.6) & (largest < 1.5)).all()


@pytest.mark.parametrize("lr", [0.01, 0.1, 0.3])
@pytest.mark.parametrize("shape", [(64, 64), (400, 64), (64, 400)])
def test_weights_stay_orthogonal_under_bfloat16_steps(shape, lr):
    torch.manual_seed(0)
    layer = hkr.nn.Linear(*shape, bias=False)
    optimizer = hkr.Muon(layer, lr=lr, polar_dtype=torch.bfloat16)
    for _ in range(100):
        layer.weight.grad = torch.randn_like(layer.weight)
        optimizer.step()
    assert (torch.linalg.svdvals(layer.weight) - 1).abs().max() < 0.01


def test_the_trained_network_stays_the_one_that_freezes():
    torch.manual_seed(0)
    network, y = hkr.nn.build_network("C6-U-C4-D24-D24", (1, 4, 4), 2), torch.arange(64) % 2
    x = torch.randn(64, 1, 4, 4) + y.view(-1, 1, 1, 1)
    optimizer = hkr.Muon(network, lr=0.05)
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


def test_a_tensor_for_the_rate_gives_the_same_steps_as_a_number():
    def trained(lr):
        torch.manual_seed(0)
        network, x = hkr.nn.build_network("C4-D8", (1, 4, 4), 3), torch.randn(9, 1, 4, 4)
        optimizer = hkr.Muon(network, lr=lr, weight_decay=0.1)
        hkr.HingeKRLoss()(network(x), torch.arange(9) % 3).backward()
        optimizer.step()
        return list(network.parameters())

    torch.testing.assert_close(trained(torch.tensor(0.1)), trained(0.1))


def take_steps(network, optimizer, count=3):
    x = torch.randn(9, 1, 4, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    for _ in range(count):
        optimizer.zero_grad()
        with optimizer.trusted():
            network(x).sin().sum().backward()
        optimizer.step()
    return list(network.parameters())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_of_a_network_with_its_optimiser_trains_on_alike(duplicate):
    torch.manual_seed(0)
    network = hkr.nn.build_network("C4-D8", (1, 4, 4), 3).double()
    optimizer = hkr.Muon(network)
    take_steps(network, optimizer)
    with optimizer.trusted():
        copied, its_optimizer = duplicate((network, optimizer))
    assert not any(constraint.kept_by_optimizer for constraint in its_optimizer.constraints)
    torch.testing.assert_close(take_steps(copied, its_optimizer), take_steps(network, optimizer))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("constraint", ["orthogonal", "none"])
def test_padding_matrices_into_one_batch_changes_no_step(monkeypatch, constraint, classes):
    def trained(affordable):
        monkeypatch.setattr(batches, "AFFORDABLE_PADDING_ON_CPU", affordable)
        torch.manual_seed(0)
        network = hkr.nn.build_network(
            "C4-C6-U-C8-D40-D5", (1, 4, 4), classes, constraint=constraint
        ).double()
        return take_steps(network, hkr.Muon(network))

    torch.testing.assert_close(trained(batches.AFFORDABLE_PADDING_ON_GPU), trained(0), atol=1e-6, rtol=0)
