import json

import pytest
import torch
from torch import nn

import hkr
from hkr.certificates.rules import RULES
from hkr.nn import plain


class Residual(nn.Module):
    def forward(self, x):
        return x + x


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class DoubledOurs(hkr.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Twice(nn.Sequential):
    def forward(self, x):
        return super().forward(super().forward(x))


class Scale(nn.Module):
    def forward(self, x):
        return 3 * x

    def frozen_copy(self):
        layer = nn.Linear(4, 4, bias=False)
        layer.weight.copy_(3 * torch.eye(4))
        return layer


def hooked(layer, kind="register_forward_hook"):
    getattr(layer, kind)(lambda *arguments: None)
    return layer


def patched(layer, method):
    setattr(layer, method, lambda x, *_: 2 * x)
    return layer


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        (nn.BatchNorm1d(4).eval(), "BatchNorm1d"),
        (nn.Dropout(), "Dropout"),
        (Residual(), "Residual"),
        (Doubled(4, 4), "Doubled"),
        (DoubledOurs(4, 4), "DoubledOurs"),
        (Twice(nn.Linear(4, 4)), "Twice"),
        (nn.ModuleList([nn.Linear(4, 4)]), "ModuleList"),
        (nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)), "ParametrizedLinear"),
        (hooked(nn.Linear(4, 4)), "hook"),
        (hooked(hkr.nn.Linear(4, 4), "register_forward_pre_hook"), "hook"),
        (hooked(nn.Sequential(nn.ReLU())), "hook"),
        (patched(nn.Linear(4, 4), "forward"), "forward"),
        (patched(nn.Conv1d(4, 4, 1), "_conv_forward"), "_conv_forward"),
    ],
)
def test_what_has_no_bound_is_refused_by_name(layer, name):
    with pytest.raises((TypeError, ValueError), match=name):
        hkr.lipschitz_bound(nn.Sequential(nn.Sequential(nn.ReLU(), layer)), (4,))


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


def test_a_users_layer_freezes_to_built_in_ones():
    network = nn.Sequential(Scale(), nn.Dropout().eval())
    assert hkr.lipschitz_bound(network, (4,)) == pytest.approx(3)


def test_the_copy_shares_nothing_and_leaves_the_random_state():
    torch.manual_seed(0)
    network = nn.Sequential(hkr.nn.Linear(4, 4, constraint="spectral"), hkr.nn.ConstPReLU(), nn.Linear(4, 1))
    x, state = torch.randn(3, 4), torch.get_rng_state()
    frozen = hkr.freeze(network)
    before = frozen(x)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 1
    assert torch.equal(frozen(x), before)
    assert torch.equal(torch.get_rng_state(), state)
    assert [type(layer) for layer in frozen] == [nn.Linear, nn.PReLU, nn.Linear]
    assert all(parameter.requires_grad for parameter in network.parameters()) and network.training


def test_a_description_rebuilds_the_network():
    torch.manual_seed(0)
    frozen = hkr.freeze(nn.Sequential(hkr.nn.build_network("U-C4-P-D8", (1, 7, 9), 3, activation="prelu")))
    rebuilt = plain.build(json.loads(json.dumps(plain.describe(frozen))))
    rebuilt.load_state_dict(frozen.state_dict(), assign=True)
    x = torch.randn(2, 1, 7, 9)
    assert torch.equal(rebuilt(x), frozen(x))


def test_every_plain_layer_has_a_rule():
    assert plain.ARGUMENTS.keys() == RULES.keys()
