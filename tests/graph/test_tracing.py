"""Forward passes as people write them."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torchvision import models, transforms

import hkr

SHAPE = (4, 4, 4)
ROTATION = torch.linalg.qr(
    torch.randn(4, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
).Q
KERNEL = ROTATION[:, :, None, None]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.inner = function, nn.Sequential(nn.ReLU(inplace=True))
        self.register_buffer("zero", torch.zeros((), dtype=torch.float64))

    def forward(self, x):
        return self.function(x) if self.function.__code__.co_argcount == 1 else self.function(x, self)


def second_name(x):
    h = x * 1.0
    alias = h
    h += x.relu()
    return h + alias


def accumulated(x):
    total = torch.zeros_like(x)
    for share in 0.25, 0.75:
        total += share * x.tanh()
    return total


def assembled(x):
    out = x.new_ones(len(x), 5, 4, 4)
    out[:, :2] = x[:, 2:]
    out[:, 3:] = x[:, :2].abs()
    return out


def max_min(x):
    a, b = x.chunk(2, dim=1)
    return torch.cat([torch.maximum(b, a), torch.min(a, b)], 1)


def statistics_on_the_side(x, module):
    module.seen = x.std(), (x > 0).sum()
    return x.relu()


def gradient_step(x):
    return x - 2 * F.conv_transpose2d(F.conv2d(x, 3 * KERNEL, ROTATION[0]).relu(), 3 * KERNEL) / 9


TIGHT = [
    (lambda x: x + x.relu(), 2),
    (lambda x: (x + x.relu()) / 2 - 3, 1),
    (lambda x: 1 - 3 * x, 3),
    (lambda x: torch.cat([x, 2 * x], 1), math.sqrt(5)),
    (lambda x: torch.stack([x, x.flip(2)], -1).mean(-1), 1),
    (lambda x: torch.cat([x[:, :2], x[:, 2:].tanh()], 1), 1),
    (lambda x: x[:, :2] + x[:, 2:], math.sqrt(2)),
    (lambda x: x + x[:, :1], 3),
    (lambda x: x[:, [0, 0, 0, 1]], math.sqrt(3)),
    (lambda x: x.permute(0, 2, 3, 1).reshape(x.size(0), -1).view(-1, 8, 8).mT.roll(1, 2), 1),
    (lambda x: x.view(-1, 2).flip(1).view(x.shape), 1),
    (lambda x: torch.as_tensor(x).view(-1, 2).sort(1)[0].view(x.shape), 1),
    (lambda x: x.mean((2, 3)), 1 / 4),
    (lambda x: x.sum(axis=1, keepdims=True), 2),
    (lambda x: x - x.mean((-2, -1), keepdim=True), 1),
    (lambda x: x - x.mean(1)[:, None], 1),
    (lambda x: x.flatten(2).norm(dim=2), 1),
    (lambda x: (x**2).mean((2, 3)).add(1e-6).sqrt(), 1 / 4),
    (lambda x: torch.sqrt(F.avg_pool2d(x * x, 2) * 4), 1),
    (lambda x: F.lp_pool2d(x, 2, 2), 1),
    (lambda x: x.amax((2, 3)), 1),
    (lambda x: x.sort(1, descending=True)[0], 1),
    (lambda x: torch.cat([x.relu(), F.relu(-x)], 1), 1),
    (lambda x: F.interpolate(x, scale_factor=2), 2),
    (lambda x: F.pad(F.pixel_shuffle(x, 2), (1, 1), value=3.0), 1),
    (lambda x: F.conv2d(F.pad(x, (1, 1, 1, 1), "circular"), F.pad(KERNEL, (2, 0, 0, 2))), 1),
    (lambda x: (ROTATION @ x) @ ROTATION, 1),
    (lambda x: (ROTATION[:2] @ x[:, 0, 0].T).T, 1),
    (lambda x: F.conv2d(x * ROTATION[0, :, None, None], KERNEL / ROTATION[0, :, None, None]), 1),
    (lambda x: transforms.functional.normalize(x, [0.5] * 4, [0.5, 0.25, 1, 2]), 4),
    (lambda x: x.double().clamp(0, 1).contiguous().detach(), 1),
    (lambda x, module: x + module.inner(x), 2),
    (lambda x: torch.where(x >= 0, x, 0.1 * x), 1),
    (lambda x: x * (x > 0).double(), 1),
    (lambda x: torch.where(x < 2, x, 2.0), 2),
    (second_name, 4),
    (accumulated, 1),
    (assembled, 1),
    (max_min, 1),
    (statistics_on_the_side, 1),
    (gradient_step, 1),
]


@pytest.mark.parametrize(("function", "bound"), TIGHT)
def test_the_bound_is_the_one_worked_out_by_hand(function, bound):
    module, x = Function(function), torch.randn(5, *SHAPE, dtype=torch.float64)
    torch.testing.assert_close(hkr.freeze(module, SHAPE)(x), module(x.clone()), rtol=1e-12, atol=1e-12)
    assert hkr.lipschitz_bound(module, SHAPE) == pytest.approx(bound, rel=1e-9)


def through_a_view(x):
    h = x * 1.0
    h[:, :2].mul_(5)
    return h


def under_a_view(x):
    h = x * 1.0
    flat = h.flatten(1)
    h += x
    return flat


def into_a_buffer(x):
    store = torch.zeros(2, *x.shape, dtype=x.dtype)
    store[0].add_(x)
    return x + store.sum(0)


def without_versions(x):
    with torch.inference_mode():
        h = x * 1.0
        h[:, :2].clamp_(max=1e4)
    return h


def sliced_by_a_value(x):
    start = (x[0, 0, 0, 0] > 1e4).long()
    return x[:, start : start + 2]


def unseen(x):
    h = x * 1.0
    with torch._C.DisableTorchFunction():  # as in TorchScript, or an extension
        h.clamp_(max=1e4)
    return h


def through_statistics(x):
    mean, variance = torch.zeros(2, 4, dtype=x.dtype)
    F.batch_norm(x, mean, variance, training=True, momentum=1e-12)
    return x + mean[0]


def swallowed(x):
    try:
        return x * (2 if x.sum() > 1e9 else 1)
    except ValueError:
        return x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x * x.sigmoid(), "mul at.*product of two"),
        (lambda x: x @ x, "matmul at.*product of two"),
        (lambda x: x**2, "pow at.*square"),
        (lambda x: x / x.norm(dim=1, keepdim=True), "div at.*depends on the input"),
        (lambda x: x.sqrt(), "sqrt at"),
        (lambda x: x.exp(), "exp at"),
        (lambda x: x * (x > 1e-3), "gt at.*jump"),
        (lambda x: x * (x.flip(1) > 0) + x.roll(1, 1) * (x.flip(1) <= 0), "gt at.*jump"),
        (lambda x: x.round(), "round at"),
        (lambda x: x.long().double(), "long at"),
        (lambda x: x.to(torch.uint8).double(), "to at.*rounds"),
        (lambda x: torch.where(x > 50, 2 * x, x), "gt at"),
        (lambda x: x + 1e-9 * torch.randn_like(x), "randn_like at"),
        (lambda x: x if x.max() < 1e9 else 2 * x, "branches on a value"),
        (lambda x: x + 0 * x[0, 0, 0, 0].item(), "item at"),
        (lambda x: x + 0 * torch.from_numpy(np.sin(x.numpy())), "numpy at"),
        (lambda x: x * (1 + len(x[x > 1e9])), "gt at"),
        (through_statistics, "batch_norm at.*mixes the samples"),
        (swallowed, "branches on a value"),
        (lambda x: x + x.new_tensor((x - 1e4).relu()).sum(0), "new_tensor at"),
        (lambda x: x + (x - 1e4).relu().to_sparse().to_dense().sum(0), "to_sparse at"),
        (lambda x: x * len((x < 1e4).nonzero().unbind()) / x.numel(), "lt at"),
        (lambda x: torch.where(x > 1e7, 5e6, x), "gt at.*jump"),
        (sliced_by_a_value, "cannot be traced"),
        (unseen, "clamp at.*cannot be traced"),
        (without_versions, "clamp at.*alias"),
        (lambda x: x.transpose(0, 1)[:3].sort(1)[0], "mixes the samples"),
        (lambda x: x - x.mean(0), "mean at.*mixes the samples"),
        (lambda x: x - x.mean(), "mean at.*mixes the samples"),
        (lambda x: x + x.roll(1, 0), "mixes the samples"),
        (lambda x: x - x[0], "mixes the samples"),
        (lambda x: x.flip(0), "flip at.*mixes the samples"),
        (lambda x: x.softmax(0), "Softmax.*mixes the samples"),
        (lambda x: x * torch.arange(len(x)).view(-1, 1, 1, 1), "mixes the samples"),
        (through_a_view, "mul at.*alias"),
        (under_a_view, "add at.*alias"),
        (into_a_buffer, "add at.*alias"),
    ],
)
@pytest.mark.filterwarnings("ignore:To copy construct")
def test_what_cannot_be_bounded_is_refused_with_its_line(function, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        hkr.lipschitz_bound(Function(function), SHAPE)
    assert "test_tracing.py:" in str(refusal.value)


@pytest.mark.parametrize(
    "function",
    [lambda x: x / len(x), lambda x: x + torch.rand(4), lambda x: (x, x), lambda x: x.new_ones(3, 1)],
)
def test_a_pass_that_is_no_one_function_of_a_sample_is_refused(function):
    with pytest.raises(ValueError, match="differs from it|must return one tensor"):
        hkr.freeze(Function(function), SHAPE)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True), (2, 3, 4)),
        (nn.Upsample(size=(2, 7), mode="bicubic"), (1, 5, 4)),
        (nn.Upsample(size=7, mode="linear"), (2, 3)),
        (transforms.Resize((3, 2)), (1, 7, 5)),
        (nn.AdaptiveAvgPool2d((7, None)), (2, 1, 3)),
        (nn.AdaptiveAvgPool1d(3), (2, 7)),
    ],
)
def test_resizing_gets_the_norm_of_its_matrix(layer, shape):
    basis = torch.eye(math.prod(shape), dtype=torch.float64).view(-1, *shape)
    torch.testing.assert_close(hkr.freeze(layer, shape)(basis), layer(basis))
    norm = torch.linalg.matrix_norm(layer(basis).flatten(1), 2).item()
    assert norm <= hkr.lipschitz_bound(layer, shape) <= norm * (1 + 1e-9)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("hook", [nn.utils.spectral_norm, nn.utils.weight_norm])
def test_a_hook_that_derives_the_weight_is_followed(hook):
    torch.manual_seed(0)
    layer = hook(nn.Linear(4, 3)).eval()
    for parameter in layer.parameters():
        parameter.data.normal_()
    bound = hkr.lipschitz_bound(layer, (4,))
    matrix = layer(torch.eye(4)) - layer.bias
    assert bound == pytest.approx(torch.linalg.matrix_norm(matrix, 2).item(), rel=1e-5)


def test_a_branch_of_zero_weights_costs_no_radius():
    zero = nn.Linear(2, 2).double()
    zero.weight.data.zero_(), zero.bias.data.fill_(1)
    result = hkr.certify(Function(lambda x: x + zero(x)), [[1.0, 0.0]])
    assert result.radius.item() == pytest.approx(math.sqrt(0.5))


def test_one_probability_is_no_score_but_a_difference_of_two_is():
    with pytest.raises(ValueError, match="final Softmax"):
        hkr.certify(Function(lambda x: x.softmax(1)[:, 1]), [[1.0, 0.0]])
    result = hkr.certify(Function(lambda x: x.sigmoid()[:, 1] - x.sigmoid()[:, 0]), [[1.0, 0.0]])
    assert result.prediction.item() == 0 and 0 < result.radius.item() <= math.sqrt(0.5)


def test_no_sample_is_left_alone_in_the_comparison():
    squeezing = Function(lambda x: x.squeeze().log_softmax(1))
    assert len(hkr.certify(squeezing, torch.zeros(4097, 2, 1)).radius) == 4097


def test_a_frozen_graph_takes_the_precision_of_the_layers_around_it():
    frozen = hkr.freeze(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval(), (4,))
    network, x = nn.Sequential(frozen, nn.Linear(4, 2)), torch.randn(3, 4)
    torch.testing.assert_close(hkr.freeze(network, (4,))(x), network(x))
    with pytest.raises(ValueError, match="floating-point"):
        frozen(x.long())


def test_a_copy_that_gives_a_number_for_a_nan_is_refused():
    class Root(nn.Module):
        def forward(self, x):
            return x.sqrt() ** 2

        def frozen_copy(self):
            return nn.ReLU()

    with pytest.raises(ValueError, match="differs from it"):
        hkr.freeze(Root(), (4,))


@pytest.mark.parametrize("rounded", [False, True])
def test_a_dense_gradient_step_has_the_bound_one(rounded):
    torch.manual_seed(0)

    class Block(nn.Linear):
        def forward(self, x):
            step = 2 / torch.linalg.matrix_norm(self.weight, 2) ** 2
            hidden = super().forward(x).relu()
            return x - (hidden @ (step * self.weight) if rounded else step * (hidden @ self.weight))

    assert 1 <= hkr.lipschitz_bound(Block(6, 9), (6,)) <= 1 + 1e-5


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(-1)])
def test_a_final_softmax_changes_no_certificate(last):
    torch.manual_seed(0)
    body, x = hkr.nn.build_network("D8", (5,), 3), torch.randn(20, 5)
    with_it, without = hkr.certify(nn.Sequential(body, last), x), hkr.certify(body, x)
    assert torch.equal(with_it.radius, without.radius) and torch.equal(with_it.prediction, without.prediction)


def test_batch_norm_is_folded_before_it_is_bounded():
    network = nn.Sequential(nn.Conv1d(2, 2, 1, bias=False), nn.BatchNorm1d(2, eps=1e-30)).eval()
    network[0].weight.data = torch.diag(torch.tensor([100, 0.01]))[..., None]
    network[1].running_var = torch.tensor([1e4, 1e-4])
    assert hkr.lipschitz_bound(network, (2, 5)) == pytest.approx(1, rel=1e-6)


def test_a_resnet_gets_a_true_bound_and_a_plain_word_on_it():
    torch.manual_seed(0)
    network = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=10).eval()
    report = hkr.bound_report(network, (3, 16, 16))
    assert sum(row.share for row in report) == pytest.approx(1) and report[-1].bound == report.bound > 100
    assert "layer2.0.downsample.0" in str(report) and not any("Scale" in row.name for row in report)


def test_the_report_finds_the_loose_operation():
    loose = nn.Linear(4, 4)
    loose.weight.data = 1e5 * torch.eye(4)
    report = hkr.bound_report(nn.Sequential(hkr.nn.Linear(4, 4), nn.ReLU(), loose), (4,))
    assert [row.factor for row in report] == pytest.approx([1, 1, 1e5], rel=1e-5)
    assert report[2].share > 0.999 and "of no use" in str(report)
