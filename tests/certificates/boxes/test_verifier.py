"""Verdicts against an exact solver, exhaustive grids and closed forms."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from torch import nn

import hkr
from hkr import ops
from hkr.certificates import Certifier
from hkr.certificates.boxes import Allowed, Verifier, search
from hkr.certificates.boxes.margins import Margins
from hkr.errors import InputError


def dense(weight, bias):
    layer = nn.Linear(len(weight[0]), len(weight)).double().requires_grad_(False)
    layer.weight.copy_(torch.tensor(weight, dtype=torch.float64))
    layer.bias.copy_(torch.tensor(bias, dtype=torch.float64))
    return layer


def tiny(inputs, activation, outputs=1, width=6, seed=0):
    """Its classes are about equally common."""
    torch.manual_seed(seed)
    layers = (
        nn.Linear(inputs, width),
        activation(),
        nn.Linear(width, width),
        activation(),
        nn.Linear(width, outputs),
    )
    network = nn.Sequential(*layers).double().requires_grad_(False)
    network[-1].bias -= network(torch.randn(200, inputs, dtype=torch.float64)).median(0).values
    return network


def table_model(columns, seed):
    torch.manual_seed(seed)
    knots = torch.linspace(-2, 2, 5).repeat(columns, 1)
    ramps = torch.arange(columns).repeat_interleave(4), knots[:, :-1].flatten(), knots[:, 1:].flatten()
    curves = ops.Curves(*ramps, torch.randn(2, 4 * columns))
    network = nn.Sequential(curves, *tiny(2 * columns, ops.HalfAbs, seed=seed)).double()
    network[-1].bias -= network(torch.rand(200, columns, dtype=torch.float64)).median()
    return network


def exact_least(network, sign, lower, upper, big=50.0):
    """Of sign·score, for two hidden ReLU layers. The variables: x, each layer's outputs and switches."""
    count = len(lower) + 4 * network[0].out_features
    blocks = np.split(np.eye(count), np.arange(len(lower), count, network[0].out_features))
    constraints, before = [], blocks[0]
    for layer, after, on in zip(network[0:4:2], blocks[1::2], blocks[2::2], strict=True):
        excess, bias = after - layer.weight.numpy() @ before, layer.bias.numpy()
        constraints += [LinearConstraint(excess, bias), LinearConstraint(excess + big * on, ub=bias + big)]
        constraints, before = [*constraints, LinearConstraint(after - big * on, ub=0)], after
    switches = (blocks[2] + blocks[4]).sum(0)
    low, high = np.zeros(count), np.where(switches, 1, big)
    low[: len(lower)], high[: len(lower)] = lower, upper
    cost = sign * network[4].weight.numpy()[0] @ before
    found = milp(cost, constraints=constraints, integrality=switches, bounds=Bounds(low, high))
    return found.fun + sign * network[4].bias.item()


def assert_counterexamples_hold(network, result, lower, upper):
    broken = torch.from_numpy(result.verdict == "broken")
    points = result.counterexample[broken]
    assert ((lower[broken] <= points) & (points <= upper[broken])).all()
    assert (hkr.certify(network, points).prediction != result.prediction[broken]).all()
    assert result.counterexample[~broken].isnan().all()


@pytest.mark.parametrize(("inputs", "side"), [(2, 0.6), (4, 0.4)])
def test_verdicts_are_those_of_an_exact_solver(inputs, side):
    network = tiny(inputs, nn.ReLU, seed=inputs)
    x = torch.randn(24, inputs, dtype=torch.float64)
    result = hkr.verify(network, x - side, x + side)
    signs = 2 * result.prediction.numpy() - 1
    least = np.array(
        [exact_least(network, s, c - side, c + side) for s, c in zip(signs, x.numpy(), strict=True)]
    )
    assert list(result.verdict) == list(np.where(least > 0, "proved", "broken"))
    assert {"proved", "broken"} == set(result.verdict)
    assert_counterexamples_hold(network, result, x - side, x + side)


