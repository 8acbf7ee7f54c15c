"""A graph as steps of three kinds: linear maps, functions of each value by itself, and the rest."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from hkr.certificates.bounds import GraphBounds
from hkr.graph import INPUT, Graph
from hkr.ops import Affine, Constants, Operation, Shape
from hkr.ops.base import Map


@dataclass(frozen=True)
class Step:
    """An operation that reads the places `sources`: 0 is the input, and i + 1 the output of step i.

    A step that completes a node of the graph has the node's place there as `node`, and the Lipschitz `bound`
    from the input. `kept` are the node's values that it gives, where it leaves some out. `whole` is
    the node as one step, if it picks by rank.
    """

    operation: Operation
    sources: tuple[int, ...]
    before: tuple[Shape, ...]
    after: Shape
    constants: Constants
    node: int | None = None
    bound: float = math.inf
    kept: Tensor | None = None
    whole: "Step | None" = None

    @cached_property
    def linear_part(self) -> tuple[Map, Map] | None:
        return self.operation.linear_part()

    @cached_property
    def kinks(self) -> Tensor | None:
        return self.operation.kinks()

    def run(self, function: Map, *inputs: Tensor) -> Tensor:
        """A map with the shapes of this step, on flattened samples."""
        shaped = (x.reshape(len(x), *shape) for x, shape in zip(inputs, self.before, strict=True))
        return function(*shaped).reshape(len(inputs[0]), math.prod(self.after))

    def adjoint(self, weights: Tensor) -> list[Tensor]:
        parts = self.operation.adjoint(weights.reshape(len(weights), *self.after), *self.before)
        return [part.reshape(len(weights), -1) for part in parts]


@dataclass(frozen=True)
class Circuit:
    """The `steps` of a `graph` on samples of `input_shape`. They read the inputs `kept`."""

    graph: Graph
    input_shape: Shape
    steps: tuple[Step, ...]
    kept: Tensor

    @classmethod
    def of(cls, bounds: GraphBounds) -> Self:
        steps: list[Step] = []
        shapes, places = [bounds.shapes[INPUT]], [INPUT]

        def add(operation: Operation, *sources: int, constants: Constants | None = None) -> int:
            before = tuple(shapes[source] for source in sources)
            shapes.append(after := operation.output_shape(*before))
            steps.append(
                Step(operation, sources, before, after, constants or operation.constants(before[0], after))
            )
            return len(steps)

        for node, (operation, inputs, _) in enumerate(bounds.graph.nodes, start=1):
            sources = [places[source] for source in inputs]
            if operation.expand(add, sources[0], shapes[sources[0]]) is None:
                add(operation, *sources, constants=bounds.constants[node - 1])
            bound = bounds.up_to(node) if bounds.embedding is None else math.inf
            whole = replace(
                steps[-1], operation=operation, sources=(sources[0],), before=(shapes[sources[0]],)
            )
            whole_by_rank = whole if operation.picks_by_rank else None
            steps[-1] = replace(steps[-1], node=node, bound=bound, whole=whole_by_rank)
            places.append(len(steps))
        return cls(bounds.graph, shapes[INPUT], tuple(steps), torch.arange(math.prod(shapes[INPUT])))

    @cached_property
    def values(self) -> int:
        """Of one sample, at all places together."""
        return len(self.kept) + sum(math.prod(step.after) for step in self.steps)

    @cached_property
    def products(self) -> int:
        """About how many multiplications a pass of one sample takes."""
        layers = [(s.operation, s.after) for s in self.steps if isinstance(s.operation, Affine)]
        return self.values + sum(
            layer.weight.numel() * math.prod(after) // after[layer.channel_axis] for layer, after in layers
        )

    def restricted(self, moving: Tensor) -> Self:
        """The same, but faster if its first steps can leave out all inputs other than the `moving` ones."""
        steps, kept = list(self.steps), moving
        for place, step in enumerate(self.steps):
            readers = [other for other in self.steps if place in other.sources]
            is_chain = len(readers) == 1 and readers[0] is step and len(step.before[0]) == 1
            if not (is_chain and len(moving) and step.node and (found := step.operation.restricted(kept))):
                break
            operation, outputs = found
            after = step.after if outputs is None else (len(outputs),)
            steps[place] = replace(
                step, operation=operation, before=((len(kept),),), after=after, kept=outputs
            )
            if outputs is None:
                return replace(self, steps=tuple(steps), kept=moving)
            kept = outputs
        return self
