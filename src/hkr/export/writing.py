"""One way in for a run, an estimator and a module."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from hkr.certificates import Certifier
from hkr.errors import InputError
from hkr.export.certifying import Certifying
from hkr.export.checking import check_file, probes
from hkr.export.formats import FORMATS, Format, quiet_exporter, traced
from hkr.files import atomic_path
from hkr.space import InputSpace


def export_model(
    model: Any,
    path: str | os.PathLike[str],
    input_shape: Sequence[int] | None = None,
    *,
    format: Format | None = None,
    raw: bool = False,
) -> None:
    """Write a model with its certificate as one file that runs without hkr.

    The file is first run on probes, and if it disagrees with the model nothing is written.

    Args:
        model: A run from `hkr.load`, a fitted `hkr.HKRClassifier`, or any module that `hkr.certify` takes.
        path: The file to write or replace.
        input_shape: Of one sample, for a module.
        format: "onnx" or "pt2". By default the suffix of `path` decides.
        raw: Whether the file takes the user's own columns, pixels or arrays, not the network's input.

    Example:
        >>> hkr.export_model(hkr.load("outputs/cases"), "cases.onnx", raw=True)
        >>> hkr.export_model(net, "net.pt2", input_shape=(3, 32, 32))
    """
    format, model = choose_format(format, Path(path), raw), getattr(model, "run_", model)
    if isinstance(model, nn.Module):
        if input_shape is None or raw:
            raise InputError("A module has no preprocessing: export it with an input_shape, and without raw.")
        certifier, space, metadata = Certifier(model, input_shape), InputSpace(), {}
    else:
        certifier, space = model.certifier, InputSpace.after(model.preprocessing)
        metadata = {"classes": model.classes, "preprocessing": model.preprocessing.model_dump(mode="json")}
        metadata["decision"] = model.decision
    metadata |= {
        "units": space.measured_in(certifier.norm).units,  # type: ignore[arg-type]
        "input_shape": certifier.input_shape,
        "norm": certifier.norm,
        "lipschitz_bound": certifier.bound,
    }
    with quiet_exporter():
        if raw:
            from hkr.export.raw import raw_file

            content = raw_file(certifier, model.preprocessing, model.classes, model.calibration, metadata)
        else:
            codec, inputs = FORMATS[format], probes(certifier.input_shape, space)
            content = codec.encode(traced(Certifying(certifier, codec.portable), inputs), metadata)
            check_file(codec.open(content), certifier, inputs)
    with atomic_path(Path(path)) as partial:
        partial.write_bytes(content)


def choose_format(format: str | None, path: Path | None, raw: bool) -> Format:
    suffix = path.suffix.lower().removeprefix(".") if path else ""
    chosen: Any = format or (suffix if suffix in FORMATS else "onnx")
    if chosen not in FORMATS:
        raise InputError(f"format={chosen} is not one of {', '.join(FORMATS)}.")
    if suffix in FORMATS and suffix != chosen:
        raise InputError(f"The file's name ends in .{suffix}, but format={chosen}.")
    if raw and chosen != "onnx":
        raise InputError("raw=true writes an ONNX file, since pt2 takes no text. Use format=onnx.")
    return chosen
