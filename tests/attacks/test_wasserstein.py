from functools import partial

import foolbox
import numpy as np
import ot
import pytest
import torch
from scipy.optimize import linprog
from torch import nn

from hkr.attacks import SinkhornAttack, WassersteinAttack, sinkhorn_attack, wasserstein_attack
from hkr.attacks.scores import as_logits
from hkr.errors import InputError

both_attacks = pytest.mark.parametrize("attack", [wasserstein_attack, sinkhorn_attack])


def problem(seed, shape=(1, 6, 6), outputs=3, bounds=(0, 1), count=6):
    """A random network, images with many full and empty pixels, and the network's own labels."""
    torch.manual_seed(seed)
    low, high = bounds
    x = ((3 * torch.rand(count, *shape) - 1) * (high - low) + low).clamp(low, high)
    model = nn.Sequential(nn.Flatten(), nn.Linear(x[0].numel(), 16), nn.Tanh(), nn.Linear(16, outputs))
    model[1].weight.data /= high - low
    return model.eval(), x, as_logits(model(x)).argmax(1)


def exact_cost(x, z):
    """POT on whole channels, sharing no code with `image_distance`."""
    pixels = np.argwhere(np.ones(x.shape[1:])).astype(float)
    costs = np.linalg.norm(pixels[:, None] - pixels, axis=2)
    pairs = [(a.ravel(), b.ravel()) for a, b in zip(x, z, strict=True) if a.any()]
    return sum(a.sum() * ot.emd2(a / a.sum(), b / b.sum(), costs) for a, b in pairs)


@both_attacks
@pytest.mark.parametrize("seed", range(24))
def test_no_output_leaves_the_ball(attack, seed):
    random = np.random.default_rng(seed)
    shape = (int(random.choice([1, 3])), int(random.integers(1, 9)), int(random.integers(3, 9)))
    low, high = bounds = [(0, 1), (-1, 1), (0, 255), (-0.4242, 2.8215)][seed % 4]
    model, x, y = problem(seed, shape, int(random.choice([1, 2, 5])), bounds)
    eps, window = 10 ** random.uniform(-3, 0.5), int(random.choice([3, 5, 7, 21]))

    z = attack(model, x, y, eps, bounds, window, steps=int(random.integers(1, 8)), early_stop=seed % 3 == 0)

    assert z.shape == x.shape and z.dtype == x.dtype and not z.equal(x)
    assert z.min() >= low and z.max() <= high
    before, after = ((images.double().numpy() - low).clip(0) / (high - low) for images in (x, z))
    np.testing.assert_allclose(after.sum((2, 3)), before.sum((2, 3)), rtol=1e-6, atol=1e-6)
    for a, b in zip(before, after, strict=True):
        assert exact_cost(a, b) <= eps * a.sum()


@pytest.mark.parametrize(("attack", "share"), [(wasserstein_attack, 0.93), (sinkhorn_attack, 0.5)])
@pytest.mark.parametrize("eps", [0.05, 0.3])
def test_nears_the_best_possible_attack_on_a_linear_model(attack, share, eps):
    _, x, _ = problem(0, count=1)
    weight = torch.randn(36)
    pixels = np.argwhere(np.ones((6, 6)))
    moves = pixels[:, None] - pixels
    source, sink = np.nonzero(np.abs(moves).max(2) <= 2)
    best = linprog(
        (weight[sink] - weight[source]).numpy(),
        A_ub=np.vstack([np.eye(36)[:, sink], np.linalg.norm(moves[source, sink], axis=1)]),
        b_ub=[*[1] * 36, eps * x.sum().item()],
        A_eq=np.eye(36)[:, source],
        b_eq=x.flatten().numpy(),
    )
    z = attack(lambda images: images.flatten(1) @ weight, x, torch.tensor([1]), eps, early_stop=False)
    assert share <= ((z - x).flatten() @ weight).item() / best.fun <= 1 + 1e-5


@both_attacks
def test_mass_stays_inside_the_window(attack):
    model, x, y = problem(0, (1, 9, 9))
    x = torch.zeros_like(x)
    x[..., 4, 4] = 1
    z = attack(model, x, y, 5.0, window=3, steps=4, early_stop=False)
    assert z[..., 4, 4].max() < 1
    z[..., 3:6, 3:6] = 0
    assert not z.any()


