"""Write a run's model and its certificate as one file that runs without hkr.

hkr export run=outputs/my-run format=onnx out=model.onnx
"""

from hkr.cli.output import output_file
from hkr.errors import InputError
from hkr.export import FORMATS, Format, export_run
from hkr.runs import load
from hkr.schema import Record, UserPath


class Config(Record):
    run: UserPath
    format: Format | None
    out: UserPath | None
    overwrite: bool


def run(config: Config) -> None:
    suffix = config.out.suffix.lower().removeprefix(".") if config.out else ""
    format: Format = config.format or ("pt2" if suffix == "pt2" else "onnx")
    if suffix in FORMATS and suffix != format:
        raise InputError(f"out ends in .{suffix}, but format={format}.")
    trained = load(config.run)
    out = output_file(config.out, "model", f".{format}", config.overwrite, inputs=[config.run])
    export_run(trained, out, format)
    shape = ", ".join(map(str, trained.preprocessing.shape))
    print(
        f"Input: float32 (N, {shape}), in {trained.preprocessing.units}. Outputs: scores, radius, prediction."
    )
    print(f"The file gave the run's own answers on a batch of probes.\nWrote {out}")
