import math
import pickle
import random

import pytest
import torch

import hkr
from hkr.nn.constrained import random_orthogonal
from hkr.nn.conv_factors import strict_factor, tight_factor
from hkr.nn.kernel_batches import kernels_composed_together
from hkr.nn.orthogonal_kernel import widen

CONSTRAINTS = ["orthogonal", "bjorck", "spectral"]


def shaken(layer):
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += torch.randn_like(parameter)
    return layer.double().eval()


@pytest.mark.parametrize("size", [(7, 3), (3, 7), (5, 5), (6, 1)])
@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_dense_singular_values(size, constraint, singular_values):
    torch.manual_seed(0)
    values = singular_values(shaken(hkr.nn.Linear(*size, constraint=constraint)), size[:1])
    assert values[0] == pytest.approx(1, abs=1e-6)
    assert constraint == "spectral" or values[-1] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("channels", [(4, 4), (2, 6), (6, 2), (1, 1), (3, 5)])
@pytest.mark.parametrize("kernel", [1, 2, 3, (3, 5)])
def test_a_circular_convolution_is_orthogonal(channels, kernel, singular_values):
    torch.manual_seed(0)
    layer = shaken(hkr.nn.Conv2d(*channels, kernel, padding="same", padding_mode="circular"))
    values = singular_values(layer, (channels[0], 5, 6))
    torch.testing.assert_close(values, torch.ones_like(values), atol=1e-6, rtol=0)


@pytest.mark.parametrize("seed", range(60))
def test_no_convolution_expands(seed, singular_values):
    rng, _ = random.Random(seed), torch.manual_seed(seed)
    axes, groups, strided = rng.choice([1, 2]), rng.choice([1, 1, 2]), rng.random() < 0.5
    draw = lambda low, high: tuple(rng.randint(low, high) for _ in range(axes))  # noqa: E731
    channels = groups * rng.randint(1, 3)
    layer = (hkr.nn.Conv1d, hkr.nn.Conv2d)[axes - 1](
        channels,
        groups * rng.randint(1, 4),
        draw(1, 4),
        stride=draw(1, 3) if strided else 1,
        dilation=1 if strided else draw(1, 2),
        padding=draw(0, 2),
        groups=groups,
        constraint=rng.choice(CONSTRAINTS),
    )
    assert singular_values(shaken(layer), (channels, *draw(7, 8)))[0] <= 1 + 1e-6


def test_a_strided_convolution_keeps_the_gradient_norm(singular_values):
    torch.manual_seed(0)
    values = singular_values(shaken(hkr.nn.Conv2d(2, 4, 3, stride=2)), (2, 7, 7))
    torch.testing.assert_close(values, torch.ones_like(values), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: hkr.nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"), "padding_mode"),
        (lambda: hkr.nn.Conv2d(2, 2, 3, stride=2, dilation=2), "dilation"),
        (lambda: hkr.nn.Conv1d(2, 2, 3, padding=2, padding_mode="circular"), "padding"),
        (lambda: hkr.nn.Conv2d(2, 2, 3, constraint="bjorck", factor="tight"), "input_size"),
        (lambda: hkr.nn.Linear(2, 2, constraint="cayley"), "cayley"),
        (lambda: hkr.nn.MaxPool2d(3, stride=2), "stride"),
        (lambda: hkr.nn.AvgPool2d(2, stride=1), "stride"),
        (lambda: hkr.nn.L2Pool2d((2, 3), stride=2), "stride"),
        (lambda: hkr.nn.GroupSort(4)(torch.zeros(1, 6)), "multiple of 4"),
    ],
)
def test_settings_that_would_expand_are_refused_by_name(make, name):
    with pytest.raises(ValueError, match=name):
        make()


@pytest.mark.parametrize(("k", "h", "w"), [(3, 28, 28), (5, 14, 9), (7, 20, 31)])
def test_tight_factor_is_equation_35(k, h, w):
    half = k // 2
    expected = math.sqrt((k * w - half * (half + 1)) * (k * h - half * (half + 1)) / (h * w))
    assert tight_factor(k, 1, (h, w)) == pytest.approx(expected)


