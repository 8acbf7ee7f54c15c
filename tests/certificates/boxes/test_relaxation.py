"""Bounds over boxes against the scores at many points, for every operation and for random graphs of them."""

import math
import random

import pytest
import torch
from torch import nn

import hkr
from hkr import ops
from hkr.certificates import Certifier
from hkr.certificates.boxes import Verifier, tuning
from hkr.certificates.boxes.box import Boxes
from hkr.certificates.boxes.margins import Margins
from hkr.certificates.boxes.relaxation import Relaxation
from hkr.graph import Graph
from hkr.graph.graph import Node
from hkr.ops.base import as_operation
from tests.ops.test_operations import EXAMPLES, IMAGE, each_example


def random_boxes(shape, seed):
    """Of many sizes, with all sides or only a few."""
    generator = torch.Generator().manual_seed(seed)
    x, sides, chance = torch.rand(3, 8, math.prod(shape), dtype=torch.float64, generator=generator)
    sides = sides * torch.tensor([0, 1e-3, 0.1, 0.3, 1, 3, 0.5, 4])[:, None]
    sides[6:] *= chance[6:] <= chance[6:].kthvalue(2, keepdim=True).values
    return Boxes(4 * x - 2 - sides, 4 * x - 2 + sides)


def assert_bounds_hold(network, shape, seed=0):
    """Each kind of backward pass stays under the least change that sampling and descent can find."""
    margins, boxes = Margins(Certifier(network, shape)), random_boxes(shape, seed)
    weights, rows = torch.randn(len(boxes), 3, dtype=torch.float64), torch.arange(len(boxes))

    def change(points):
        scores = margins.scores(points.flatten(0, 1))[0].view(-1, len(boxes), 3)
        return ((scores - margins.scores(boxes.centre)[0]) * weights).sum(2)

    shares, least = (2 * torch.rand(24, *boxes.lower.shape, dtype=torch.float64) - 0.5).clamp(0, 1), math.inf
    for stride in 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0:
        values = change(boxes.lower.lerp(boxes.upper, shares.requires_grad_()))
        least = values.detach().amin(0).clamp(max=least)
        shares = (shares.detach() - stride * torch.autograd.grad(values.sum(), shares)[0].sign()).clamp(0, 1)
    with torch.no_grad():
        for refined, steps in (0, 0), (1000, 6):
            bounds = tuning.least(
                Relaxation(margins.circuit, boxes, refined), weights, rows, steps, least + math.inf
            )[0]
            assert (bounds <= least + 1e-12).all()
    assert bounds.isfinite().all() and bounds[0] > -1e-6
    return bounds, least


def with_head(layer, shape):
    size = math.prod(as_operation(layer).output_shape(shape))
    return [layer, nn.Flatten(), nn.Linear(size, 3)]


