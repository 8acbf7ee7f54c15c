"""The two file formats: how a traced program becomes bytes, and how those bytes are run."""

import io
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.export import ExportedProgram

# Unless it finds this when it is imported, onnxruntime reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Format = Literal["onnx", "pt2"]
Runner = Callable[[Tensor], Sequence[Tensor]]

INPUT = "input"
OUTPUTS = ("scores", "radius", "prediction")
METADATA_KEY = "hkr.json"


class Codec(NamedTuple):
    encode: Callable[[ExportedProgram, Mapping[str, Any]], bytes]
    open: Callable[[bytes], Runner]
    portable: bool
    """Whether it needs each operation's portable form."""


def _encode_pt2(program: ExportedProgram, metadata: Mapping[str, Any]) -> bytes:
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds paths of this computer.
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files={METADATA_KEY: json.dumps(metadata)})
    return buffer.getvalue()


def _open_pt2(content: bytes) -> Runner:
    return torch.export.load(io.BytesIO(content)).module()


def _exact_scalar(s: Any, dtype: int = 1, **_: Any) -> Any:
    """The exporter's own translation sends every Python number through float32."""
    from onnxscript import ir, opset18

    if isinstance(s, ir.Value):
        return opset18.Cast(s, to=dtype)  # type: ignore[type-var]
    return opset18.Constant(value=ir.tensor(s, dtype=ir.DataType(dtype)))  # type: ignore[arg-type]


def _encode_onnx(program: ExportedProgram, metadata: Mapping[str, Any]) -> bytes:
    # The optimiser would drop a product with any constant near 1, such as the bound.
    exported: Any = torch.onnx.export(
        program,
        input_names=[INPUT],
        output_names=OUTPUTS,
        dynamic_shapes=({0: "batch"},),
        opset_version=18,
        custom_translation_table={torch.ops.aten.scalar_tensor.default: _exact_scalar},
        optimize=False,
        verbose=False,
    )
    model = exported.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # They hold paths of this computer.
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(metadata))
    return model.SerializeToString()


def _open_onnx(content: bytes) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return lambda x: [torch.from_numpy(output) for output in session.run(None, {INPUT: x.numpy()})]


FORMATS: dict[str, Codec] = {
    "onnx": Codec(_encode_onnx, _open_onnx, portable=True),
    "pt2": Codec(_encode_pt2, _open_pt2, portable=False),
}