@pytest.mark.parametrize(("k", "s", "n"), [(3, 2, 28), (7, 2, 15), (5, 3, 16), (3, 1, 4)])
def test_factors_count_the_copies_in_the_unfolded_input(k, s, n):
    unfolded = torch.nn.functional.unfold(torch.arange(1.0, n * n + 1).view(1, 1, n, n), k, 1, k // 2, s)
    copies = unfolded.flatten().long().bincount(minlength=n * n + 1)[1:]
    assert tight_factor(k, s, n) == pytest.approx(copies.double().mean().sqrt().item())
    assert strict_factor(k, s) == math.ceil(k / s) == copies.max().sqrt()


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("training", [True, False])
def test_the_current_weights_are_used(constraint, training):
    torch.manual_seed(0)
    build = lambda: hkr.nn.build_network("C4-D4", (2, 4, 4), 2, constraint=constraint).train(training)  # noqa: E731
    network, other, x = build(), build(), torch.randn(8, 2, 4, 4)
    before = network(x)
    before.sum().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    other(x)
    other.load_state_dict(network.state_dict())
    after = network(x)
    assert not torch.allclose(after, before)
    torch.testing.assert_close(other(x), after)
    torch.testing.assert_close(hkr.freeze(network)(x), network.eval()(x))
    torch.testing.assert_close(pickle.loads(pickle.dumps(network))(x), network(x))


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("seed", range(3))
def test_adam_at_a_large_learning_rate_trains(constraint, seed):
    torch.manual_seed(seed)
    network = hkr.nn.build_network("D32-D32", (50,), 2, constraint=constraint, activation="fullsort")
    y = torch.arange(64) % 2
    x, optimizer = torch.randn(64, 50) + y[:, None], torch.optim.Adam(network.parameters(), 0.1)
    for _ in range(25):
        optimizer.zero_grad()
        hkr.HingeKRLoss()(network(x), y).backward()
        optimizer.step()
    assert (hkr.certify(network, x).prediction == y).all()


@pytest.mark.parametrize("added", [1, 2, 3, 4])
def test_a_widened_kernel_is_the_product_of_its_factors_at_any_frequency(added):
    torch.manual_seed(0)
    kernel, bases = torch.randn(1, 4, 2, 3).double(), random_orthogonal(1, added + added % 2, 2, 4)
    bases[:, added:] = 0
    delay, identity = torch.tensor(0.7j, dtype=torch.complex128).exp(), torch.eye(4)
    response = lambda taps: sum(tap * delay**i for i, tap in enumerate(taps[0].unbind(1)))  # noqa: E731
    expected = response(kernel)
    for index, basis in enumerate(bases[0, :added]):
        early, late = (basis.T @ basis, identity - basis.T @ basis)[:: -1 if index % 2 else 1]
        expected = (early + delay * late) @ expected
    torch.testing.assert_close(response(widen(kernel, bases, (added,), (2 + added,))), expected)
    free = kernel.requires_grad_(), torch.randn_like(bases).requires_grad_()
    assert torch.autograd.gradcheck(widen, (*free, (added,), (2 + added,)))


@pytest.mark.parametrize("size", [(64, 64), (200, 32), (32, 200)])
@pytest.mark.parametrize("noise", [0, 1e-6, 1e-4, 1e-2])
def test_a_weight_of_low_rank_agrees_with_its_frozen_copy(size, noise):
    torch.manual_seed(0)
    layer, x = hkr.nn.Linear(*size), torch.randn(16, size[0])
    layer.weight.data = torch.randn(size[1], 4) @ torch.randn(4, size[0]) + noise * torch.randn(size[::-1])
    torch.testing.assert_close(layer(x), hkr.freeze(layer)(x), atol=1e-4, rtol=0)


def test_kernels_composed_together_give_the_same_scores_and_gradients():
    torch.manual_seed(0)
    sizes = [3, (2, 3), 3, (2, 3), 3]
    network = shaken(torch.nn.Sequential(*(hkr.nn.Conv2d(4, 4, k, padding=1, groups=2) for k in sizes)))
    x, parameters = torch.randn(2, 4, 5, 5).double(), list(network.parameters())
    with kernels_composed_together(network):
        assert all(layer.composed_kernel is not None for layer in network)
        together = network(x)
    torch.testing.assert_close(together, apart := network(x))
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), parameters) for y in (together, apart)))
    assert all(layer.composed_kernel is None for layer in network)
