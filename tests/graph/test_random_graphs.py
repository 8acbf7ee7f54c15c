"""Random graphs of all operations: the copy computes the same, and no Jacobian exceeds the bound."""

import random
from fractions import Fraction

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import hkr
from hkr import ops
from hkr.certificates import Certifier

SHAPE = (4, 4, 4)


def batch_norm():
    layer = nn.BatchNorm2d(4)
    for tensor in layer.weight, layer.bias, layer.running_mean:
        tensor.data.normal_()
    layer.running_var.uniform_(0.01, 4)
    return layer


def layers(rng):
    """Builders of modules that keep the shape, or of ones that a function below brings back to it."""
    mode = rng.choice(["zeros", "circular", "reflect", "replicate"])
    pools = [nn.AvgPool2d(2), nn.MaxPool2d(3, 2, 1), nn.LPPool2d(2, 3, 1), nn.AdaptiveAvgPool2d(2)]
    pools += [nn.AdaptiveMaxPool2d(2), hkr.nn.AvgPool2d(2), hkr.nn.L2Pool2d(2), hkr.nn.MaxPool2d(2)]
    lines = [nn.AvgPool1d(2), nn.MaxPool1d(3, 2, 1), nn.LPPool1d(2, 2), nn.AdaptiveAvgPool1d(8)]
    lines += [nn.AdaptiveMaxPool1d(8), hkr.nn.AvgPool1d(2), hkr.nn.L2Pool1d(2), hkr.nn.MaxPool1d(2)]
    lines += [nn.Conv1d(4, 4, 3, 2, 1, padding_mode=mode)]
    knots = torch.randn(64, 3).sort().values
    return [
        lambda: nn.Linear(4, 4),
        lambda: hkr.nn.Linear(4, 4),
        lambda: nn.Conv2d(4, 4, 3, padding=1, groups=rng.choice([1, 2, 4]), padding_mode=mode),
        lambda: hkr.nn.Conv2d(4, 4, 3, padding=1),
        lambda: nn.Sequential(nn.Conv2d(4, 4, 1), batch_norm()),
        batch_norm,
        lambda: rng.choice(sorted(ops.smooth.ACTIVATIONS.items()))[1](),
        lambda: rng.choice([nn.ReLU(), nn.LeakyReLU(-1.5), nn.PReLU(4, 2.0), nn.ReLU6(), ops.Abs()]),
        lambda: rng.choice([ops.GroupSort(2), ops.FullSort(), ops.MaxMin(), ops.HalfAbs()]),
        lambda: ops.Reflection(F.normalize(torch.randn(SHAPE), dim=-1)),
        lambda: rng.choice([nn.Softmax(1), nn.LogSoftmax(-1)]),
        lambda: nn.Sequential(rng.choice(pools), rng.choice([nn.Upsample(4), nn.ConvTranspose2d(4, 4, 3)])),
        lambda: nn.Sequential(
            nn.Flatten(2), rng.choice(lines), nn.ConvTranspose1d(4, 4, 2, 2), ops.Reshape(SHAPE)
        ),
        lambda: nn.Sequential(nn.PixelUnshuffle(2), nn.ZeroPad2d((1, -1, 0, 0)), nn.PixelShuffle(2)),
        lambda: ops.GradientStep(nn.Conv2d(4, 3, 3, padding=1), 8 * torch.rand(3)),
        lambda: nn.Sequential(
            nn.Flatten(),
            ops.Curves(
                torch.arange(128) // 2, knots[:, :2].flatten(), knots[:, 1:].flatten(), torch.randn(1, 128)
            ),
            nn.Unflatten(1, SHAPE),
        ),
    ]


