"""Our layers under torch's own transforms and tracers, and on a device without float64."""

import io

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import hkr

LAYERS = {
    "wide": (lambda **options: hkr.nn.Linear(5, 3, **options), (5,)),
    "tall": (lambda **options: hkr.nn.Linear(3, 5, **options), (3,)),
    "signal": (lambda **options: hkr.nn.Conv1d(2, 4, 4, stride=2, **options), (2, 8)),
    "image": (lambda **options: hkr.nn.Conv2d(2, 4, (2, 3), padding=1, **options), (2, 4, 4)),
}


@pytest.fixture(params=["orthogonal", "bjorck"])
def constraint(request):
    return request.param


@pytest.fixture(params=LAYERS)
def case(request, constraint):
    torch.manual_seed(0)
    make, shape = LAYERS[request.param]
    layer = make(constraint=constraint)
    for parameter in layer.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return layer, torch.randn(3, *shape)


def test_function_transforms_agree_with_autograd_also_in_training_mode(case):
    layer, x = case
    parameters = dict(layer.named_parameters())
    jacobian, mapped = torch.func.jacrev(layer)(x), torch.vmap(layer)(x[:, None])[:, 0]
    gradients = torch.func.grad(lambda p: torch.func.functional_call(layer, p, x).sin().sum())(parameters)
    layer.eval()(x).sin().sum().backward()
    torch.testing.assert_close(jacobian, torch.autograd.functional.jacobian(layer, x))
    torch.testing.assert_close(mapped, layer(x))
    torch.testing.assert_close(gradients, {k: p.grad for k, p in parameters.items()}, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("activation", [hkr.nn.GroupSort, hkr.nn.FullSort, hkr.nn.MaxMin, hkr.nn.HalfAbs])
def test_a_dense_network_gives_a_gradient_for_each_sample_under_vmap(activation):
    layers = hkr.nn.Linear(5, 6), hkr.nn.BatchCentering(6), activation(), hkr.nn.Linear(6, 1)
    network, x = torch.nn.Sequential(*layers).eval(), torch.randn(4, 5, requires_grad=True)
    mapped = torch.vmap(torch.func.jacrev(network))(x)[:, 0]
    torch.testing.assert_close(mapped, torch.autograd.grad(network(x).sum(), x)[0])


def saved_jit_trace(layer, x):
    torch.jit.save(torch.jit.trace(layer, x), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated", "error::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "trace",
    [
        saved_jit_trace,
        lambda layer, x: torch.fx.symbolic_trace(layer),
        lambda layer, x: torch.export.export(layer, (x,)).module(),
    ],
    ids=["jit", "fx", "export"],
)
def test_a_traced_layer_computes_the_same_from_new_weights(case, trace):
    layer, x = case
    traced = trace(layer.eval(), x)
    weight = torch.randn_like(layer.weight)
    layer.weight.data.copy_(weight)
    traced.weight.data.copy_(weight)
    torch.testing.assert_close(traced(2 * x), layer(2 * x))


class LikeApplesGpu(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        assert not (isinstance(result, torch.Tensor) and result.is_mps and result.dtype == torch.float64)
        return result


@pytest.mark.parametrize("exact", [False, True])
def test_no_float64_is_made_on_apples_gpu(exact):
    layer = hkr.nn.Linear(5, 3)
    with FakeTensorMode(), LikeApplesGpu(), torch.no_grad():
        layer.weight = torch.nn.Parameter(torch.empty(3, 5, device="mps"))
        weight = layer.constrained_weight(exact)
    assert weight.is_mps and weight.dtype == torch.float32
