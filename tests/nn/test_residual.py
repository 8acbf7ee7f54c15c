import pytest
import torch

import hkr

BLOCKS = {
    "dense": (lambda: hkr.nn.ResidualLinear(6), (6,)),
    "dense and spectral": (lambda: hkr.nn.ResidualLinear(6, 9, constraint="spectral"), (6,)),
    "signal": (lambda: hkr.nn.ResidualConv1d(4, 2, 5, dilation=2), (4, 9)),
    "image": (lambda: hkr.nn.ResidualConv2d(2, 4), (2, 5, 4)),
    "circular": (lambda: hkr.nn.ResidualConv2d(4, kernel_size=(3, 5), padding_mode="circular"), (4, 4, 5)),
    "mix": (lambda: hkr.nn.ResidualMix(torch.nn.Sequential(hkr.nn.Linear(6, 6), hkr.nn.MaxMin()), 0.3), (6,)),
}


@pytest.fixture(params=BLOCKS)
def case(request):
    torch.manual_seed(0)
    make, shape = BLOCKS[request.param]
    block = make()
    for parameter in block.parameters():
        parameter.data += torch.randn_like(parameter)
    return block.double().eval(), shape


def test_a_block_does_not_expand_and_its_bound_shows_it(case, singular_values):
    block, shape = case
    bound = hkr.lipschitz_bound(block, shape)
    assert max(singular_values(block, shape)[0] for _ in range(3)) <= bound <= 1 + 1e-4


def test_a_block_freezes_to_the_same_function(case):
    block, shape = case
    x = torch.randn(5, *shape).double()
    torch.testing.assert_close(hkr.freeze(block, shape)(x), block(x))


def test_a_spectral_block_follows_the_formula():
    torch.manual_seed(0)
    block, x = hkr.nn.ResidualLinear(4, 7, bias=False, constraint="spectral").eval(), torch.randn(5, 4)
    w = block.inner.weight.data = torch.randn(7, 4)
    torch.testing.assert_close(block(x), x - 2 * (x @ w.T).relu() @ w / torch.linalg.svdvals(w)[0] ** 2)


def test_blocks_learn_what_no_linear_model_can():
    torch.manual_seed(0)
    x = 3 * torch.randn(256, 1, 2)
    y = (x.prod(2)[:, 0] > 0).long()
    network = torch.nn.Sequential(
        *(hkr.nn.Conv1d(1, 8, 1), hkr.nn.ResidualConv1d(8), torch.nn.Flatten()),
        *(hkr.nn.BatchCentering(16), hkr.nn.ResidualLinear(16), hkr.nn.Linear(16, 1)),
    )
    optimizer = hkr.Muon(network)
    for _ in range(80):
        optimizer.zero_grad()
        with optimizer.trusted():
            hkr.HingeKRLoss(margin=0.3)(network(x), y).backward()
        optimizer.step()
    hkr.nn.recompute_means(network, [x])
    assert (hkr.certify(network, x).prediction == y).float().mean() > 0.9


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: hkr.nn.ResidualConv2d(4, kernel_size=2), "odd"),
        (lambda: hkr.nn.ResidualConv2d(4, stride=2), "stride"),
        (lambda: hkr.nn.ResidualMix(torch.nn.ReLU(), 1.5), "alpha"),
    ],
)
def test_bad_settings_are_refused_by_name(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
