import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from torch import nn

import hkr
from hkr.errors import InputError


def test_a_linear_models_radius_is_its_distance_to_the_plane():
    layer = nn.Linear(2, 1)
    layer.weight.data, layer.bias.data = torch.tensor([[3.0, 4]]), torch.tensor([-5.0])
    result = hkr.certify(layer, np.array([[3.0, 4], [0, 0], [1, 0.5]]))
    assert (result.prediction.tolist(), result.score.tolist(), result.norm) == ([1, 0, 0], [20, -5, 0], "l2")
    assert result.radius.tolist() == pytest.approx([4, 1, 0])
    assert (result.radius <= torch.tensor([4, 1, 0])).all()


def test_nearest_prototype_radii_are_the_distances_to_the_bisectors():
    torch.manual_seed(0)
    prototypes, x = torch.randn(6, 3, dtype=torch.float64), torch.randn(50, 3, dtype=torch.float64)
    layer = nn.Linear(3, 6).double()
    layer.weight.data, layer.bias.data = prototypes, -prototypes.square().sum(1) / 2
    squares = torch.cdist(x, prototypes).square()
    least, nearest = squares.min(1)
    to_bisectors = (squares - least[:, None]) / (2 * torch.cdist(prototypes, prototypes)[nearest])
    result = hkr.certify(layer, x)
    assert torch.equal(result.prediction, nearest)
    torch.testing.assert_close(result.radius, to_bisectors.scatter(1, nearest[:, None], math.inf).amin(1))


def test_without_a_linear_head_the_gap_is_divided_by_root_two():
    result = hkr.certify(nn.ReLU(), [[5.0, 2, 1], [1, 1, 0]])
    assert result.radius.tolist() == pytest.approx([3 / math.sqrt(2), 0])
    assert result.score.tolist() == [5, 1]


@pytest.mark.parametrize("seed", range(20))
def test_cancellation_in_the_score_does_not_inflate_the_radius(seed):
    torch.manual_seed(seed)
    layer, x = nn.Linear(40, 1).double(), 1e12 * torch.randn(1, 40, dtype=torch.float64)
    layer.bias.data = 1e-3 - (x @ layer.weight.data.T)[0]
    weights = [Fraction(w) for w in layer.weight[0].tolist()]
    score = sum(w * Fraction(v) for w, v in zip(weights, x[0].tolist(), strict=True)) + Fraction(
        layer.bias.item()
    )
    assert Fraction(hkr.certify(layer, x).radius.item()) ** 2 * sum(w * w for w in weights) <= score**2


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("constraint", ["orthogonal", "bjorck", "none"])
def test_no_direction_flips_a_prediction_inside_its_radius(classes, constraint):
    torch.manual_seed(classes)
    network = hkr.freeze(hkr.nn.build_network("D8-D8", (2,), classes, constraint=constraint)).double()
    x = 3 * torch.randn(100, 2, dtype=torch.float64)
    result, angles = hkr.certify(network, x), torch.linspace(0, 2 * math.pi, 360, dtype=torch.float64)
    circles = x[:, None] + result.radius[:, None, None] * torch.stack([angles.cos(), angles.sin()], 1)
    moved = hkr.certify(network, circles.flatten(0, 1)).prediction.view(100, -1)
    assert (moved == result.prediction[:, None]).all()


def test_autocast_and_inference_mode_change_nothing():
    torch.manual_seed(0)
    network, x = hkr.nn.build_network("C4-D8", (1, 6, 6), 3), torch.randn(9, 1, 6, 6)
    expected = hkr.certify(network, x)
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
        assert torch.equal(hkr.certify(network, x).radius, expected.radius)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_sample_that_is_not_finite_is_named(value):
    x = torch.zeros(3000, 1000)
    x[2500, 7] = value
    with pytest.raises(InputError, match="Sample 2500"):
        hkr.certify(hkr.nn.Linear(1000, 1), x)


def test_an_empty_batch_gives_an_empty_certificate():
    assert hkr.certify(hkr.nn.Linear(3, 4), torch.zeros(0, 3)).radius.shape == (0,)


def test_a_probability_is_not_taken_for_a_signed_score():
    with pytest.raises(ValueError, match="Sigmoid"):
        hkr.certify(nn.Sequential(nn.Linear(2, 1), nn.Sigmoid()), torch.zeros(1, 2))
    with pytest.raises(ValueError, match="Sigmoid"):
        hkr.certify(nn.Sequential(nn.Conv2d(1, 1, 1), nn.Sigmoid(), nn.AvgPool2d(2)), torch.zeros(1, 1, 2, 2))
