"""Every operation against independent oracles: torch's own layer, its Jacobian, and onnxruntime."""

import json
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import hkr
from hkr import ops
from hkr.export import FORMATS
from hkr.graph import describe, rebuild
from hkr.ops.base import OPERATION_OF, STORED_TYPES, as_operation

IMAGE, SIGNAL, VECTOR = (4, 6, 8), (4, 12), (4,)


def examples():
    torch.manual_seed(0)
    curves = (
        torch.tensor([0, 0, 1, 2, 2, 3]),
        torch.tensor([-1, 0.5, -2, -1, 0, 0]),
        torch.tensor([0.5, 2, 2, -0.5, 9, 1]),
    )
    yield from ((kind(), VECTOR) for kind in set(ops.smooth.ACTIVATIONS.values()))
    yield from (
        (kind(), IMAGE) for kind in (nn.ReLU, ops.Abs, ops.FullSort, ops.MaxMin, ops.HalfAbs, nn.Flatten)
    )
    yield from (
        (kind(), IMAGE) for kind in (ops.SignSplit, ops.Centre, hkr.nn.GlobalAvgPool, hkr.nn.GlobalL2Pool)
    )
    for layer in (
        *(nn.Linear(4, 3), nn.GELU("tanh"), nn.ELU(-2.5), nn.CELU(0.3), nn.Softplus(0.2), nn.LeakyReLU(-1.7)),
        *(
            ops.Clamp(-0.3, 1.1),
            nn.Softmax(1),
            nn.LogSoftmax(1),
            nn.Unflatten(1, (2, 2)),
            ops.Reshape((1, 4)),
        ),
        ops.Curves(*curves, torch.randn(2, 6)),
        ops.Scale(1 + 1e-12),
        ops.Reflection(torch.tensor([0.6, -0.8, 0.1, 0])),
        ops.Select([4], torch.tensor([[0, 4], [0, 2]])),
        ops.GradientStep(nn.Linear(4, 6), 9 * torch.rand(6)),
    ):
        yield layer, VECTOR
    for layer in (
        *(
            nn.Conv1d(4, 2, 4, padding="same", padding_mode="replicate"),
            nn.ConvTranspose1d(4, 6, 3, 2, 3, 1, 2),
        ),
        *(nn.AvgPool1d(3, 2, 1), nn.MaxPool1d(3, 2, 1, 2, ceil_mode=True), nn.LPPool1d(2, 3, 1)),
        *(nn.AdaptiveAvgPool1d(3), nn.AdaptiveMaxPool1d(2), hkr.nn.AvgPool1d(5, ceil_mode=True)),
        *(
            hkr.nn.L2Pool1d(2, 3, 1),
            hkr.nn.MaxPool1d(2),
            ops.GroupSort(2),
            ops.GroupSort(4),
            nn.PReLU(4, -1.2),
        ),
        ops.RampPool(torch.randn(4, 4).sort().values, torch.randn(12, 2)),
        ops.GradientStep(nn.Conv1d(4, 6, 3, padding=1, dilation=2, groups=2), 9 * torch.rand(6)),
    ):
        yield layer, SIGNAL
    for layer in (
        nn.Conv2d(4, 6, (2, 3), (1, 2), (2, 1), (2, 1), groups=2),
        nn.Conv2d(4, 2, 3, 2, 1, padding_mode="circular", bias=False),
        nn.ConvTranspose2d(4, 2, (3, 2), (2, 3), (1, 0), (1, 2), dilation=(2, 1)),
        *(
            nn.AvgPool2d(3, 2, 1),
            nn.AvgPool2d(3, 2, ceil_mode=True, divisor_override=2),
            nn.LPPool2d(2, 2, 1),
        ),
        *(
            nn.MaxPool2d(3, 2, 1),
            nn.AdaptiveAvgPool2d((None, 2)),
            nn.AdaptiveMaxPool2d(2),
            nn.PixelUnshuffle(2),
        ),
        *(hkr.nn.AvgPool2d(2), hkr.nn.L2Pool2d((4, 3), ceil_mode=True), hkr.nn.MaxPool2d(2, 3)),
        *(nn.ZeroPad2d((1, 0, -1, 2)), ops.Scale(torch.randn(4)), ops.Shift(torch.randn(1, 6, 1))),
        ops.GradientStep(nn.Conv2d(4, 3, (3, 5), padding=(1, 2), padding_mode="circular"), 9 * torch.rand(3)),
    ):
        yield layer, IMAGE