@each_example
def test_the_bounds_of_each_operation_hold(layer, shape):
    torch.manual_seed(0)
    bounds, least = assert_bounds_hold(nn.Sequential(*with_head(layer, shape)).double(), shape)
    if as_operation(layer).linear_part():
        torch.testing.assert_close(bounds, least, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("seed", range(16))
def test_the_bounds_of_random_graphs_hold(seed):
    torch.manual_seed(seed)
    choice, nodes, vectors = random.Random(seed).choice, [], [0]

    def add(layer, *sources):
        nodes.append(Node(as_operation(layer), sources or (len(nodes),)))
        return len(nodes)

    for layer, shape in (choice(EXAMPLES) for _ in range(4)):
        add(nn.Linear(4, math.prod(shape)), choice(vectors[-2:]))
        add(ops.Reshape(shape)), add(layer), add(nn.Flatten())
        add(nn.Linear(math.prod(as_operation(layer).output_shape(shape)), 4))
        join = choice([ops.Sum(), ops.Select([4, 4], torch.tensor([0, 1, 2, 5]))])
        vectors.append(add(join, len(nodes), choice(vectors)))
    add(nn.Linear(4, 3))
    assert_bounds_hold(Graph(nodes), (4,), seed)


def test_a_wasserstein_model_is_bounded_where_its_images_have_mass():
    torch.manual_seed(0)
    network = nn.Sequential(ops.MassEmbedding((1, 3, 3), 4), ops.HalfAbs(), nn.Linear(4, 3)).double()
    x = torch.rand(6, 1, 3, 3, dtype=torch.float64)
    x[0] = 0.01
    lower, upper = (x - 0.02).clamp(min=0), x + 0.02
    low, high = Verifier(Certifier(network, (1, 3, 3))).score_bounds(lower, upper)
    for share in torch.rand(200, *x.shape, dtype=torch.float64).round():
        scores = network(lower.lerp(upper, share))
        assert ((low <= scores) & (scores <= high)).all()
    assert low[1:].isfinite().all() and low[0].isinf().all()
    assert hkr.verify(network, lower, upper).verdict[0] != "proved"


@pytest.mark.parametrize(
    "layer", [e[0] for e in EXAMPLES if as_operation(e[0]).curvature() < math.inf], ids=repr
)
def test_a_curvature_is_just_over_the_second_differences(layer):
    operation, x = as_operation(layer), torch.arange(-20_000, 20_000, dtype=torch.float64) / 1000
    assert 0.98 < operation(x).diff(n=2).abs().max() * 1e6 / operation.curvature() <= 1 + 1e-6


def test_a_gradient_step_is_followed_value_by_value():
    torch.manual_seed(0)
    step = ops.GradientStep(nn.Conv1d(2, 3, 3, padding=1, padding_mode="circular"), torch.rand(3))
    bounds, least = assert_bounds_hold(nn.Sequential(*with_head(step, (2, 8))).double(), (2, 8))
    assert bounds[1] > 1.01 * least[1]


@pytest.mark.parametrize(
    "pool", [nn.MaxPool2d(3, 2, 1), nn.AdaptiveMaxPool2d(2), ops.MaxMin(), ops.FullSort()]
)
def test_the_ranges_after_maxima_are_those_of_the_boxs_ends(pool):
    margins, boxes = Margins(Certifier(nn.Sequential(*with_head(pool, IMAGE)), IMAGE)), random_boxes(IMAGE, 0)
    reach = Relaxation(margins.circuit, boxes, 0).reaches[-3]
    for change, end in (reach.low, boxes.lower), (reach.high, boxes.upper):
        torch.testing.assert_close(reach.centre + change, pool(end.view(-1, *IMAGE)).flatten(1))


@pytest.mark.parametrize("has_skip", [False, True])
def test_the_forms_after_curves_hold_every_value(has_skip):
    torch.manual_seed(0)
    knots = torch.linspace(-2, 2, 5).repeat(4, 1)
    ramps = torch.arange(4).repeat_interleave(4), knots[:, :-1].flatten(), knots[:, 1:].flatten()
    layers = ops.Curves(*ramps, torch.randn(3, 16)), nn.Linear(12, 4), ops.Sum(), nn.Linear(4, 3)
    sources = (0,), (1,), (2, 0 if has_skip else 2), (3,)
    margins = Margins(Certifier(Graph(map(Node, map(as_operation, layers), sources)), (4,)))
    boxes = random_boxes((4,), 0)
    boxes.lower[:, 2:], boxes.upper[:, 2:] = 0, 1
    boxes = Boxes(boxes.lower, boxes.upper, (torch.tensor([2, 3]),))
    shares = (1.4 * torch.rand(2000, 8, 4, dtype=torch.float64) - 0.2).clamp(0, 1)
    shares[..., 2:] = torch.eye(3)[torch.randint(3, (2000, 8)), :2]
    steps = margins.certifier.graph.steps(boxes.lower.lerp(boxes.upper, shares).flatten(0, 1))
    for reach, (_, values) in zip(Relaxation(margins.circuit, boxes, 0).reaches[1:], steps, strict=True):
        (low, high), changes = reach.form.extent(), values.view(2000, 8, -1) - reach.centre
        assert ((low <= changes) & (changes <= high)).all()
        assert len(reach.form.terms) == (5 if has_skip else 7)
