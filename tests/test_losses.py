import math

import pytest
import torch

import hkr
from hkr.losses import kr_estimate

F = torch.tensor([2.0, 0.5, -1.0, -3.0, 0.25])
Y = torch.tensor([1, 1, 1, 0, 0])


def test_equation_5_with_class_means():
    kr = (-3 + 0.25) / 2 - (2 + 0.5 - 1) / 3
    hinge = ((0 + 0.5 + 2) / 3 + (0 + 1.25) / 2) / 2
    assert hkr.HingeKRLoss(lam=10, margin=1)(F, Y).item() == pytest.approx(kr + 10 * hinge)
    assert hkr.HingeKRLoss(lam=math.inf)(F, Y).item() == pytest.approx(hinge)
    assert hkr.KRLoss()(F, Y).item() == pytest.approx(kr) == -kr_estimate(F, Y)


@pytest.mark.parametrize("scores", [F, F[:, None]])
@pytest.mark.parametrize("y", [Y, Y[:, None], 2 * Y - 1, Y.float(), Y.bool(), Y.byte(), 2.0 * Y - 1])
def test_shapes_and_label_forms_give_one_loss(scores, y):
    assert hkr.HingeKRLoss()(scores, y) == hkr.HingeKRLoss()(F, Y)


@pytest.mark.parametrize(
    "y", [Y + 1, Y * 0.5, torch.tensor([-1, 0, 1, 1, 0]), Y[:4], ["yes", "no"] * 2 + ["no"]]
)
def test_other_labels_are_refused(y):
    with pytest.raises((ValueError, TypeError), match="labels"):
        hkr.HingeKRLoss()(F, y)


@pytest.mark.parametrize("outputs", [1, 4])
@pytest.mark.parametrize("y", [[0], [1], [1, 1, 1]])
def test_one_class_or_one_sample_is_finite(outputs, y):
    scores = torch.zeros(len(y), outputs, requires_grad=True)
    loss = hkr.HingeKRLoss()(scores, torch.tensor(y), head=torch.ones(outputs, 3))
    loss.backward()
    assert loss.isfinite() and scores.grad.isfinite().all()


@pytest.mark.parametrize("seed", range(5))
def test_many_classes_follow_the_formula(seed):
    torch.manual_seed(seed)
    scores, head, y = torch.randn(12, 4).double(), torch.randn(4, 5).double(), torch.randint(4, (12,))
    terms = {}
    for f, label in zip(scores.tolist(), y.tolist(), strict=True):
        gaps = [(f[label] - f[j]) / math.dist(head[label], head[j]) for j in range(4) if j != label]
        r = -0.3 * math.log(sum(math.exp(-gap / 0.3) for gap in gaps))
        terms.setdefault(label, []).append(-2 * r + 7 * 0.3 * math.log1p(math.exp((1.5 - r) / 0.3)))
    expected = sum(sum(values) / len(values) for values in terms.values()) / len(terms)
    assert hkr.HingeKRLoss(7, 1.5, 0.3)(scores, y, head).item() == pytest.approx(expected)


def test_two_scores_reduce_to_one():
    scores = torch.stack([-F, F], 1) / math.sqrt(2)
    assert hkr.HingeKRLoss(temperature=0)(scores, Y).item() == pytest.approx(hkr.HingeKRLoss()(F, Y).item())


def test_repeating_one_class_changes_nothing():
    rows = [0, 1, 2, 3, 4, 3, 4, 3, 4]
    assert hkr.HingeKRLoss()(F[rows], Y[rows]).item() == pytest.approx(hkr.HingeKRLoss()(F, Y).item())


def test_centring_makes_the_class_means_opposite():
    torch.manual_seed(0)
    network, x = hkr.nn.build_network("D4", (3,), 2), torch.randn(5, 3) + 9
    hkr.centre(network, x, Y)
    assert (network(x)[:3].mean() + network(x)[3:].mean()).item() == pytest.approx(0, abs=1e-5)
