"""An ONNX file that takes the user's raw data, checked against the real preprocessing."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from hkr import data
from hkr.certificates import Certifier
from hkr.data import ImagePreprocessing, Preprocessing, TablePreprocessing
from hkr.decisions.calibration import Calibration
from hkr.export.checking import ExportMismatch, check_answers
from hkr.export.formats import INPUT, onnx_bytes, onnx_model, onnx_session, traced
from hkr.export.raw_inputs import OPSET, column_names, sample_type, with_raw_inputs
from hkr.export.raw_module import FLAG_BITS, RawCertifying


def raw_file(
    certifier: Certifier,
    preprocessing: Preprocessing,
    classes: Sequence[str],
    calibration: Calibration | None,
    metadata: Mapping[str, Any],
) -> bytes:
    shape = preprocessing.shape
    if isinstance(preprocessing, TablePreprocessing):
        shape = (len(preprocessing.numeric) + len(preprocessing.categorical),)
    module = RawCertifying(certifier, preprocessing, calibration)
    program = traced(module, torch.zeros(2, *shape, dtype=torch.float64))
    model = with_raw_inputs(onnx_model(program, module.outputs, OPSET), preprocessing, classes)
    content = onnx_bytes(model, {**metadata, "raw": True, "flag_bits": FLAG_BITS})
    _check(onnx_session(content), certifier, preprocessing, calibration)
    return content


def _check(
    session: Any, certifier: Certifier, preprocessing: Preprocessing, calibration: Calibration | None
) -> None:
    generator = np.random.default_rng(0)
    raw: Any
    if isinstance(preprocessing, TablePreprocessing):
        raw = feed = _table_probes(preprocessing, generator)
    else:
        feed = {INPUT: (raw := _sample_probes(preprocessing, generator))}
    *answers, flag, _ = session.run(None, feed)
    black_and_white = (
        (0, 2**preprocessing.bits - 1) if isinstance(preprocessing, ImagePreprocessing) else None
    )
    options = data.ReadOptions(allow_out_of_range=True, pixel_range=black_and_white)
    chunks = list(data.read(raw, preprocessing, (), options))
    check_answers(list(map(torch.from_numpy, answers)), certifier, torch.cat([c.inputs() for c in chunks]))
    if calibration and not np.allclose(
        answers[-1], calibration.probabilities(torch.from_numpy(answers[0])).numpy()
    ):
        raise ExportMismatch("probabilities")
    texts = np.concatenate([chunk.flags for chunk in chunks])
    if flag.tolist() != [
        sum(bit for cause, bit in FLAG_BITS.items() if f"{cause}:" in text) for text in texts
    ]:
        raise ExportMismatch("flags")


def _table_probes(table: TablePreprocessing, generator: np.random.Generator) -> dict[str, np.ndarray]:
    """Every category, also in other spellings, with an unknown one; and numbers with gaps and outliers."""
    spellings = {
        feature.name: [
            *(
                form
                for name in feature.categories
                for form in (name, f" {name} ", _capitalised(name, feature))
            ),
            "none of them",
        ]
        for feature in table.categorical
    }
    rows = max(16, *map(len, spellings.values()), 0)
    columns = {name: np.resize(np.array(cells, object), rows) for name, cells in spellings.items()}
    for feature in table.numeric:
        steps = generator.normal(size=rows) * generator.choice([1, 1e4, np.nan], rows, p=[0.94, 0.02, 0.04])
        columns[feature.name] = feature.mean + feature.scale * steps
    return {name: columns[name] for name in column_names(table)}


def _capitalised(name: str, feature: Any) -> str:
    return name.upper() if name.isascii() and not feature.cased else name


def _sample_probes(step: Any, generator: np.random.Generator) -> np.ndarray:
    dtype, shape = sample_type(step)
    sizes = np.linspace(1, 0.1, 8).reshape(-1, *[1] * len(shape))
    if isinstance(step, ImagePreprocessing):
        return (generator.integers(2**step.bits, size=(8, *shape)) * sizes).astype(dtype)
    along_channels = (-1,) if step.channels_last else (-1,) + (1,) * (len(shape) - 1)
    mean, scale = (np.reshape(values, along_channels) for values in (step.mean or 0, step.scale or 1))
    return mean + scale * generator.normal(size=(8, *shape)) / sizes**2


def describe_raw(path: Path) -> str:
    """The file's inputs and outputs, for the user."""
    graph = onnx.load(path).graph

    def described(value: Any) -> str:
        tensor = value.type.tensor_type
        sizes = ", ".join(["N", *(str(axis.dim_value) for axis in tensor.shape.dim[1:])])
        return f"{value.name!r} {onnx.TensorProto.DataType.Name(tensor.elem_type).lower()} ({sizes})"

    inputs, outputs = map(described, graph.input), (value.name for value in graph.output)
    return f"Inputs: {', '.join(inputs)}.\nOutputs: {', '.join(outputs)}."