@pytest.mark.parametrize(
    "activation", [ops.HalfAbs, ops.MaxMin, ops.GroupSort, ops.FullSort, nn.Tanh, nn.GELU]
)
def test_no_point_of_a_fine_grid_contradicts_a_proof(activation):
    network = tiny(2, activation, outputs=3)
    x, sides = torch.randn(60, 2, dtype=torch.float64), torch.rand(60, 2, dtype=torch.float64) / 2
    result = hkr.verify(network, x - sides, x + sides)
    grid = torch.cartesian_prod(*[torch.linspace(-1, 1, 41, dtype=torch.float64)] * 2)
    classes = network((x[:, None] + sides[:, None] * grid).flatten(0, 1)).argmax(1).view(60, -1)
    is_stable = (classes == result.prediction[:, None]).all(1).numpy()
    assert is_stable[result.verdict == "proved"].all() and (result.verdict[~is_stable] == "broken").all()
    assert (result.verdict == "proved").sum() >= 0.9 * is_stable.sum() > 0
    assert_counterexamples_hold(network, result, x - sides, x + sides)


@pytest.mark.parametrize("seed", range(3))
def test_free_categories_are_decided_as_by_listing_them(seed):
    network, groups = table_model(8, seed), [[1, 2, 3], [5, 6]]
    lower = 2 * torch.randn(80, 8, dtype=torch.float64)
    upper = lower + torch.tensor([0.5, 0, 0, 0, 0, 0, 0, 0])
    lower[:, [1, 2, 3, 5, 6]], upper[:, [1, 2, 3, 5, 6]] = 0, 1
    verifier = Verifier(Certifier(network, (8,)))
    result, is_stable = verifier(lower, upper, groups=groups), np.ones(80, bool)
    for chosen in itertools.product(*([[], *([i] for i in group)] for group in groups)):
        low, high = lower.clone(), upper.clone()
        high[:, [1, 2, 3, 5, 6]] = 0
        low[:, sum(chosen, [])] = high[:, sum(chosen, [])] = 1
        is_stable &= verifier(low, high, classes=result.prediction).verdict == "proved"
    assert list(result.verdict) == list(np.where(is_stable, "proved", "broken"))
    assert 0 < is_stable.sum() < 80
    assert_counterexamples_hold(network, result, lower, upper)
    for group in groups:
        values = result.counterexample[~is_stable][:, group]
        assert ((values == 0) | (values == 1)).all() and (values.sum(1) <= 1).all()


def test_a_category_is_not_broken_between_its_values():
    dips_at_a_half = nn.Sequential(dense([[1.0]], [-0.5]), ops.Abs(), dense([[1.0]], [-0.1]))
    verifier = Verifier(Certifier(dips_at_a_half, (1,)))
    assert verifier([[0]], [[1]], classes=[1], groups=[[0]]).verdict[0] == "proved"
    assert verifier([[0]], [[1]], classes=[1]).verdict[0] == "broken"


def test_what_is_allowed_restricts_counterexamples_and_never_the_proof():
    dips_near_7 = nn.Sequential(dense([[1.0]], [-7.0]), ops.Abs(), dense([[1.0]], [-0.1]))
    verifier = Verifier(Certifier(dips_near_7, (1,)))

    def decide(**allowed):
        result = verifier([[0.0]], [[100.0]], classes=[1], allowed=Allowed(**allowed))
        return result.verdict[0], result.counterexample.item()

    assert decide(step=1.0) == decide(step=2.0, offset=1.0) == ("broken", 7.0)
    assert decide(step=2.0)[0] == decide(upper=6.0)[0] == decide(lower=200.0)[0] == "undecided"
    assert decide(confirm=lambda samples, points: samples < 0)[0] == "undecided"
    assert 7.05 <= decide(lower=7.05)[1] < 7.1
    for allowed in Allowed(lower=7.08), Allowed(upper=6.92):  # float32 rounds both outward
        result = verifier(torch.zeros(1, 1), torch.full((1, 1), 100.0), classes=[1], allowed=allowed)
        assert allowed.lower <= result.counterexample.item() <= allowed.upper