@both_attacks
@pytest.mark.parametrize("bounds", [(0, 1), (-1, 1)])
def test_images_that_cannot_change_come_back_unchanged(attack, bounds):
    model, x, y = problem(0, bounds=bounds)
    x[0], x[1] = bounds
    attack = partial(attack, model, x, y, bounds=bounds, steps=3, early_stop=False)
    assert attack(eps=0.5)[:2].equal(x[:2])
    assert attack(eps=0).equal(x)
    assert attack(eps=0.5, window=1).equal(x)


@both_attacks
def test_early_stopping_keeps_each_success_and_each_misclassified_image(attack):
    model, x, y = problem(0, count=40)
    y[:3] = (y[:3] + 1) % 3
    stopped, full = (attack(model, x, y, 0.08, steps=9, early_stop=flag) for flag in (True, False))
    assert stopped[:3].equal(x[:3])
    fooled, fooled_at_the_end = (model(z).argmax(1) != y for z in (stopped, full))
    assert 3 < fooled.sum() < 40 and (fooled >= fooled_at_the_end).all()


@both_attacks
def test_is_repeatable_and_leaves_no_trace(attack):
    model, x, y = problem(0)
    model = nn.Sequential(nn.BatchNorm2d(1), nn.Dropout(), model)
    original, random_state = x.clone(), torch.get_rng_state()
    z = attack(model, x, y, 0.2, steps=3)
    with torch.inference_mode():
        assert attack(model, x.clone(), y.clone(), 0.2, steps=3).equal(z)
    assert x.equal(original) and not z.requires_grad and torch.get_rng_state().equal(random_state)
    assert model.training and not model[2].training and model[0].num_batches_tracked == 0
    assert all(p.grad is None and p.requires_grad for p in model.parameters())


@both_attacks
def test_takes_signs_for_one_score_and_other_precisions(attack):
    model, x, y = problem(0, outputs=1)
    attack = partial(attack, eps=0.2, steps=3)
    assert attack(model, x, 2 * y - 1).equal(attack(model, x, y))
    assert attack(model, x[:0], y[:0]).shape == (0, 1, 6, 6)
    with torch.autocast("cpu"):
        torch.testing.assert_close(attack(model, x, y).sum((2, 3)), x.sum((2, 3)))
    assert attack(model.double(), x.double(), y).dtype == torch.float64


@both_attacks
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": -torch.ones(6, 1, 6, 6)}, "outside the bounds"),
        ({"x": torch.full((6, 1, 6, 6), torch.nan)}, "outside the bounds"),
        ({"x": torch.ones(6, 36)}, r"\(N, C, H, W\)"),
        ({"y": torch.zeros(2).long()}, "2 labels"),
        ({"bounds": (1, 0)}, "bounds"),
        ({"eps": -1}, "eps"),
        ({"window": 4}, "odd"),
        ({"steps": 0}, "steps"),
    ],
)
def test_bad_input_names_its_cause(attack, change, cause):
    model, x, y = problem(0)
    with pytest.raises(InputError, match=cause):
        attack(model, **{"x": x, "y": y, "eps": 0.1, **change})


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    ("kind", "function"), [(WassersteinAttack, wasserstein_attack), (SinkhornAttack, sinkhorn_attack)]
)
def test_foolbox_gets_the_same_images(kind, function, outputs):
    model, x, y = problem(0, outputs=outputs, bounds=(-1, 1))
    wrapped, attack = foolbox.PyTorchModel(model, bounds=(-1, 1), device="cpu"), kind(steps=4)
    raw, clipped, success = attack(wrapped, x, y, epsilons=[0.01, 0.5])
    expected = function(model, x, y, 0.5, (-1, 1), steps=4)
    assert raw[1].equal(expected) and clipped[1].equal(expected)
    assert success[1].equal(as_logits(model(expected)).argmax(1) != y) and success[1].any()
    assert attack(wrapped, x, foolbox.Misclassification(y), epsilons=0.5)[2].equal(success[1])

    halved = attack.distance.clip_perturbation(x, expected, 0.02)
    torch.testing.assert_close(attack.distance(x, halved), attack.distance(x, expected).clamp(max=0.02))
    with pytest.raises(InputError, match="Misclassification"):
        attack(wrapped, x, foolbox.TargetedMisclassification(y), epsilons=0.5)
