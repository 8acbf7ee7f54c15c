import copy
import json
import pickle

import pytest
import torch
from torch import nn

import hkr
from hkr.graph import describe, rebuild


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class DoubledOurs(hkr.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Twice(nn.Sequential):
    def forward(self, x):
        return super().forward(super().forward(x))


class Standardising(nn.Module):
    """Its copy is faithful only with the spread 1."""

    def __init__(self, spread):
        super().__init__()
        self.inner, self.spread = nn.Linear(4, 1), spread

    def forward(self, x):
        return self.inner(x.flatten(1) / self.spread)

    def frozen_copy(self):
        return nn.Sequential(nn.Flatten(), self.inner)


class Saturating(Standardising):
    def forward(self, x):
        return self.inner(x.clamp(max=1e4))

    def frozen_copy(self):
        return self.inner


def hooked(layer, kind="register_forward_hook"):
    getattr(layer, kind)(lambda *arguments: None)
    return layer


def patched(layer):
    layer.forward = lambda x: 2 * x
    return layer


def with_weight(layer, weight):
    layer.weight.data = weight
    return layer


@pytest.mark.parametrize(
    ("build", "bound"),
    [
        (lambda: with_weight(Doubled(4, 4), torch.eye(4)), 2),
        (lambda: DoubledOurs(4, 4), 2),
        (lambda: Twice(with_weight(nn.Linear(4, 4), 3 * torch.eye(4))), 9),
        (lambda: patched(nn.Linear(4, 4)), 2),
        (lambda: patched(hkr.nn.HalfAbs()), 2),
        (lambda: nn.utils.parametrizations.orthogonal(nn.Linear(4, 4)), 1),
        (lambda: nn.DataParallel(DoubledOurs(4, 4)), 2),
        (lambda: torch.compile(DoubledOurs(4, 4), backend="eager"), 2),
        (lambda: Twice(torch.compile(DoubledOurs(4, 4), backend="eager")), 4),
        (lambda: Twice(hkr.freeze(DoubledOurs(4, 4), (4,))), 4),
    ],
)
def test_a_layer_is_bounded_by_what_it_computes(build, bound):
    assert hkr.lipschitz_bound(nn.Sequential(nn.ReLU(), build()), (4,)) == pytest.approx(bound, rel=1e-5)


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        (nn.BatchNorm1d(4), r"BatchNorm1d.*\.eval\(\)"),
        (Twice(nn.BatchNorm1d(4)), r"BatchNorm1d.*\.eval\(\)"),
        (nn.BatchNorm1d(4, track_running_stats=False).eval(), "mixes the samples"),
        (nn.Dropout(), "Dropout"),
        (Twice(nn.Dropout()), "Dropout"),
        (nn.LayerNorm(4), "layer_norm.*LayerNorm"),
        (nn.ModuleList([nn.Linear(4, 4)]), "ModuleList"),
        (hooked(nn.Linear(4, 4)), "hook"),
        (hooked(hkr.nn.Linear(4, 4), "register_forward_pre_hook"), "hook"),
        (Twice(hooked(nn.ReLU())), "hook"),
    ],
)
def test_what_has_no_bound_is_refused_by_name(layer, name):
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(ValueError, match=name):
        hkr.lipschitz_bound(nn.Sequential(nn.Sequential(nn.ReLU(), layer)), (4,))
    torch.testing.assert_close(layer.state_dict(), before)


@pytest.mark.parametrize("kind", [nn.Conv2d, hkr.nn.Conv2d])
def test_padding_that_torch_would_ignore_is_refused(kind):
    layer = kind(2, 2, 3, padding_mode="circular")
    layer.padding = (1, 1)
    with pytest.raises(ValueError, match="padding"):
        hkr.freeze(layer)


def test_a_global_hook_is_refused():
    with (
        nn.modules.module.register_module_forward_hook(lambda *_: None),
        pytest.raises(ValueError, match="hook"),
    ):
        hkr.freeze(nn.ReLU())