def test_a_linear_model_is_decided_exactly():
    torch.manual_seed(0)
    network, x = nn.Linear(200, 1).double().requires_grad_(False), torch.randn(100, 200, dtype=torch.float64)
    sides = network(x).abs() / network.weight.abs().sum()
    assert set(hkr.verify(network, x - sides * (1 - 1e-6), x + sides * (1 - 1e-6)).verdict) == {"proved"}
    assert set(hkr.verify(network, x - sides * (1 + 1e-6), x + sides * (1 + 1e-6)).verdict) == {"broken"}


def test_rounding_never_decides():
    """The least score of each box is within a few roundings of 0, and rational arithmetic gives its sign."""
    weight, generator = [0.1, -0.7, 1e8 / 3], np.random.default_rng(0)
    for lower in generator.normal(size=(30, 3)):
        upper = lower + generator.random(3)
        least = sum(
            Fraction(w) * Fraction(x) for w, x in zip(weight, [lower[0], upper[1], lower[2]], strict=True)
        )
        verdict = hkr.verify(
            dense([weight], [-float(least)]), lower[None], upper[None], classes=[1], budget=20
        ).verdict[0]
        assert verdict != ("broken" if least > Fraction(float(least)) else "proved")


def test_a_tie_or_an_overflow_is_not_proved():
    network = nn.Sequential(dense([[1e100], [-1e100]], [0, 0]), nn.ReLU(), dense([[1.0, 1.0]], [0.0]))
    result = hkr.verify(
        network, [[-1.0], [0.0], [-1.0]], [[1.0], [0.0], [1e308]], classes=[1, 1, 1], budget=500
    )
    assert "proved" not in result.verdict


@pytest.mark.parametrize("budget", [1, 60, None])
def test_a_verdict_depends_on_neither_its_batch_nor_the_callers_mode(budget):
    verifier, x = Verifier(Certifier(table_model(4, 0), (4,)), budget=budget), torch.randn(30, 4)
    sides = 2 * torch.rand(30, 4) * (torch.rand(30, 4) < 0.7)
    with torch.inference_mode(), torch.autocast("cpu"):
        whole = verifier(x - sides, x + sides)
    alone = [verifier((x - sides)[[i]], (x + sides)[[i]]) for i in range(30)]
    assert [each.verdict[0] for each in alone] == list(whole.verdict)
    assert whole.counterexample.dtype == torch.float32
    assert ("undecided" in whole.verdict) == (budget is not None)


def test_bounds_on_scores_and_margins_hold():
    network, x = tiny(3, ops.HalfAbs, outputs=4), torch.randn(20, 3, dtype=torch.float64)
    verifier, classes = Verifier(Certifier(network, (3,))), torch.arange(20) % 4
    low, high = verifier.score_bounds(x - 0.1, x + 0.1)
    points = x + 0.1 * (4 * torch.rand(500, 20, 3, dtype=torch.float64) - 2).clamp(-1, 1)
    scores = network(points.flatten(0, 1)).view(500, 20, 4)
    assert ((low <= scores) & (scores <= high)).all()
    assert (high - low).mean() < 1.2 * (scores.amax(0) - scores.amin(0)).mean()
    margins = scores[:, torch.arange(20), classes, None] - scores
    assert (verifier.margin_bounds(x - 0.1, x + 0.1, classes) <= margins).all()


def test_no_boxes_give_no_verdicts():
    result = hkr.verify(tiny(2, nn.ReLU), torch.zeros(0, 2), torch.zeros(0, 2))
    assert result.verdict.shape == (0,) and result.counterexample.shape == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"upper": [[1, 1], [1, -1]]}, "Box 1 has a lower end over"),
        ({"upper": [[1, 1], [1, np.nan]]}, "Box 1 has a NaN"),
        ({"upper": [[1, 1]]}, "shapes"),
        ({"classes": [0, 2]}, "from 0 to 1"),
        ({"classes": ["no", "yes"]}, "from 0 to 1"),
        ({"groups": [[0], [0, 1]]}, "separate"),
        ({"groups": [[0, 1]], "upper": [[1, 1], [1, 0.5]]}, "Box 1 has a group that is not one-hot"),
    ],
)
def test_bad_boxes_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Verifier(Certifier(tiny(2, nn.ReLU), (2,)))(
            **{"lower": np.zeros((2, 2)), "upper": np.ones((2, 2))} | arguments
        )


