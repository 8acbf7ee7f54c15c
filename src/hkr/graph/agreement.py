"""The guard that a frozen graph computes what its module does. It is a test, not a proof."""

import contextlib
import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from hkr.graph.graph import Graph
from hkr.graph.running import call, example_weight
from hkr.ops import Affine, MassEmbedding, NotCertifiable, Shape

_VALUES_AT_ONCE = 1 << 20
_LARGEST_GUESS = 256


def probes(shape: Shape) -> Iterator[Tensor]:
    """Batches of several scales, and of other sizes than the traced one."""
    generator = torch.Generator().manual_seed(0)
    yield torch.rand(2, *shape, generator=generator)
    yield torch.randn(4, *shape, generator=generator) * torch.tensor([0.1, 1, 1, 4]).view(
        4, *[1] * len(shape)
    )
    yield 100 * torch.randn(2, *shape, generator=generator)


def check_on_probes(network: nn.Module, graph: Graph, shape: Shape) -> None:
    for batch in probes(shape):
        _check(network, graph, batch, "a random input")


def check_on_samples(network: nn.Module, graph: Graph, samples: Tensor) -> None:
    size = max(2, min(4096, _VALUES_AT_ONCE // math.prod(samples.shape[1:])))
    # None is left alone, since a forward pass that calls squeeze() may fail on a batch of one.
    for batch in samples.tensor_split(max(1, len(samples) // size)) if len(samples) else ():
        _check(network, graph, batch, "these samples")


def check_on_guessed_shape(network: nn.Module, graph: Graph) -> bool:
    """Look for a shape that both take, and compare them on it. False if none was found."""
    for shape in _guesses(graph):
        with contextlib.suppress(ValueError):
            graph.shapes(shape)
            with contextlib.suppress(Exception):
                call(network, torch.zeros(2, *shape))
                break
    else:
        return False
    check_on_probes(network, graph, shape)
    return True


def _guesses(graph: Graph) -> Iterator[Shape]:
    first = next((layer for layer in graph if isinstance(layer, Affine | MassEmbedding)), None)
    if isinstance(first, MassEmbedding):
        yield first.input_shape
        return
    width = 4 if first is None else first.channel_counts()[0]
    axes = 0 if first is None else first.weight.ndim - 2
    if not axes:
        yield (width,)
    for channels in dict.fromkeys([width, max(1, width // 4)] if axes else [1, 3]):
        yield from ((channels, *[side] * (axes or 2)) for side in range(2, _LARGEST_GUESS + 1))


def _check(network: nn.Module, graph: Graph, batch: Tensor, subject: str) -> None:
    x = batch.cpu().to(example_weight(network).dtype)
    try:
        expected = call(network, x)
    except Exception as error:
        raise NotCertifiable(f"{type(network).__name__} fails on {subject}: {error}") from error
    rounded = graph(x).double()
    if not isinstance(expected, Tensor) or expected.numel() != rounded.numel():
        raise NotCertifiable(f"The frozen copy of {type(network).__name__} has another shape of output")
    tolerance = math.sqrt(max(torch.finfo(x.dtype).eps, torch.finfo(expected.dtype).eps))
    expected = expected.cpu().double().reshape(rounded.shape)
    difference = _largest(expected - rounded)
    # float16 may overflow in a step that folding removes.
    if x.dtype != torch.float16 and (expected.isnan() & rounded.isfinite()).any():
        difference = math.inf
    if difference <= tolerance * _largest(rounded):
        return
    # Outputs near 0 are no measure of rounding, so take it from inputs around these, and from float64.
    near = x.repeat(max(1, 8 // len(x)), *[1] * (x.ndim - 1))
    near = torch.cat([x, near + torch.randn(near.shape, generator=torch.Generator().manual_seed(0)).to(x)])
    precise = graph(near.double())
    if difference > tolerance * _largest(precise) + 16 * _largest(graph(near) - precise):
        raise NotCertifiable(
            f"The frozen copy of {type(network).__name__} differs from it by {difference:.3g} on {subject}. "
            "A frozen_copy() must compute what forward() does, and forward() may not be random, "
            "keep a state, lower its own precision or depend on the size of the batch"
        )


def _largest(values: Tensor) -> float:
    """Of those that are finite. A sample that is not gets no radius."""
    return values.abs().nan_to_num(0, 0).max().item()