def test_a_frozen_copy_is_used_only_if_it_is_faithful():
    x = torch.randn(5, 2, 2)
    faithful = Standardising(1)
    torch.testing.assert_close(hkr.freeze(faithful)(x), faithful(x))
    for attempt in hkr.freeze, lambda net: hkr.certify(net, x), lambda net: hkr.lipschitz_bound(net, (4,)):
        with pytest.raises(ValueError, match="frozen copy of Standardising differs"):
            attempt(Standardising(1.05))


def test_certify_compares_on_the_users_own_samples():
    network, x = Saturating(1), torch.randn(5, 4)
    assert hkr.certify(network, x).radius.all()
    with pytest.raises(ValueError, match="these samples"):
        hkr.certify(network, x + 2e4)


def test_a_sample_on_the_boundary_is_no_disagreement():
    torch.manual_seed(0)
    network = nn.Sequential(hkr.nn.Linear(30, 30), nn.BatchNorm1d(30).eval(), nn.Linear(30, 1))
    for x in torch.randn(20, 1, 30):
        network[-1].bias.data -= network(x).detach()[0]
        assert hkr.certify(network, x).radius < 1e-5


def test_a_large_offset_that_the_module_removes_costs_no_digits():
    network = nn.Sequential(nn.BatchNorm1d(4, affine=False).eval(), nn.Linear(4, 1))
    network[0].running_mean += 1e6
    x = 1e6 + torch.randn(9, 4)
    torch.testing.assert_close(
        hkr.freeze(network, (4,))(x).double(), network.double()(x.double()), atol=1e-5, rtol=0
    )


def test_only_a_chain_needs_no_shape():
    chain = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.Dropout(), nn.Flatten()).eval()
    frozen = hkr.freeze(chain)
    for side in 5, 8:
        x = torch.randn(2, 2, side, side)
        torch.testing.assert_close(frozen(x), chain(x))
    with pytest.raises(ValueError, match="input_shape"):
        hkr.freeze(Twice(chain[0]))


def test_a_traced_graph_refuses_another_shape():
    frozen = hkr.freeze(Twice(nn.Conv1d(1, 1, 3)), (1, 8))
    for attempt in frozen, lambda x: hkr.certify(frozen, x):
        with pytest.raises(ValueError, match=r"frozen for samples of shape \(1, 8\)"):
            attempt(torch.zeros(2, 1, 9))


@pytest.mark.parametrize("container", [nn.Sequential, Twice])
def test_the_copy_shares_nothing_and_leaves_the_network_and_the_random_state(container):
    torch.manual_seed(0)
    spectral = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4))
    network = container(hkr.nn.Linear(4, 4, constraint="spectral"), hkr.nn.ConstPReLU(), spectral)
    x, state, weights = torch.randn(3, 4), torch.get_rng_state(), copy.deepcopy(network.state_dict())
    frozen = hkr.freeze(network, (4,))
    before = frozen(x)
    torch.testing.assert_close(network.state_dict(), weights, rtol=0, atol=0)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 1
    assert torch.equal(frozen(x), before)
    assert torch.equal(torch.get_rng_state(), state)
    assert all(isinstance(layer, kind) for layer, kind in zip(frozen, [nn.Linear, nn.PReLU], strict=False))
    assert all(p.requires_grad for p in network.parameters()) and all(m.training for m in network.modules())


def test_a_graph_survives_json_pickle_and_deepcopy():
    torch.manual_seed(0)
    frozen = hkr.freeze(hkr.nn.build_network("U-C4-P-D8", (1, 7, 9), 3, activation="prelu"))
    rebuilt = rebuild(json.loads(json.dumps(describe(frozen))), frozen.state_dict())
    x = torch.randn(2, 1, 7, 9)
    for twin in rebuilt, pickle.loads(pickle.dumps(frozen)), copy.deepcopy(frozen):
        assert torch.equal(twin(x), frozen(x))
