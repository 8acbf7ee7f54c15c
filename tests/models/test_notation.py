import contextlib

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hkr
from hkr.errors import InputError
from hkr.models.notation import plan_layers

TOKENS = st.sampled_from(["C4", "c3", "D6", "P", "U", "G", " u ", "D0", "", "D", "C-1", "D²", "D99999999"])


@pytest.mark.parametrize(("classes", "scores"), [(2, 1), (5, 5)])
@pytest.mark.parametrize(
    ("layers", "shape"),
    [("C4-P-U-C6-D8", (3, 10, 14)), ("c4 - D8", (2, 9)), ("U-C6-P-U-C4", (2, 19)), ("", (4,))],
)
def test_the_head_fits_the_classes(layers, shape, classes, scores):
    network = hkr.nn.build_network(layers, shape, classes)
    assert network(torch.zeros(3, *shape)).shape == (3, scores)
    assert hkr.lipschitz_bound(network, shape) <= 1 + 1e-5


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ("D8-C4", "needs an image"),
        ("X3", "'X3'"),
        ("P-P-P-P", "2×2"),
        ("D9000", "too large"),
        ("P-" * 300, "limit"),
    ],
)
def test_bad_layers_name_the_cause(layers, cause):
    with pytest.raises(InputError, match=cause):
        hkr.nn.build_network(layers, (1, 8, 8), 2)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text() | st.text("CDPU-0123456789"), st.sampled_from([(5,), (2, 7), (1, 6, 7)]))
def test_any_text_gives_a_plan_or_a_clear_error(layers, shape):
    with contextlib.suppress(InputError):
        assert plan_layers(layers, shape, 3)[-1][2] == (3,)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(TOKENS, max_size=5).map("-".join), st.sampled_from(["halfabs", "maxmin", "prelu"]))
def test_any_tokens_give_a_working_network_or_a_clear_error(layers, activation):
    with contextlib.suppress(InputError):
        network = hkr.nn.build_network(layers, (1, 6, 7), 3, activation=activation)
        assert hkr.certify(network, torch.ones(2, 1, 6, 7)).radius.shape == (2,)


@pytest.mark.parametrize("shape", [(2, 20), (1, 20, 20)])
def test_global_pooling_does_not_see_where_a_pattern_lies(shape):
    net, x = hkr.nn.build_network("C4-G-D4", shape, 3).eval(), torch.zeros(1, *shape)
    x[..., 5] = 1
    torch.testing.assert_close(net(x), net(x.roll(7, -1)))
    assert not torch.allclose(net(x), net(2 * x))
    with pytest.raises(InputError, match="C needs an image or a signal"):
        hkr.nn.build_network("G-C4", shape, 3)