def functions(rng):
    """Functions of two values."""
    dim, scale, matrix = (
        rng.randint(1, 3),
        torch.randn(rng.choice([(), (4,), (4, 1, 1), SHAPE])),
        torch.randn(4, 4),
    )
    index, scale, matrix = torch.randint(4, (4,)), scale.double(), matrix.double() / 2
    return [
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: torch.lerp(a, b, 0.3),
        lambda a, b: a * scale + scale,
        lambda a, b: a + b.narrow(dim, 1, 1),
        lambda a, b: a - b.mean(dim, keepdim=True),
        lambda a, b: a - a.mean(dim, keepdim=True),
        lambda a, b: a + b.norm(dim=(2, 3), keepdim=True) - b.amax(dim, keepdim=True),
        lambda a, b: torch.cat([a.narrow(dim, 0, 2), b.narrow(dim, 2, 2)], dim),
        lambda a, b: torch.cat([a, b], dim).index_select(dim, 2 * index),
        lambda a, b: torch.cat([torch.maximum(a, b)[:, :2], torch.minimum(a, b)[:, :2]], 1),
        lambda a, b: torch.cat([a.relu()[:, :2], (-a).relu()[:, 1:3]], 1),
        lambda a, b: (a.square() + 2 * (b * b) + 0.1).sqrt(),
        lambda a, b: a.sort(dim).values.transpose(1, dim).roll(1, 2),
        lambda a, b: a - (a @ matrix).relu() @ (matrix.T * scale.abs().max()),
        lambda a, b: F.pad(a[..., 1:], (1, 0), value=2.0).clamp(-1, 1),
        lambda a, b: torch.where(a > b, a * 3, 2 * a + b),
    ]


class RandomGraph(nn.Module):
    def __init__(self, seed):
        super().__init__()
        rng, _ = random.Random(seed), torch.manual_seed(seed)
        self.layers, self.steps = nn.ModuleList(), []
        self.register_buffer("dtype", torch.zeros(()))
        for count in range(1, rng.randint(2, 7)):
            if rng.random() < 0.5:
                self.layers.append(rng.choice(layers(rng))())
                step = self.layers[-1], rng.choice([count - 1, rng.randrange(count)])
            else:
                step = rng.choice(functions(rng)), *rng.sample([count - 1, rng.randrange(count)], 2)
            self.steps.append(step)

    def forward(self, x):
        values = [x]
        for step, *sources in self.steps:
            values.append(step(*(values[source] for source in sources)))
        return values[-1]


@pytest.mark.parametrize("seed", range(200))
def test_no_jacobian_and_no_pair_of_points_exceeds_the_bound(seed):
    network = RandomGraph(seed).double().eval().requires_grad_(False)
    frozen = hkr.freeze(network, SHAPE)
    bound = hkr.lipschitz_bound(frozen, SHAPE)
    x = torch.randn(4, *SHAPE, dtype=torch.float64) * torch.tensor([0.01, 0.3, 1, 5]).view(4, 1, 1, 1)
    torch.testing.assert_close(frozen(x), network(x))
    # One backward pass gives all the Jacobians: each point is repeated once for each of its outputs.
    repeated = x.repeat_interleave(64, 0).requires_grad_()
    [rows] = torch.autograd.grad(network(repeated).flatten(1), repeated, torch.eye(64).repeat(4, 1))
    assert torch.linalg.matrix_norm(rows.reshape(4, 64, 64), 2).max() <= bound
    assert (torch.pdist(network(x).flatten(1)) <= bound * torch.pdist(x.flatten(1))).all()


class Cancelling(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 1)

    def forward(self, x):
        hidden = self.first(x).relu()
        return self.second((hidden + 1e9 * x) - 1e9 * x)


@pytest.mark.parametrize("seed", range(10))
def test_the_rounding_error_of_a_graph_is_bounded(seed):
    torch.manual_seed(seed)
    network, x = Cancelling().double(), torch.randn(1, 6, dtype=torch.float64)

    def exactly(layer, values):
        rows = zip(layer.weight.tolist(), layer.bias.tolist(), strict=True)
        return [sum(map(Fraction.__mul__, map(Fraction, row), values)) + Fraction(bias) for row, bias in rows]

    [truth] = exactly(
        network.second, [max(v, Fraction(0)) for v in exactly(network.first, [*map(Fraction, x[0].tolist())])]
    )
    score, error = Certifier(network, (6,)).scores_and_error(x)
    assert 1e-10 < abs(Fraction(score.item()) - truth) <= error.item() < 1e-4
