"""The frozen model: operations in the order in which they run, each with the values that it reads."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from hkr.ops import NotCertifiable, Operation, Shape

INPUT = 0


class Node(NamedTuple):
    """`sources` are places among the values: 0 is the input, and i + 1 the output of node i.

    `origin` says where the operation stood in the user's module.
    """

    operation: Operation
    sources: tuple[int, ...]
    origin: str = ""

    @property
    def name(self) -> str:
        return type(self.operation).__name__ + (f" ({self.origin})" if self.origin else "")

    def output_shape(self, shapes: Sequence[Shape]) -> Shape:
        try:
            return self.operation.output_shape(*(shapes[source] for source in self.sources))
        except ValueError as error:
            raise NotCertifiable(f"{self.name}: {error}") from None


class Graph(nn.Module):
    """A module of plain operations, whose output is that of the last. Iterating gives the operations.

    A graph that was traced follows its module on samples of `input_shape` alone, and refuses others.
    """

    def __init__(self, nodes: Iterable[Node], input_shape: Shape | None = None) -> None:
        super().__init__()
        self.nodes, self.input_shape = list(nodes), input_shape
        for index, node in enumerate(self.nodes):
            if not node.sources or not all(0 <= source <= index for source in node.sources):
                raise ValueError(f"operation {index} must read values that come before it")
            self.add_module(str(index), node.operation)
        last_reads = {source: index for index, node in enumerate(self.nodes) for source in node.sources}
        self._spent = [{s for s in node.sources if last_reads[s] == i} for i, node in enumerate(self.nodes)]

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_floating_point():  # The weights would be cast to it.
            raise NotCertifiable(f"A frozen model takes floating-point samples, not {input.dtype}.")
        self.check_input(tuple(input.shape[1:]))
        output = input
        for _, output in self.steps(input):  # noqa: B007
            pass
        return output

    def steps(self, input: Tensor, portable: bool = False) -> Iterator[tuple[list[Tensor], Tensor]]:
        """Run the nodes, and give each one's inputs and output. `portable` runs the form for ONNX."""
        values = {INPUT: input}
        for place, (node, spent) in enumerate(zip(self.nodes, self._spent, strict=True), start=1):
            inputs = [values[source] for source in node.sources]
            for source in spent:
                del values[source]
            values[place] = node.operation.portable(*inputs) if portable else node.operation(*inputs)
            yield inputs, values[place]

    def check_input(self, shape: Shape) -> None:
        if self.input_shape not in (None, shape):
            raise NotCertifiable(
                f"The model was frozen for samples of shape {self.input_shape}, not {shape}."
            )

    def shapes(self, input_shape: Shape) -> list[Shape]:
        """A sample's shape at each place."""
        self.check_input(input_shape)
        shapes = [input_shape]
        for node in self.nodes:
            shapes.append(node.output_shape(shapes))
        return shapes

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[Operation]:
        return (node.operation for node in self.nodes)

    def __getitem__(self, index: int) -> Operation:
        return self.nodes[index].operation
