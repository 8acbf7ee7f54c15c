"""The Lipschitz bound of a graph.

Going back from the output, each value gets a weight such that ‖Δoutput‖² ≤ Σ weight·Δvalue² over the values
that are still to be explained. At the input the largest weight is the square of the bound. On a chain that is
the product of the operations' constants; sums add bounds, and joins take the root of their squares.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hkr.graph import INPUT, Graph
from hkr.graph.freezing import freeze_on_cpu
from hkr.ops import Constants, MassEmbedding, NotCertifiable
from hkr.ops.norms import EPSILON, TINY

_UNDERFLOW = 1e-300
_LEAST_SHARE = 1e-12


def lipschitz_bound(network: nn.Module, input_shape: Sequence[int]) -> float:
    """An upper bound on the L2 Lipschitz constant of `freeze(network, input_shape)`.

    It is computed in float64 from the weights as they are, and rounded up. For a network that starts with
    a `WassersteinEmbedding` it bounds the change of the output per pixel of Wasserstein distance instead.

    Args:
        network: Any module that `hkr.freeze` takes.
        input_shape: Of one sample, without the batch.

    Example:
        >>> hkr.lipschitz_bound(hkr.nn.Linear(784, 10), input_shape=(784,))
        1.0000000...
    """
    bounds = GraphBounds(freeze_on_cpu(network, input_shape), input_shape)
    return bounds.up_to(len(bounds.graph))


class GraphBounds:
    """The constants of each operation of a graph on the CPU, which it takes over and casts to float64."""

    def __init__(self, graph: Graph, input_shape: Sequence[int]) -> None:
        self.graph = graph.double()
        self._known: dict[int, float] = {}
        with torch.device("cpu"), torch.autocast("cpu", enabled=False):
            self.shapes = graph.shapes(tuple(input_shape))
            self.embedding = _embedding(graph)
            self.constants = [self._constants(index) for index in range(len(graph))]
            for node in graph.nodes:  # In this order, so that no pass has to wait for another.
                self._input_bounds(node.sources)

    def up_to(self, place: int) -> float:
        """The bound from the input to the values at `place`."""
        if place not in self._known:
            self._known[place] = self.gains(place).get(INPUT, 0.0)
        return self._known[place]

    def gains(self, output: int) -> dict[int, float]:
        """For each place that `output` depends on: how far it can move when those values alone move by 1."""
        weights: dict[int, Tensor] = {output: torch.ones((), dtype=torch.float64, device="cpu")}
        gains = {}
        for place in range(output, INPUT - 1, -1):
            if place not in weights:
                continue
            # The factor outweighs the few roundings in a rule's last steps and in each step of this pass.
            own = weights.pop(place) * (1 + 256 * EPSILON) + _UNDERFLOW
            gains[place] = math.sqrt(own.max()) + TINY
            if not math.isfinite(gains[place]):
                raise NotCertifiable("The network has no finite bound")
            if place != INPUT:
                (operation, sources, _), lipschitz = self.graph.nodes[place - 1], self.constants[place - 1][0]
                pulled = operation.pull_back(own, lipschitz, self._input_bounds(sources))
                for source, weight in zip(sources, pulled, strict=True):
                    weights[source] = (
                        (weights[source] + weight) * (1 + EPSILON) if source in weights else weight
                    )
        return gains

    def _input_bounds(self, sources: Sequence[int]) -> list[float]:
        bounds = [self.up_to(source) for source in sources] if len(sources) > 1 else []
        # Any shares are sound. One near 0, as for zero weights, would blow up that branch's rounding error.
        return [max(bound, _LEAST_SHARE * max(bounds)) for bound in bounds]

    def _constants(self, index: int) -> Constants:
        node = self.graph.nodes[index]
        constants = node.operation.constants(self.shapes[node.sources[0]], self.shapes[index + 1])
        if not all(map(math.isfinite, constants)):
            raise NotCertifiable(f"{node.name} has no finite bound")
        return constants._replace(lipschitz=constants.lipschitz + TINY)


def _embedding(graph: Graph) -> MassEmbedding | None:
    """Its bound is from another distance, so nothing else may see the input."""
    embeddings = [node for node in graph.nodes if isinstance(node.operation, MassEmbedding)]
    if embeddings and not (
        len(embeddings) == 1 and embeddings == [n for n in graph.nodes if INPUT in n.sources]
    ):
        raise NotCertifiable("A WassersteinEmbedding is bounded only as the first layer of a network")
    return embeddings[0].operation if embeddings else None  # type: ignore[return-value]