def test_with_many_sides_it_proves_more_than_the_ball_and_nothing_that_the_solver_refutes():
    network = tiny(24, nn.ReLU)
    x = torch.randn(30, 24, dtype=torch.float64)
    result = hkr.verify(network, x - 0.15, x + 0.15, budget=1000)
    signs = 2 * result.prediction.numpy() - 1
    is_stable = np.array(
        [exact_least(network, s, c - 0.15, c + 0.15) > 0 for s, c in zip(signs, x.numpy(), strict=True)]
    )
    assert is_stable[result.verdict == "proved"].all() and not is_stable[result.verdict == "broken"].any()
    assert (result.verdict == "proved").sum() > (hkr.certify(network, x).radius > 0.15 * 24**0.5).sum()
    assert (result.verdict == "undecided").sum() <= 3


def test_a_sum_of_curves_is_bounded_exactly():
    torch.manual_seed(0)
    network = nn.Sequential(table_model(20, 0)[0], nn.Linear(40, 1)).double().requires_grad_(False)
    low, high = Verifier(Certifier(network, (20,))).score_bounds(-torch.ones(1, 20), 2 * torch.ones(1, 20))
    at_knots = torch.stack([network(knot * torch.eye(20).double())[:, 0] for knot in (-1, 0, 1, 2)])
    changes, at_zero = at_knots - at_knots[1], at_knots[1, 0]
    assert low.item() == pytest.approx(at_zero + changes.amin(0).sum())
    assert high.item() == pytest.approx(at_zero + changes.amax(0).sum())


@pytest.mark.parametrize("inputs", [2, 20])
@pytest.mark.parametrize("activation", [nn.ReLU, ops.MaxMin])
def test_bounds_hold_in_rational_arithmetic_where_large_values_cancel(inputs, activation):
    network = tiny(inputs, activation)
    x = 1e9 * torch.randn(inputs, dtype=torch.float64)
    network[0].bias -= network[0](x)
    lower = x + torch.randn(6, inputs)
    upper = lower + torch.tensor([0, 0, 1e-6, 1e-6, 1, 1])[:, None]
    low, high = Verifier(Certifier(network, (inputs,))).score_bounds(lower, upper)
    exact = np.vectorize(Fraction)
    for ends in lower, upper:
        values = exact(ends.numpy())
        for layer in network:
            if isinstance(layer, nn.Linear):
                values = values @ exact(layer.weight.numpy()).T + exact(layer.bias.numpy())
            elif isinstance(layer, nn.ReLU):
                values = np.maximum(values, 0)
            else:
                values = np.hstack([np.maximum(*np.hsplit(values, 2)), np.minimum(*np.hsplit(values, 2))])
        assert (exact(low.numpy()) <= values).all() and (values <= exact(high.numpy())).all()
    assert (high - low)[0] < 0.01


def test_the_parts_of_one_box_wait_when_they_grow_too_many(monkeypatch):
    network, x = tiny(2, nn.ReLU), torch.randn(12, 2, dtype=torch.float64)
    expected, sizes, relaxed = hkr.verify(network, x - 1, x + 1).verdict, [], Margins.relaxed
    monkeypatch.setattr(search, "_WAITING_VALUES", 2)
    monkeypatch.setattr(Margins, "relaxed", lambda *call: sizes.append(len(call[1])) or relaxed(*call))
    assert list(hkr.verify(network, x - 1, x + 1).verdict) == list(expected)
    sizes.clear()
    assert hkr.verify(dense([[0.0, 0.0]], [0.0]), x[:1], x[:1] + 1, budget=100).verdict[0] == "undecided"
    assert max(sizes) == 2
