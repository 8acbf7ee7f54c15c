"""Models and samples as people have them. An attack works on them, or says that it could not."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from hkr import attacks
from hkr.attacks import Attack, NoGradientWarning, accuracy_at, judge, run_attack
from hkr.errors import InputError
from hkr.transport import image_distance
from hkr.transport.window import window_for

NAMES = ["deepfool", "pgd_l2", "pgd_linf", "wasserstein", "sinkhorn"]
MEAN, STD = torch.tensor([0.2, 0.5, 0.7]).view(3, 1, 1), torch.tensor([0.1, 0.25, 0.5]).view(3, 1, 1)


class Around(nn.Module):
    def __init__(self, inner, before=lambda x: x, after=lambda scores: scores):
        super().__init__()
        self.inner, self.before, self.after = inner, before, after

    def forward(self, x):
        return self.after(self.inner(self.before(x)))


def problem(outputs, confidence=1.0):
    torch.manual_seed(outputs)
    x, model = torch.rand(16, 3, 4, 4), nn.Sequential(nn.Flatten(), nn.Linear(48, outputs))
    with torch.no_grad():
        model[1].weight *= confidence
        model[1].bias -= model(x).mean(dim=0)
    return model, x, model(x).argmax(dim=1) if outputs > 1 else (model(x)[:, 0] > 0).long()


def attacked(model, x, y, name, bounds=(0, 1)):
    return run_attack(model, x, y, Attack(name=name, eps=[0.3], steps=5), bounds)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("outputs", "squash"),
    [
        (1, nn.Sigmoid()),
        (1, lambda scores: scores.sigmoid_().squeeze(1)),
        (4, nn.Softmax(dim=1)),
        (4, torch.sigmoid),
    ],
)
def test_probabilities_are_attacked_as_their_logits_however_confident(name, outputs, squash):
    model, x, y = problem(outputs, confidence=1e4)
    expected, result = attacked(model, x, y, name), attacked(Around(model, after=squash), x, y, name)
    assert result.fooled.any() and result.outcome == expected.outcome
    torch.testing.assert_close(result.examples, expected.examples)


@pytest.mark.parametrize(
    ("outputs", "written"),
    [(1, lambda f: torch.cat([1 - f.sigmoid(), f.sigmoid()], 1)), (2, lambda f: f.softmax(1)[:, 1])],
)
def test_two_classes_may_come_as_one_probability_or_two(outputs, written):
    model, x, y = problem(outputs, confidence=1e4)
    assert attacked(lambda z: written(model(z)), x, y, "deepfool").fooled.all()


def test_a_sigmoid_inside_the_network_is_left_alone():
    model, x, y = problem(1)
    assert attacked(Around(model, after=lambda f: 3 * f.sigmoid() - 1.5), x, y, "deepfool").fooled.all()
    shifted = Around(model, after=lambda f: f + 0.5)  # its scores all lie in [0, 1]
    assert attacked(shifted, x, torch.ones(16), "deepfool", None).fooled.all()


@pytest.mark.parametrize("name", NAMES)
def test_a_probability_whose_sigmoid_is_out_of_sight_is_refused_by_name(name):
    model, x, y = problem(1)
    with pytest.raises(InputError, match="Sigmoid"):
        attacked(Around(model, after=lambda f: 1 / (1 + (-f).exp())), x, y, name)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "quantise",
    [lambda x: (x * 255).round() / 255, lambda x: (x * 255).round().byte() / 255, lambda x: x.detach()],
)
def test_no_gradient_is_no_answer_and_never_robustness(name, quantise):
    model, x, y = problem(4)
    with pytest.warns(NoGradientWarning):
        result = attacked(Around(model, before=quantise), x, y, name)
    assert set(result.outcome) <= {"no answer", "fooled"} and accuracy_at(result, [0, 0.3]) == [1, 0]


def test_a_bare_attack_warns_and_judge_gives_no_answer():
    model, x, y = problem(4)
    model = Around(model, before=lambda x: (x * 255).round() / 255)
    with pytest.warns(NoGradientWarning):
        examples = attacks.pgd_attack(model, x, y, 1.0, "linf", (0, 1))
    with pytest.warns(NoGradientWarning):
        assert set(judge(model, x, y, examples).outcome) == {"fooled", "no answer"}


def test_deepfool_that_finds_nothing_shows_no_robustness():
    result = run_attack(lambda z: 2 + z.sin().sum(1), torch.ones(3, 1), [1, 1, 1], Attack(name="deepfool"))
    assert result.outcome == ["no answer"] * 3


@pytest.mark.parametrize("name", NAMES)
def test_a_forward_that_casts_its_input(name):
    model, x, y = problem(4)
    result = attacked(Around(model, before=torch.Tensor.float), x, y, name)
    assert result.outcome == attacked(model, x, y, name).outcome


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "written",
    [
        lambda low, high: (low, high),
        lambda low, high: (low.flatten().tolist(), high.flatten().numpy()),
        lambda low, high: torch.cat([low, high], 1).view(3, 2).tolist(),
    ],
)
def test_bounds_for_each_channel(name, written):
    model, x, y = problem(4)
    x, low, high = ((values - MEAN) / STD for values in (x.round(decimals=1), 0, 1))
    model = Around(model, before=lambda z: z * STD + MEAN)
    y = model(x).argmax(dim=1)
    result = attacked(model, x, y, name, written(low, high))
    assert result.fooled.any() and ((low - 1e-6 <= result.examples) & (result.examples <= high + 1e-6)).all()
    if name in ("wasserstein", "sinkhorn"):
        pixels = ((images * STD + MEAN).clamp(0, 1) for images in (x, result.examples))
        torch.testing.assert_close(image_distance(*pixels), result.distance.nan_to_num(), atol=1e-5, rtol=0)
    with pytest.raises(InputError, match="Sample 0 lies outside"):
        attacked(model, x, y, name, (low, high / 2))


@pytest.mark.parametrize("bounds", [(0,), ([0, 0], [1, 1]), "01", 1, (1, 0)])
def test_bounds_that_fit_nothing_are_refused(bounds):
    with pytest.raises(InputError, match="bounds must be"):
        attacked(*problem(4), "pgd_l2", bounds)


@pytest.mark.parametrize("convert", [np.float64, np.float32, pd.DataFrame, np.ndarray.tolist])
def test_arrays_and_data_frames_give_what_tensors_give(convert):
    model, x, y = problem(4)
    x = x.flatten(1)
    given, labels = convert(x.numpy()), pd.Series(y.numpy(), index=range(5, 21))
    examples = attacks.deepfool_attack(model, given, labels)
    assert examples.equal(attacks.deepfool_attack(model, x, y))
    assert judge(model, given, labels, convert(examples.numpy())).fooled.all()
    assert attacked(model, given, labels, "pgd_l2").outcome == attacked(model, x, y, "pgd_l2").outcome
    assert attacks.counterfactuals(model, given).examples.equal(attacks.counterfactuals(model, x).examples)


def test_text_among_the_samples_or_labels_is_named():
    model, x, y = problem(4)
    with pytest.raises(InputError, match="must be numbers.*red"):
        attacks.deepfool_attack(model, pd.DataFrame({"colour": ["red"]}), [0])
    with pytest.raises(InputError, match="class indices.*yes"):
        attacks.deepfool_attack(model, x, ["yes"] * 16)


@pytest.mark.parametrize("attack", [attacks.wasserstein_attack, attacks.sinkhorn_attack])
def test_the_window_grows_so_that_a_large_radius_can_be_spent(attack):
    x = torch.zeros(1, 1, 1, 9)
    x[..., 0] = 0.1

    def model(images):  # changes its mind once a tenth of the mass lies four pixels away
        return 0.01 - images[:, 0, 0, 4]

    assert model(attack(model, x, [1], 0.5, window=5, steps=100)) > 0
    assert model(attack(model, x, [1], 0.8, steps=100)) < 0
    assert [window_for(eps) for eps in (0, 0.3, 0.5, 1, 5)] == [5, 5, 9, 11, 27]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_wrapped_and_traced_models():
    model, x, y = problem(1)
    squashed = nn.Sequential(model, nn.Sigmoid())
    for wrapped in (nn.DataParallel(squashed), torch.fx.symbolic_trace(squashed), torch.jit.trace(model, x)):
        assert attacked(wrapped, x, y, "deepfool").fooled.all()
    with pytest.raises(InputError, match="Sigmoid"):
        attacked(torch.jit.trace(squashed, x), x, y, "deepfool")


def test_samples_that_the_model_cannot_take_are_named():
    model, x, y = problem(1)
    with pytest.raises(InputError, match=r"of shape \(2, 4, 4\)"):
        attacks.deepfool_attack(model, x[:, :2], y)
