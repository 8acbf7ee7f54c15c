"""A graph under construction."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

from hkr.graph.graph import INPUT, Graph, Node
from hkr.ops import NotCertifiable, Operation, Shape
from hkr.ops.base import MAX_VALUES


class Draft:
    """Nodes by their place, with each place's shape if the input's is known. Nodes may go unused."""

    def __init__(self, input_shape: Shape | None) -> None:
        if input_shape is not None and not (input_shape and min(input_shape) > 0):
            raise NotCertifiable(
                f"input_shape is the shape of one sample, such as (784,), not {input_shape}."
            )
        if input_shape is not None and math.prod(input_shape) > MAX_VALUES:
            raise NotCertifiable(f"A sample of shape {input_shape} has more than {MAX_VALUES:,} values.")
        self.nodes: dict[int, Node] = {}
        self.shapes: list[Shape] = [] if input_shape is None else [input_shape]
        self.output = INPUT
        self.origin = ""
        self.needs_its_shape = False

    def add(self, operation: Operation, *sources: int) -> int:
        """Append an operation, as coming from `self.origin`, and return its place."""
        node = Node(operation, sources, self.origin)
        if self.shapes:
            self.shapes.append(node.output_shape(self.shapes))
        self.nodes[len(self.nodes) + 1] = node
        return len(self.nodes)

    def operation(self, place: int) -> Operation | None:
        return None if place == INPUT else self.nodes[place].operation

    def source(self, place: int) -> int:
        return self.nodes[place].sources[0]

    def used(self) -> Iterator[int]:
        """The places that the output depends on, each after its sources."""
        seen, stack = {INPUT}, [self.output]
        while stack:
            if stack[-1] in seen:
                stack.pop()
            elif waiting := [source for source in self.nodes[stack[-1]].sources if source not in seen]:
                stack += reversed(waiting)
            else:
                seen.add(stack[-1])
                yield stack.pop()

    def readers(self) -> Counter[int]:
        return Counter(source for place in self.used() for source in self.nodes[place].sources)

    def rewrite(self, kinds: type | tuple[type, ...], rule: Callable[["Draft", int], int | None]) -> None:
        """Let `rule` offer, for each node of these kinds in turn, another place with the same values."""
        for place in list(self.used()):
            self.origin = self.nodes[place].origin
            if isinstance(self.operation(place), kinds) and (better := rule(self, place)) is not None:
                self.replace(place, better)

    def replace(self, old: int, new: int) -> None:
        self.output = new if self.output == old else self.output
        for place, node in self.nodes.items():
            if old in node.sources:
                self.nodes[place] = node._replace(sources=tuple(new if s == old else s for s in node.sources))

    def finish(self) -> Graph:
        places = {place: index for index, place in enumerate([INPUT, *self.used()])}
        nodes = (self.nodes[place] for place in list(places)[1:])
        return Graph(
            (node._replace(sources=tuple(places[source] for source in node.sources)) for node in nodes),
            self.shapes[INPUT] if self.needs_its_shape else None,
        )
