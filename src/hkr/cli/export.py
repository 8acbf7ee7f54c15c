"""Write a run's model and its certificate as one file that runs without hkr.

hkr export run=outputs/my-run raw=true out=model.onnx
"""

from hkr.cli.output import output_file
from hkr.decisions.settings import DecisionKeys
from hkr.export import Format, choose_format, export_model
from hkr.reports.text import printable
from hkr.runs import load
from hkr.schema import UserPath


class Config(DecisionKeys):
    run: UserPath
    format: Format | None
    raw: bool
    out: UserPath | None
    overwrite: bool


def run(config: Config) -> None:
    format = choose_format(config.format, config.out, config.raw)
    trained = load(config.run).deciding(config)
    out = output_file(config.out, "model", f".{format}", config.overwrite, inputs=[config.run])
    export_model(trained, out, format=format, raw=config.raw)
    if config.raw:
        from hkr.export.raw import describe_raw

        print(describe_raw(out))
    else:
        shape, units = ", ".join(map(str, trained.preprocessing.shape)), trained.preprocessing.units
        print(f"Input: float32 (N, {shape}), in {units}. Outputs: scores, radius, prediction.")
        print("You apply the preprocessing yourself; raw=true puts it inside the file.")
    print(printable(trained.decision))
    print(f"The file gave the run's own answers on a batch of probes.\nWrote {out}")
