"""DeepFool, PGD, counterfactuals and `judge`, against the closed forms of linear models."""

import pytest
import torch
from torch import nn

from hkr.attacks import counterfactuals, deepfool_attack, judge, pgd_attack
from hkr.attacks.scores import as_logits
from hkr.attacks.verdict import l2, linf
from hkr.errors import InputError

ATTACKS = [deepfool_attack, lambda model, x, y, **keys: pgd_attack(model, x, y, 0.5, **keys)]


def linear_problem(outputs):
    torch.manual_seed(outputs)
    model, x = nn.Linear(12, outputs), torch.rand(40, 12)
    return model, x, as_logits(model(x)).argmax(dim=1)


def exact_distance(model, x, y, dual_norm):
    logits, rows = as_logits(model(x)).detach().double(), as_logits(model.weight.T).T.detach()
    gaps = logits.gather(1, y[:, None]) - logits
    return (gaps / (rows[y][:, None] - rows).norm(p=dual_norm, dim=2)).nan_to_num(torch.inf).amin(dim=1)


@pytest.mark.parametrize("outputs", [1, 2, 5])
def test_deepfool_lands_just_past_the_nearest_boundary(outputs):
    model, x, y = linear_problem(outputs)
    result = judge(model, x, y, deepfool_attack(model, x, y))
    exact = exact_distance(model, x, y, 2)
    assert ((exact < result.distance) & (result.distance < 1.021 * exact + 2e-4)).all()


def test_deepfool_follows_a_weak_rival_whose_boundary_is_the_nearest():
    slopes, scores = torch.tensor([0.0, 1, 1, 1, 1, 100]), torch.tensor([0.0, -1, -2, -3, -4, -10])
    found = deepfool_attack(lambda z: z * slopes + scores, torch.zeros(1, 6), torch.tensor([0]))
    assert found[0].tolist() == pytest.approx([0, 0, 0, 0, 0, 0.102], abs=1e-3)


@pytest.mark.parametrize(("norm", "distance", "dual_norm"), [("l2", l2, 2), ("linf", linf, 1)])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_pgd_fools_exactly_the_samples_within_reach_even_of_a_confident_model(
    norm, distance, dual_norm, scale
):
    model, x, y = linear_problem(1)
    exact = exact_distance(model, x, y, dual_norm)
    eps = float(exact.sort().values[19:21].mean())
    attacked = pgd_attack(lambda z: scale * model(z), x, 2 * y - 1, eps, norm, random_start=False)
    assert torch.equal(judge(model, x, y, attacked).fooled, exact < eps)
    assert distance(x, attacked).max() <= eps


@pytest.mark.parametrize("eps", [1e-6, 0.01, 3.0])
@pytest.mark.parametrize(("norm", "distance"), [("l2", l2), ("linf", linf)])
def test_pgd_stays_in_the_ball_and_the_bounds_despite_rounding(eps, norm, distance):
    model, x, y = linear_problem(5)
    attacked = pgd_attack(model, x, y, eps, norm, bounds=(0, 1), steps=5)
    assert 0 < distance(x, attacked).max() <= eps
    assert attacked.min() >= 0 and attacked.max() <= 1


@pytest.mark.parametrize("attack", ATTACKS)
def test_attacks_work_in_inference_mode_and_leave_the_model_as_it_was(attack):
    model = nn.Sequential(nn.Linear(12, 8), nn.BatchNorm1d(8), nn.Dropout().eval(), nn.Linear(8, 3))
    model[0].bias.requires_grad_(False)
    with torch.inference_mode():
        x, y = torch.rand(9, 12), torch.arange(9) % 3
        assert judge(model, x, y, attack(model, x, y)).fooled.any()
    assert [layer.training for layer in model] == [True, True, False, True]
    assert [p.requires_grad for p in model.parameters()] == [True, False, True, True, True, True]
    assert all(p.grad is None and p.dtype == torch.float32 for p in model.parameters())
    assert model[1].num_batches_tracked == 0


@pytest.mark.parametrize("attack", ATTACKS)
def test_misclassified_samples_and_zero_gradients_have_no_distance(attack):
    model = nn.Sequential(nn.ReLU(), nn.Linear(1, 1))
    nn.init.ones_(model[1].weight), nn.init.constant_(model[1].bias, -1)
    x, y = torch.tensor([[0.9], [2.0], [-5.0]]), torch.tensor([-1, -1, -1])
    result = judge(model, x, y, attack(model, x, y))
    assert result.outcome == ["fooled", "misclassified", "no answer"]
    assert result.distance.isnan().tolist() == [False, True, True]


def test_a_point_on_the_boundary_or_not_finite_fools_nothing():
    attacked = torch.tensor([[0.0], [torch.nan], [-torch.inf], [-1e-30]])
    result = judge(nn.Identity(), torch.ones(4, 1), torch.ones(4), attacked)
    assert result.outcome == ["failed", "failed", "failed", "fooled"]


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(("value", "message"), [(2, "Sample 3 lies outside"), (torch.nan, "Sample 3 is not")])
def test_a_bad_sample_is_named(attack, value, message):
    model, x, y = linear_problem(1)
    x[3, 0] = value
    with pytest.raises(InputError, match=message):
        attack(model, x, y, bounds=(0, 1))


def test_a_counterfactual_is_the_papers_formula():
    model, x, _ = linear_problem(1)
    torch.testing.assert_close(counterfactuals(model, x, c=1.5).examples, x - 1.5 * model(x) * model.weight)


@pytest.mark.parametrize("outputs", [1, 5])
def test_the_default_counterfactual_swaps_the_two_best_scores_of_a_linear_model(outputs):
    model, x, _ = linear_problem(outputs)
    result = counterfactuals(model, x)
    top = as_logits(model(x)).topk(2)
    after = as_logits(model(result.examples)).gather(1, top.indices)
    torch.testing.assert_close(after.diff(), -top.values.diff())
    assert result.flipped.all()
