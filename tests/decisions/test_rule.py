import numpy as np
import pytest
import torch
from torch import nn

import hkr
from hkr.certificates import Certifier
from hkr.data import ArrayPreprocessing, Dataset, Samples
from hkr.decisions.calibration import Calibration
from hkr.decisions.rule import at_least_cost, describe_decision, log_costs
from hkr.decisions.settings import DecisionKeys, SetKeys
from hkr.errors import InputError
from hkr.fit.deciding import deciding_model
from hkr.schema import parse

X = torch.randn(500, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def decided(model, calibration, classes, **keys):
    costs = log_costs(parse(DecisionKeys, keys), classes)
    model, calibration = at_least_cost(model, (2,), calibration, costs)
    return Certifier(model, (2,))(X), calibration, model


@pytest.mark.parametrize("threshold", [0.2, "{no:0.8}", {"YES": 0.2}])
def test_a_threshold_moves_the_boundary_and_the_radii_but_no_probability(linear, threshold):
    before = Calibration(3.0, torch.tensor([-0.4], dtype=torch.float64))
    result, after, _ = decided(linear([1, 0]), before, ["no", "yes"], threshold=threshold)
    chances = torch.sigmoid(3 * (X[:, 0] - 0.4))
    torch.testing.assert_close(after.probabilities(result.scores)[:, 1], chances)
    assert result.prediction.equal((chances > 0.2).long())
    torch.testing.assert_close(result.radius, (X[:, 0] - 0.4 - np.log(0.2 / 0.8) / 3).abs())
    assert describe_decision(after, ["no", "yes"]).endswith(
        "'yes' where the probability of that class is above 0.2."
    )


def test_costs_give_the_least_expected_cost_and_replace_earlier_ones():
    torch.manual_seed(0)
    network, classes = nn.Sequential(nn.Linear(2, 3), nn.Softmax(1)), ["a", "b", "c"]
    before = Calibration(2.0, torch.tensor([0.1, -0.3, 0.2], dtype=torch.float64))
    chances = before.probabilities(hkr.certify(network, X).scores)
    _, between, model = decided(network, before, classes, costs={"a": 50})
    result, after, _ = decided(model, between, classes, costs="{b: 4, c: 0.5}")
    cost_of_answer = (chances * torch.tensor([1, 4, 0.5])) @ (1 - torch.eye(3, dtype=torch.float64))
    assert result.prediction.equal(cost_of_answer.argmin(1)) and len(result.prediction.unique()) > 1
    torch.testing.assert_close(after.probabilities(result.scores), chances)


def test_probabilities_are_for_the_natural_frequencies_despite_thinning_and_an_outlier(linear):
    rng = np.random.default_rng(0)
    y = (rng.random(12_000) < 0.1).astype(int)
    x = rng.normal(size=(12_000, 2)) + (2 * y[:, None] - 1) * [1, 0]
    x[y.argmax(), 0] = -9999
    samples = Samples(x, y)
    dataset = Dataset(samples, samples, samples, ("no", "yes"), ArrayPreprocessing(shape=(2,)))
    model, calibration = deciding_model(linear([5, 0]), dataset, DecisionKeys())
    bayes = torch.sigmoid(2 * X[:, 0] + np.log(0.1 / 0.9))
    assert (calibration.probabilities(model(X))[:, 1] - bayes).abs().max() < 0.04


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"threshold": 1}, "threshold: '1' is not a number above 0 and below 1"),
        ({"threshold": "nan"}, "threshold: 'nan' is not"),
        ({"threshold": True}, "threshold: 'True' is not"),
        ({"threshold": {"a": 0.2, "b": 0.3}}, "threshold: name one class"),
        ({"threshold": 0.5}, "threshold is for two classes, and there are 3"),
        ({"threshold": 0.5, "costs": {"a": 2}}, "threshold and costs both"),
        ({"costs": {"a": 0}}, "costs: '0' is not a finite number above 0"),
        ({"costs": [1, 5]}, "costs: it names no class"),
        ({"costs": "{a:2,a:3}"}, "costs: the class 'a' is given twice"),
        ({"costs": {"a": 2, "A": 3}}, "costs: the class 'a' is given twice"),
        ({"costs": {"frawd": 2}}, "costs: there is no class 'frawd'. Did you mean 'fraud'"),
        ({"coverage": 95}, "coverage: '95' is not"),
        ({"coverage_radius": -1}, "coverage_radius=-1 should be"),
    ],
)
def test_a_bad_value_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        log_costs(parse(SetKeys, keys), ["a", "b", "fraud"])
