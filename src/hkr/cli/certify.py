"""Give each new sample a prediction and a proven radius.

hkr certify run=outputs/my-run input=new-cases.csv out=certified.csv
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

import hkr.data
from hkr.certificates import Certificate
from hkr.cli.settings import output_path
from hkr.data import ReadOptions, Samples, TablePreprocessing
from hkr.files import write_csv
from hkr.reports.results import radius_units
from hkr.reports.text import percent, round_down
from hkr.runs import Run, load
from hkr.schema import UserPath


class Config(ReadOptions):
    run: UserPath
    input: UserPath
    out: UserPath | None = None
    overwrite: bool = False


@dataclass
class Tally:
    """What the closing lines say, gathered in constant memory."""

    samples: int = 0
    radius_sum: float = 0.0
    labelled: int = 0
    correct: int = 0
    foreign: int = 0

    def add(self, samples: Samples, certificate: Certificate) -> None:
        self.samples += len(samples)
        self.radius_sum += float(certificate.radius.sum())
        if samples.labels is not None and samples.label_names is not None:
            self.labelled += int((samples.labels >= 0).sum())
            self.correct += int((samples.labels == certificate.prediction.numpy()).sum())
            self.foreign += int(((samples.labels < 0) & (samples.label_names != "")).sum())


def run(config: Config) -> None:
    out = output_path(config.out, "certify", ".csv", config.overwrite)
    trained = load(config.run)
    reading = hkr.data.read(config.input, trained.preprocessing, trained.classes, config)
    tally = Tally()

    def chunks() -> Iterator[dict[str, list[Any]]]:
        with tqdm(total=reading.total, desc="Certifying", unit=" samples", disable=None, leave=False) as bar:
            for samples in reading:
                yield _columns(trained, samples, tally)
                bar.update(len(samples))

    first = next(rest := chunks())
    write_csv(
        out, list(first), chain.from_iterable(zip(*c.values(), strict=True) for c in chain([first], rest))
    )
    print(*_summary(trained, tally), f"Wrote {out}", sep="\n")


def _columns(trained: Run, samples: Samples, tally: Tally) -> dict[str, list[Any]]:
    inputs = samples.inputs()
    certificate = trained.certifier(inputs)
    tally.add(samples, certificate)
    columns: dict[str, list[Any]] = {"id": list(samples.ids)}
    if samples.label_names is not None:
        columns["label"] = samples.label_names.tolist()
    columns["prediction"] = [trained.classes[index] for index in certificate.prediction.tolist()]
    columns["score"], columns["radius"] = certificate.score.tolist(), certificate.radius.tolist()
    if isinstance(table := trained.preprocessing, TablePreprocessing):
        leeway = table.leeway(inputs.numpy(), certificate.radius.numpy())
        for feature, cells in zip(table.numeric, np.ma.masked_array(leeway, np.isnan(leeway)).T, strict=True):
            columns[f"leeway {feature.name}"] = cells.tolist()  # None, an empty cell, where masked
    return columns


def _summary(trained: Run, tally: Tally) -> Iterator[str]:
    mean_radius = round_down(tally.radius_sum / tally.samples)
    yield f"Certified {tally.samples:,} samples. Mean radius, right or wrong: {mean_radius}."
    yield f"Radii: {radius_units(trained.metrics)}."
    if trained.preprocessing.bounds is not None:
        yield f"They hold after conversion to the shape {trained.preprocessing.shape}, not on the files."
    if isinstance(trained.preprocessing, TablePreprocessing) and trained.preprocessing.numeric:
        yield "A leeway is how far that one cell may move, in its column's own units, while the others stay."
        yield "Where cells are written with %, it is a fraction: 0.04 is 4 points."
    if tally.labelled:
        yield f"Accuracy {percent(tally.correct / tally.labelled)} on {tally.labelled:,} labelled samples."
    if tally.foreign:
        yield f"Labels that are none of the model's classes, and are not scored: {tally.foreign:,}."
