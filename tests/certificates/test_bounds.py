import random
from fractions import Fraction

import pytest
import torch
from torch import nn

import hkr

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.mark.parametrize("seed", range(300))
def test_a_convolutions_bound_is_never_below_its_jacobians_norm(seed, singular_values):
    rng, _ = random.Random(seed), torch.manual_seed(seed)
    axes, groups = rng.choice([1, 2, 2]), rng.choice([1, 1, 2, 3])
    draw = lambda low, high: tuple(rng.randint(low, high) for _ in range(axes))  # noqa: E731
    kernel, stride, dilation = draw(1, 4), draw(1, rng.choice([1, 3])), draw(1, rng.choice([1, 3]))
    padding = rng.choice(["same", "valid"]) if max(stride) == 1 and rng.random() < 0.3 else draw(0, 3)
    mode = rng.choice(["zeros", "zeros", "circular", "circular", "reflect", "replicate"])
    layer = (nn.Conv1d, nn.Conv2d)[axes - 1](
        groups * rng.randint(1, 2),
        groups * rng.randint(1, 3),
        kernel,
        stride,
        padding,
        dilation,
        groups,
        padding_mode=mode,
    ).double()
    if rng.random() < 0.4:
        layer.weight.data.abs_()  # All taps then add up, which is where a lost factor shows.
    sizes = [max(4, d * (k - 1) + 1) + rng.randint(0, 3) for k, d in zip(kernel, dilation, strict=True)]
    shape = (layer.in_channels, *sizes)
    assert hkr.lipschitz_bound(layer, shape) >= singular_values(layer, shape)[0]


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_of_a_3x3_convolution_is_within_five_percent(seed, singular_values):
    torch.manual_seed(seed)
    layer = nn.Conv2d(1, 1 + seed % 2, 3, padding=1).double()
    assert 1 <= hkr.lipschitz_bound(layer, (1, 28, 28)) / singular_values(layer, (1, 28, 28))[0] <= 1.05


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_the_bound_of_a_circular_convolution_is_exact(stride, singular_values):
    torch.manual_seed(0)
    layer = nn.Conv2d(2, 3, 3, stride, 1, padding_mode="circular").double()
    assert hkr.lipschitz_bound(layer, (2, 6, 12)) == pytest.approx(
        singular_values(layer, (2, 6, 12))[0].item(), rel=1e-9
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_pools_bound_holds_where_windows_overlap(seed, singular_values):
    rng, _ = random.Random(seed), torch.manual_seed(seed)
    kernel, stride, padding = rng.randint(2, 4), rng.randint(1, 4), rng.randint(0, 1)
    layer = rng.choice(
        [
            nn.MaxPool2d(kernel, stride, padding, rng.randint(1, 3), ceil_mode=rng.random() < 0.5),
            nn.AvgPool2d(kernel, stride, padding),
            nn.MaxPool2d((kernel,), (stride,), dilation=(1,)),
            nn.AvgPool2d((kernel,), (stride,)),
            nn.AvgPool2d(kernel, stride, padding, ceil_mode=True, divisor_override=2),
            nn.AdaptiveAvgPool2d(rng.choice([1, 3, (None, 4)])),
        ]
    )
    bound = hkr.lipschitz_bound(layer, (1, 12, 12))
    assert bound >= singular_values(layer, (1, 12, 12))[0]
    # One bright pixel wins every window that holds it.
    spikes = torch.eye(144, dtype=torch.float64).view(144, 1, 12, 12)
    assert bound >= layer(spikes).flatten(1).norm(dim=1).max()


@pytest.mark.parametrize(
    ("layer", "shape", "name"),
    [
        (nn.AvgPool2d(2, ceil_mode=True), (1, 5, 5), "ceil_mode"),
        (nn.AvgPool2d(3, 3, 1, count_include_pad=False), (1, 5, 5), "count_include_pad"),
        (nn.MaxPool2d(2, return_indices=True), (1, 4, 4), "return_indices"),
        (nn.AdaptiveMaxPool2d(2), (1, 5, 5), "output_size"),
        (nn.Flatten(0), (3,), "mixes the samples"),
        (nn.Conv1d(1, 1, 3), (5,), "Conv1d"),
        (nn.PixelUnshuffle(2), (4, 4), "PixelUnshuffle"),
        (nn.Linear(3, 3), (4,), "shape"),
    ],
)
def test_settings_without_a_bound_are_refused_by_name(layer, shape, name):
    with pytest.raises(ValueError, match=name):
        hkr.lipschitz_bound(layer, shape)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_that_are_not_finite_are_refused(value):
    for layer in nn.Linear(2, 2), hkr.nn.Linear(2, 2):
        layer.weight.data[0, 0] = value
        with pytest.raises(ValueError, match="NaN or infinite"):
            hkr.lipschitz_bound(layer, (2,))


def test_every_use_of_a_layer_counts():
    layer = nn.Linear(2, 2)
    layer.weight.data = 3 * torch.eye(2)
    network = nn.Sequential(layer, nn.LeakyReLU(-2), nn.Sequential(layer, nn.Sequential(layer)))
    assert hkr.lipschitz_bound(network, (2,)) == pytest.approx(54)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_bound_is_of_the_rounded_weights(dtype):
    torch.manual_seed(0)
    layer = hkr.nn.Linear(64, 64).to(dtype)
    applied = layer(torch.eye(64, dtype=dtype)).double()
    assert hkr.lipschitz_bound(layer, (64,)) >= torch.linalg.matrix_norm(applied, ord=2) > 1 + 1e-5


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_rounds_up_in_exact_arithmetic(seed):
    torch.manual_seed(seed)
    layer = nn.Linear(300, 1).double()
    layer.weight.data *= 10.0 ** (10 * (seed - 10))
    square = sum(Fraction(entry) ** 2 for entry in layer.weight[0].tolist())
    assert Fraction(hkr.lipschitz_bound(layer, (300,))) ** 2 >= square


def test_the_shapes_that_bounds_assume_are_the_real_ones():
    network = hkr.nn.build_network("U-C4-P-U-D6", (3, 13, 10), 4, activation="prelu")
    x = torch.zeros(2, 3, 13, 10, dtype=torch.float64)
    for bound in hkr.bound_report(network, x.shape[1:]):
        x = bound.operation(x)
        assert x.shape[1:] == bound.output_shape
