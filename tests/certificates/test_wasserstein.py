import json
import math

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from torch import nn

import hkr
from hkr.attacks import sinkhorn_attack, wasserstein_attack
from hkr.graph import describe, rebuild
from hkr.nn import WassersteinEmbedding
from hkr.ops import MassEmbedding, embedding
from hkr.transport import image_distance


def steepest_pair(layer):
    channels, *size = layer.input_shape
    columns = layer.weight.detach().double().T.reshape(channels, -1, layer.features).numpy()
    return max((pdist(channel) / pdist(np.argwhere(np.ones(size)))).max() for channel in columns)


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_is_the_steepest_of_all_pairs(seed, monkeypatch):
    monkeypatch.setattr(embedding, "_PAIRS_AT_ONCE", 200)
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    shape = (int(random.integers(1, 4)), int(random.integers(1, 9)), int(random.integers(2, 9)))
    layer = (MassEmbedding if seed % 2 else WassersteinEmbedding)(shape, int(random.integers(1, 9)))
    layer = hkr.freeze(layer).double()[0]
    layer.weight.mul_(10 ** random.uniform(-6, 6)).add_(1e6 * (seed % 3))
    assert steepest_pair(layer) <= hkr.lipschitz_bound(layer, shape) <= steepest_pair(layer) * (1 + 1e-9)


def test_the_bound_sees_a_slope_that_no_neighbours_show():
    layer = MassEmbedding((1, 6, 13), 1).double()
    rows, columns = torch.meshgrid(torch.arange(6.0), torch.arange(13.0), indexing="ij")
    layer.weight.data = (5 * rows + 12 * columns).view(1, -1).double()  # steepest from corner to corner
    assert 13 <= hkr.lipschitz_bound(layer, (1, 6, 13)) <= 13 + 1e-8


@pytest.mark.parametrize("bounds", [(0, 1), (-1, 1), (-0.4242, 2.8215), (0.1, 0.7)])
def test_the_embedding_contracts_the_exact_distance(bounds):
    torch.manual_seed(0)
    shape, (low, high) = (3, 5, 7), bounds
    layer = WassersteinEmbedding(shape, 4, bounds)
    x = (torch.rand(20, *shape) ** 8 * (high - low) + low).clamp(low, high)
    x[..., 0, 0] = low
    z = x.flatten(2)[..., torch.randperm(35)].view_as(x)
    bound = hkr.lipschitz_bound(layer, shape)
    assert 0.999 < bound < 1.09
    assert ((layer(x) - layer(z)).norm(dim=1) <= bound * image_distance(x, z, bounds)).all()
    torch.testing.assert_close(hkr.freeze(layer)(x), layer(x))
    assert (hkr.certify(nn.Sequential(layer), x).radius > 0).all()


def test_the_radius_is_exact_for_a_classifier_of_the_centre_of_mass():
    layer = MassEmbedding((1, 1, 9), 1, black=-1.0)
    layer.weight.data = 3 * (torch.arange(9.0) - 4).view(1, 9)
    x = -torch.ones(1, 1, 1, 9)
    x[..., 6:8] = 0.25
    result = hkr.certify(layer, x)
    assert result.norm == "wasserstein" and 2.5 - 1e-9 < result.radius.item() <= 2.5


@pytest.fixture(scope="module", params=[(1, 3, (0, 1)), (3, 2, (-1, 1))], ids=["grey", "colour"])
def trained(request):
    """Blobs whose class is their direction from the centre of the image."""
    channels, classes, (low, high) = request.param
    torch.manual_seed(0)
    y = torch.arange(60) % classes
    centres = torch.view_as_real(torch.polar(torch.ones(60), 2 * math.pi * y / classes))
    centres = 5.5 + 0.8 * centres + 0.15 * torch.randn(60, 2)
    pixels = torch.cartesian_prod(torch.arange(12.0), torch.arange(12.0))
    blobs = (1 - torch.cdist(centres, pixels) / 2.5).clamp(min=0).view(60, 1, 12, 12)
    x = low + (high - low) * blobs * torch.rand(60, channels, 1, 1).clamp(min=0.3)
    embedding = WassersteinEmbedding(x.shape[1:], 8, (low, high), frequencies=6)
    network = nn.Sequential(embedding, hkr.nn.build_network("D8", (8,), classes))
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)
    for _ in range(80):
        optimizer.zero_grad()
        hkr.HingeKRLoss(lam=10, margin=0.3)(network(x), y).backward()
        optimizer.step()
    return hkr.freeze(network).double(), x.double(), y, (low, high)


@pytest.mark.parametrize("attack", [wasserstein_attack, sinkhorn_attack])
def test_no_attack_succeeds_inside_the_radius_but_one_does_near_it(trained, attack):
    network, x, y, bounds = trained
    result = hkr.certify(network, x)
    assert result.prediction.equal(y) and result.radius.median() > 0.3
    for factor, least, most in (0.999, 0, 0), (2.5, 0.5, 1):
        z = attack(network, x, y, factor * result.radius, bounds, window=7, steps=10)
        assert least <= (hkr.certify(network, z).prediction != y).double().mean() <= most


@pytest.mark.parametrize("move", [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -2), (-2, -1)])
def test_no_shift_inside_the_radius_flips_a_prediction(trained, move):
    network, x, y, _ = trained
    share = (0.999 * hkr.certify(network, x).radius / math.hypot(*move)).clamp(max=1)
    shifted = torch.lerp(x, x.roll(move, (2, 3)), share.view(-1, 1, 1, 1))
    assert hkr.certify(network, shifted).prediction.equal(y)


def test_a_blank_image_or_negative_mass_gets_no_radius(trained):
    network, x, _, (low, _) = trained
    x = x[:4].clone()
    x[0] = low
    x[1, 0, 0, 0] = low - 1e-9
    x[2] = (x[2] - low) * 1e308  # its total overflows
    radius = hkr.certify(network, x).radius
    assert radius[:3].tolist() == [0, 0, 0] and radius[3] > 0


def test_it_survives_being_described_as_json(trained):
    network, x, _, _ = trained
    rebuilt = rebuild(json.loads(json.dumps(describe(network))), network.state_dict())
    assert hkr.certify(rebuilt, x).radius.equal(hkr.certify(network, x).radius)


def test_it_is_refused_after_another_layer_or_on_another_shape():
    layer = WassersteinEmbedding((1, 4, 6), 2)
    with pytest.raises(ValueError, match="first layer"):
        hkr.lipschitz_bound(nn.Sequential(nn.ReLU(), layer), (1, 4, 6))
    with pytest.raises(ValueError, match=r"shape \(1, 4, 6\)"):
        hkr.lipschitz_bound(layer, (1, 6, 4))
    for shape in (784,), (1, 1, 1), (3, 4000, 4000):
        with pytest.raises(ValueError, match="takes images"):
            WassersteinEmbedding(shape)
