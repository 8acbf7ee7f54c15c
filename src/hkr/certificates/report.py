"""Where a network's bound comes from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from hkr.certificates.bounds import GraphBounds
from hkr.graph.freezing import freeze_on_cpu
from hkr.ops import Operation, Shape

_OF_NO_USE = 1e4
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class OperationBound:
    """One operation of the frozen graph, in float64.

    `lipschitz` is its own constant, `bound` the network's up to its output, and `factor` that over the
    largest bound at its inputs. `share` is its part of all the growth, on a logarithmic scale.
    """

    name: str
    operation: Operation
    input_shape: Shape
    output_shape: Shape
    lipschitz: float
    bound: float
    factor: float
    share: float


@dataclass(frozen=True, repr=False)
class BoundReport(Sequence[OperationBound]):
    """The operations in the order in which they run, and the whole `bound`. It prints as a table."""

    operations: tuple[OperationBound, ...]
    bound: float

    def __len__(self) -> int:
        return len(self.operations)

    def __getitem__(self, index: Any) -> Any:
        return self.operations[index]

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        width = max((len(row.name) for row in self.operations), default=0) + 2
        yield f"{'Operation':<{width}}{'Output':<16}{'Factor':>11}{'Bound so far':>14}{'Share':>7}"
        for row in self.operations:
            shape, share = "x".join(map(str, row.output_shape)), f"{row.share:.0%}" if row.share else ""
            yield f"{row.name:<{width}}{shape:<16}{row.factor:>11.5g}{row.bound:>14.5g}{share:>7}"
        yield f"The bound is {self.bound!r}."
        if self.bound > _OF_NO_USE:
            yield (
                "A bound so large is true but of no use: it proves radii near 0. For useful ones, train the "
                "network with the layers of hkr.nn, or others that keep each factor near 1."
            )


def bound_report(network: nn.Module, input_shape: Sequence[int]) -> BoundReport:
    """Each operation's share of `hkr.lipschitz_bound(network, input_shape)`.

    Args:
        network: Any module that `hkr.freeze` takes.
        input_shape: Of one sample, without the batch.

    Example:
        >>> report = hkr.bound_report(net, (3, 32, 32))
        >>> print(report)
        >>> loosest = max(report, key=lambda row: row.share)
    """
    bounds = GraphBounds(freeze_on_cpu(network, input_shape), input_shape)
    nodes, shapes = bounds.graph.nodes, bounds.shapes
    so_far = [bounds.up_to(place) for place in range(len(shapes))]
    factors = [so_far[i + 1] / max(so_far[source] for source in node.sources) for i, node in enumerate(nodes)]
    growths = [math.log(factor) if factor > 1 + _NEGLIGIBLE else 0.0 for factor in factors]
    rows = (
        OperationBound(
            *(node.name, node.operation, shapes[node.sources[0]], shapes[index + 1]),
            *(bounds.constants[index].lipschitz, so_far[index + 1], factors[index]),
            share=growths[index] / (sum(growths) or 1),
        )
        for index, node in enumerate(nodes)
    )
    return BoundReport(tuple(rows), so_far[-1])
