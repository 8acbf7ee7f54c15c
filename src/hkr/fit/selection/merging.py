"""The mean of a batch of networks as one chain of plain layers, arranged so that its bound is tight."""

from functools import reduce

import torch
from torch import Tensor, nn

from hkr.fit.selection.encoding import Encoding
from hkr.fit.selection.networks import Networks
from hkr.nn import HalfAbs
from hkr.ops import Curves


def merge(networks: Networks) -> nn.Sequential:
    """The mean of networks of one candidate: [Curves,] then Linear layers with HalfAbs between them.

    Each member is a block of every layer, and the layers before the last have a bound of 1 together.
    """
    encoding, candidate, count = networks.encoding, networks.candidates[0], len(networks.candidates)
    (first, *later), biases = networks.weights(), networks.biases.unbind(1)
    head, origin = networks.head / count, encoding.means[None]
    # What a layer gives at one point fixes its bias, however its input is offset.
    at_origin = networks.first_layer(origin)
    # The slopes go from the curves into the first layer, whose norm then sees how they combine.
    speeds = encoding.speeds()
    first = first * speeds[:, None]
    if candidate.steepness:
        curves = _curves(encoding, speeds * count**0.5)
        start, inputs = [curves], curves(origin)[0]
        places = encoding.turns * origin.shape[1] + encoding.columns
        first = _spread(first * count**0.5, places, len(inputs) // count)
    else:
        start, inputs, first = [], origin[0], _spread(first, encoding.columns, origin.shape[1])
    if candidate.additive:
        rows = reduce(torch.matmul, reversed([first, *later]), head)
        rows = torch.cat([*rows], dim=1) if start else rows.sum(0)
        return nn.Sequential(*start, linear(rows, networks(origin).mean(0)[:, 0] - rows @ inputs))

    # A block-diagonal layer has the norm of its largest block, so the members are scaled to be alike.
    sizes = networks.first_bounds()[:, None, None] * count**0.5
    # The units that HalfAbs passes go first, and those that it folds last.
    order = torch.arange(at_origin.numel()).view(count, 2, -1).transpose(0, 1).flatten()
    weight = (torch.block_diag(*(first / sizes)) if start else (first / sizes).flatten(0, 1))[order]
    layers = [*start, linear(weight, (at_origin / sizes).flatten()[order] - weight @ inputs), HalfAbs()]
    for blocks, bias in zip(later, biases[1:], strict=True):
        weight = torch.block_diag(*blocks)[order][:, order]
        layers += [linear(weight, (bias / sizes).flatten()[order]), HalfAbs()]
    rows = torch.cat([*(head * sizes)], dim=1)[:, order]
    return nn.Sequential(*layers, linear(rows, networks.offsets.mean(0)[:, 0]))


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")  # which draws no random numbers
    layer.weight, layer.bias = (nn.Parameter(each.float().contiguous().clone()) for each in (weight, bias))
    return layer


def _spread(weights: Tensor, places: Tensor, width: int) -> Tensor:
    return weights.new_zeros(*weights.shape[:2], width).index_add_(2, places, weights)


def _curves(encoding: Encoding, divisors: Tensor) -> Curves:
    """Every member's features, each divided by its entry of `divisors` (networks, E)."""
    count, _, turns, pieces = encoding.heights.shape
    numeric, others, columns = encoding.numeric, encoding.others, len(encoding.means)
    lows, highs = divisors.new_zeros(2, columns, pieces)
    lows[numeric], highs[numeric] = encoding.knots[:, :-1], encoding.knots[:, 1:]
    slopes = divisors.new_zeros(count, turns, columns, pieces)
    slopes[:, :, numeric] = encoding.slopes().transpose(1, 2)
    # A column of two values gets one ramp, which goes on past both so that neither lies on a bend.
    low, high = (end[others] for end in encoding.ends)
    lows[others, 0], highs[others, 0] = 2 * low - high, 2 * high - low
    slopes[:, 0, others, 0] = 1 / encoding.scale[others]
    slopes[:, encoding.turns, encoding.columns] /= divisors.clamp_min(1e-30)[:, :, None]
    slopes = slopes.flatten(0, 1)
    is_kept = slopes.any(0) | (torch.arange(pieces) == 0)
    return Curves(is_kept.nonzero()[:, 0], lows[is_kept], highs[is_kept], slopes[:, is_kept])
