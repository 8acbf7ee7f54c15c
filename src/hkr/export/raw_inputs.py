"""The front of a raw ONNX file: from the user's columns, pixels or arrays to one tensor of float64."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from hkr.data import ImagePreprocessing, Preprocessing, TablePreprocessing
from hkr.export import spelling
from hkr.export.formats import INPUT

OPSET = 20  # the first with regular expressions
_OWN = "hkr/"


def column_names(table: TablePreprocessing) -> list[str]:
    """Those that the model reads, in the training file's order."""
    used = [feature.name for feature in table.numeric] + [feature.name for feature in table.categorical]
    return [name for name in dict.fromkeys([*table.columns, *used]) if name in used]


def sample_type(step: Any) -> tuple[Any, tuple[int, ...]]:
    """The dtype of raw samples that are no table's, and their shape in the layout of the training arrays."""
    dtype = np.dtype(f"uint{step.bits}" if isinstance(step, ImagePreprocessing) else "float64")
    return dtype, (*step.shape[1:], step.shape[0]) if step.channels_last else step.shape


def with_raw_inputs(model: Any, preprocessing: Preprocessing, classes: Sequence[str]) -> Any:
    """`model`, behind inputs as the user has them, and with the predicted class's name as a last output."""
    model = onnx.compose.add_prefix(model, _OWN)
    front = _Nodes(model.graph)
    if isinstance(preprocessing, TablePreprocessing):
        inputs, joined = _table(front, preprocessing)
    else:
        inputs, joined = _samples(front, preprocessing)
    front.add("Identity", joined, output=_OWN + INPUT)
    graph, back = model.graph, _Nodes(model.graph, "back")
    label = back.add(
        "Gather", back.constant(np.array(classes, object)), _OWN + "prediction", output=_OWN + "label"
    )
    graph.output.append(helper.make_tensor_value_info(label, TensorProto.STRING, ["batch"]))
    taken = {value.name for value in inputs}
    for value in graph.output:
        # A column may be called radius, and ONNX has one set of names.
        names = (value.name.removeprefix(_OWN) + "_" * count for count in itertools.count())
        value.name = back.add(
            "Identity", value.name, output=next(name for name in names if name not in taken)
        )
    nodes = [*front.nodes, *graph.node, *back.nodes]
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    graph.input.extend(inputs)
    return model


class _Nodes:
    def __init__(self, graph: Any, name: str = "front") -> None:
        self.graph, self.nodes = graph, list[Any]()
        self._names = (f"{_OWN}{name}/{count}" for count in itertools.count())

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output or next(self._names)], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value: Any) -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self.graph.initializer[-1].name


def _table(nodes: _Nodes, table: TablePreprocessing) -> tuple[list[Any], str]:
    columns = [feature.name for feature in table.numeric]
    for feature in table.categorical:
        index = nodes.constant(-1.0)
        for position, name in enumerate(feature.categories):
            pattern = spelling.pattern(name, feature, table.dialect.missing if table.dialect else ())
            matches = nodes.add("RegexFullMatch", feature.name, pattern=pattern)
            index = nodes.add("Where", matches, nodes.constant(float(position)), index)
        columns.append(index)
    axis, numeric = nodes.constant([1]), {feature.name for feature in table.numeric}
    inputs = [
        helper.make_tensor_value_info(
            name, TensorProto.DOUBLE if name in numeric else TensorProto.STRING, ["batch"]
        )
        for name in column_names(table)
    ]
    return inputs, nodes.add("Concat", *(nodes.add("Unsqueeze", column, axis) for column in columns), axis=1)


def _samples(nodes: _Nodes, step: Any) -> tuple[list[Any], str]:
    dtype, shape = sample_type(step)
    values = nodes.add("Cast", INPUT, to=TensorProto.DOUBLE)
    if step.channels_last:
        values = nodes.add("Transpose", values, perm=[0, len(shape), *range(1, len(shape))])
    return [
        helper.make_tensor_value_info(INPUT, helper.np_dtype_to_tensor_dtype(dtype), ["batch", *shape])
    ], values
