"""The two file formats: how a module becomes bytes, and how those bytes are run."""

import io
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from hkr.export.certifying import OUTPUTS

# Unless it finds this when it is imported, onnxruntime reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Format = Literal["onnx", "pt2"]
Runner = Callable[[Tensor], Sequence[Tensor]]

INPUT = "input"
METADATA_KEY = "hkr.json"


class Codec(NamedTuple):
    """`portable` says whether the format needs each operation's portable form."""

    encode: Callable[[ExportedProgram, Mapping[str, Any]], bytes]
    open: Callable[[bytes], Runner]
    portable: bool


def traced(module: nn.Module, examples: Tensor) -> ExportedProgram:
    """For batches of any size."""
    return torch.export.export(
        module.eval(), (examples[:2].clone(),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
    )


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


def onnx_model(program: ExportedProgram, outputs: Sequence[str], opset: int = 18) -> Any:
    # The optimiser would drop a product with any constant near 1, such as the bound.
    exported: Any = torch.onnx.export(
        program,
        input_names=[INPUT],
        output_names=outputs,
        dynamic_shapes=({0: "batch"},),
        opset_version=opset,
        custom_translation_table={torch.ops.aten.scalar_tensor.default: _exact_scalar},
        optimize=False,
        verbose=False,
    )
    model = exported.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # They hold paths of this computer.
    return model


def onnx_bytes(model: Any, metadata: Mapping[str, Any]) -> bytes:
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(metadata))
    return model.SerializeToString()


def onnx_session(content: bytes) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])


def _open_onnx(content: bytes) -> Runner:
    session = onnx_session(content)
    return lambda x: [torch.from_numpy(output) for output in session.run(None, {INPUT: x.numpy()})]


@contextmanager
def quiet_exporter() -> Iterator[None]:
    """torch's exporters warn about their own internals. Running the file is what vouches for it."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


FORMATS: dict[str, Codec] = {
    "onnx": Codec(lambda program, facts: onnx_bytes(onnx_model(program, OUTPUTS), facts), _open_onnx, True),
    "pt2": Codec(_encode_pt2, _open_pt2, False),
}