EXAMPLES = sorted(((layer.double(), shape) for layer, shape in examples()), key=repr)
each_example = pytest.mark.parametrize(
    ("layer", "shape"), EXAMPLES, ids=[type(e[0]).__name__ for e in EXAMPLES]
)


def batch(shape):
    scales = torch.tensor([0, 0.01, 1, 1, 3, 40, 1e4], dtype=torch.float64).view(-1, *[1] * len(shape))
    return scales * torch.randn(7, *shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def assert_within_rounding(operation, shape, x, output):
    """Both are within the declared error of the truth."""
    _, slope, offset = operation.constants(shape, operation.output_shape(shape))
    assert (
        (output - operation(x)).flatten(1).norm(dim=1) <= 2 * (slope * x.flatten(1).norm(dim=1) + offset)
    ).all()


def test_the_examples_hold_every_operation_of_one_input_but_the_embedding():
    held = {OPERATION_OF[type(layer)] for layer, _ in EXAMPLES}
    assert held == set(STORED_TYPES.values()) - {ops.MassEmbedding, ops.Sum}


@each_example
def test_it_computes_what_the_layer_does_and_survives_storing(layer, shape):
    frozen, x = hkr.freeze(layer, shape), batch(shape)
    stored = rebuild(json.loads(json.dumps(describe(frozen))), frozen.state_dict())
    torch.testing.assert_close(
        stored(x), layer(x), rtol=1e-12, atol=1e-7 if type(layer) is nn.Softplus else 1e-12
    )
    assert stored(x.float()).dtype == torch.float32


@each_example
def test_its_bound_is_over_its_jacobian(layer, shape, singular_values):
    torch.manual_seed(0)
    assert hkr.lipschitz_bound(layer, shape) >= max(singular_values(layer, shape)[0] for _ in range(3))


@pytest.mark.parametrize(
    "layer", [layer for layer, _ in EXAMPLES if isinstance(layer, ops.smooth._Smooth)], ids=repr
)
def test_an_activations_constant_is_its_steepest_slope(layer):
    x = torch.linspace(-30, 30, 600_000, dtype=torch.float64)[:, None]
    steepest = (layer(x).diff(dim=0) / x.diff(dim=0)).abs().max().item()
    assert steepest * (1 - 1e-9) <= hkr.lipschitz_bound(layer, (1,)) <= steepest * 1.001


def test_onnxruntime_computes_every_operation_within_its_rounding_error():
    operations = [as_operation(layer) for layer, _ in EXAMPLES]
    shapes = [VECTOR, SIGNAL, IMAGE]

    class All(nn.Module):
        def __init__(self):
            super().__init__()
            self.operations = nn.ModuleList(operations)

        def forward(self, x):
            inputs = {shape: x[:, : math.prod(shape)].reshape(-1, *shape) for shape in shapes}
            outputs = [
                op.portable(inputs[shape]) for op, (_, shape) in zip(self.operations, EXAMPLES, strict=True)
            ]
            return torch.cat([output.flatten(1) for output in outputs], 1), x + 1, x + 2

    x = batch((math.prod(IMAGE),))
    program = torch.export.export(All().eval(), (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    rest = FORMATS["onnx"].open(FORMATS["onnx"].encode(program, {}))(x)[0]
    for operation, (_, shape) in zip(operations, EXAMPLES, strict=True):
        after = operation.output_shape(shape)
        output, rest = rest[:, : math.prod(after)].reshape(-1, *after), rest[:, math.prod(after) :]
        assert_within_rounding(operation, shape, x[:, : math.prod(shape)].reshape(-1, *shape), output)


@pytest.mark.parametrize("seed", range(40))
def test_portable_windows_match_torchs_kernels(seed):
    generator, _ = np.random.default_rng(seed), torch.manual_seed(seed)
    kernel, stride, dilation = map(tuple, generator.integers(1, 4, (3, 2)).tolist())
    padding, ceil_mode = tuple(int(generator.integers(0, k // 2 + 1)) for k in kernel), bool(seed % 2)
    extra = tuple(int(generator.integers(0, s)) for s in stride)
    x = torch.tensor(generator.normal(size=(2, 4, *generator.integers(7, 12, 2))))
    for layer in (
        nn.Conv2d(4, 6, kernel, stride, padding, dilation, 2),
        nn.ConvTranspose2d(4, 6, kernel, stride, padding, extra, 2, dilation=dilation),
        nn.AvgPool2d(kernel, stride, padding, ceil_mode, True, 3),
        nn.MaxPool2d(kernel, stride, padding, dilation, ceil_mode=ceil_mode),
    ):
        torch.testing.assert_close(as_operation(layer).portable(x), layer.double()(x))


@pytest.mark.parametrize("seed", range(40))
def test_a_transposed_convolutions_bound_is_over_its_jacobian(seed, singular_values):
    generator, _ = np.random.default_rng(seed), torch.manual_seed(seed)
    kernel, stride, dilation, groups = generator.integers(1, 5, 4).tolist()
    padding, extra = int(generator.integers(0, 3)), int(generator.integers(0, max(stride, dilation)))
    layer = nn.ConvTranspose1d(
        2 * groups, groups, kernel, stride, padding, extra, groups, dilation=dilation
    ).double()
    if seed % 2:
        layer.weight.data.abs_()
    assert hkr.lipschitz_bound(layer, (2 * groups, 7)) >= singular_values(layer, (2 * groups, 7))[0]


@pytest.mark.parametrize("mode", ["zeros", "circular"])
def test_a_gradient_step_applies_the_transpose(mode):
    inner, steps = (
        nn.Conv2d(2, 3, 3, padding=1, padding_mode=mode).double(),
        torch.rand(3, dtype=torch.float64),
    )
    x = torch.randn(4, 2, 5, 6, dtype=torch.float64, requires_grad=True)
    potential = (steps[:, None, None] * F.relu(inner(x)).square()).sum() / 2
    torch.testing.assert_close(ops.GradientStep(inner, steps)(x), x - torch.autograd.grad(potential, x)[0])


def test_curves_are_piecewise_linear_interpolation():
    knots, heights = np.array([-1, 0, 0.5, 3]), np.array([[0, 2, 1, 1.5], [0, -1, 0, 0]])
    slopes = torch.tensor(np.diff(heights) / np.diff(knots))
    curves = ops.Curves(
        torch.zeros(3, dtype=torch.long), torch.tensor(knots[:-1]), torch.tensor(knots[1:]), slopes
    )
    x = np.linspace(-2, 4, 50)
    np.testing.assert_allclose(
        curves(torch.tensor(x)[:, None]).T, [np.interp(x, knots, h) for h in heights], atol=1e-12
    )
    assert hkr.lipschitz_bound(curves, (1,)) == pytest.approx(math.hypot(2, 2))
    with pytest.raises(ValueError, match="overlap"):
        ops.Curves(curves.columns, curves.lows, curves.highs + 0.1, slopes)


def test_a_ramp_pool_counts_the_values_over_narrow_ramps():
    x, knots = torch.tensor([[[0.0, 2, 3, 5]]]).double(), torch.tensor([[1, 1.25, 4]]).double()
    pool = ops.RampPool(knots, torch.full((4, 1), 0.5).double())
    assert pool(x).tolist() == [[3 * 0.25 / 2, (0.75 + 1.75 + 2.75) / 2]]
    assert hkr.lipschitz_bound(pool, (1, 4)) == pytest.approx(1)
    with pytest.raises(ValueError, match="rising"):
        ops.RampPool(knots.flip(1), pool.windows)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "error::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "layer", [ops.GroupSort(2), ops.FullSort(), ops.MaxMin(), ops.HalfAbs(), hkr.nn.L2Pool1d(2)]
)
def test_torchs_transforms_take_our_activations(layer):
    x = torch.randn(3, 4, 6, requires_grad=True)
    jacobian = torch.autograd.functional.jacobian(layer, x)
    torch.testing.assert_close(torch.func.jacrev(layer)(x), jacobian)
    per_sample = torch.func.vmap(torch.func.jacrev(lambda sample: layer(sample[None])[0]))(x)
    torch.testing.assert_close(per_sample[1], jacobian[1, :, :, 1])
    for traced in torch.jit.trace(layer, x), torch.fx.symbolic_trace(nn.Sequential(layer)):
        torch.testing.assert_close(traced(x), layer(x))
