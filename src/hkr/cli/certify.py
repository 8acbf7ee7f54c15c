"""Give each new sample a prediction, a proven radius and, within a tolerance, a verdict.

hkr certify run=outputs/my-run input=new-cases.csv out=certified.csv
hkr certify run=outputs/my-run input=new-cases.csv 'tolerance={age:2,income:5%,region:any}'
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import hkr.data
from hkr.certificates.boxes import BROKEN, PROVED, UNDECIDED
from hkr.cli.output import output_file
from hkr.cli.progress import with_progress
from hkr.data import ReadOptions, Samples, TablePreprocessing
from hkr.decisions.sets import PredictionSets, holds_label
from hkr.decisions.settings import SetKeys
from hkr.files import write_csv
from hkr.reports.results import radius_units
from hkr.reports.text import percent, printable, round_down
from hkr.runs import Run, load
from hkr.runs.certifying import FlaggedCertificate
from hkr.schema import UserPath
from hkr.tolerances.judge import Judge
from hkr.tolerances.setting import Setting


class Config(ReadOptions, SetKeys):
    run: UserPath
    input: UserPath
    tolerance: Setting = None
    out: UserPath | None = None
    overwrite: bool = False


@dataclass
class Tally:
    """What the closing lines say, gathered in constant memory."""

    samples: int = 0
    ordinary: int = 0
    radius_sum: float = 0.0
    labelled: int = 0
    correct: int = 0
    foreign: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    right_and_proved: int = 0
    single: int = 0
    covered: int = 0

    def add(self, samples: Samples, certificate: FlaggedCertificate) -> None:
        ordinary = ~(samples.outliers | samples.unreadable)
        self.samples += int((~samples.unreadable).sum())
        self.ordinary += int(ordinary.sum())
        self.radius_sum += float(certificate.radius.numpy()[ordinary].sum())
        self.verdicts.update([] if certificate.verdict is None else certificate.verdict.tolist())
        if (sets := certificate.prediction_set) is not None:
            self.single += int((sets.sum(1) == 1).sum())
            self.covered += 0 if samples.labels is None else int(holds_label(sets, samples.labels).sum())
        if samples.labels is not None and samples.label_names is not None:
            is_right = (samples.labels == certificate.prediction.numpy()) & (samples.labels >= 0)
            self.labelled += int((samples.labels >= 0).sum())
            self.correct += int(is_right.sum())
            self.right_and_proved += int((is_right & (certificate.verdict == PROVED)).sum())
            self.foreign += int(((samples.labels < 0) & (samples.label_names != "")).sum())


def run(config: Config) -> None:
    out = output_file(config.out, "certify", ".csv", config.overwrite, inputs=[config.input])
    trained = load(config.run).deciding(config)
    judge = trained.judge(config.tolerance)
    reading = hkr.data.read(config.input, trained.preprocessing, trained.classes, config)
    tally = Tally()
    with closing(with_progress(reading, reading.total, "Certifying")) as chunks:
        first = next(rest := (_columns(trained, judge, samples, tally) for samples in chunks))
        write_csv(
            out, list(first), chain.from_iterable(zip(*c.values(), strict=True) for c in chain([first], rest))
        )
    verdicts = _verdicts(judge, tally) if judge else ()
    sets = _sets(trained.sets, judge, tally) if trained.sets else ()
    print(*reading.account(), *_summary(trained, tally), *verdicts, *sets, f"Wrote {out}", sep="\n")


def _columns(trained: Run, judge: Judge | None, samples: Samples, tally: Tally) -> dict[str, list[Any]]:
    certificate = trained.certify_samples(samples, judge)
    tally.add(samples, certificate)
    return trained.columns(samples, certificate)


def _summary(trained: Run, tally: Tally) -> Iterator[str]:
    mean = (
        f" Mean radius, right or wrong: {round_down(tally.radius_sum / tally.ordinary)}."
        if tally.ordinary
        else ""
    )
    yield f"Certified {tally.samples:,} sample{'s' * (tally.samples != 1)}.{mean}"
    if outliers := tally.samples - tally.ordinary:
        yield f"Samples far outside the training range are in no mean radius: {outliers:,}."
    yield f"Radii: {radius_units(trained.metrics)}."
    if trained.preprocessing.bounds is not None:
        yield f"They hold after conversion to the shape {trained.preprocessing.shape}, not on the files."
    if isinstance(trained.preprocessing, TablePreprocessing) and trained.preprocessing.numeric:
        yield "A leeway is how far that one cell may move, in its column's own units, while the others stay."
        if any(feature.percent for feature in trained.preprocessing.numeric):
            yield "Where cells are written with %, it is a fraction: 0.04 is 4 points."
    yield printable(trained.decision)
    if tally.labelled:
        yield f"Accuracy {percent(tally.correct / tally.labelled)} on {tally.labelled:,} labelled samples."
    if tally.foreign:
        yield f"Labels that are none of the model's classes, and are not scored: {tally.foreign:,}."


def _verdicts(judge: Judge, tally: Tally) -> Iterator[str]:
    yield f"Tolerance: {judge.tolerance}."
    counts = (f"{tally.verdicts[name]:,} {name}" for name in (PROVED, BROKEN, UNDECIDED))
    yield f"Verdicts: {', '.join(counts)}."
    if tally.labelled:
        yield f"Right and proved: {percent(tally.right_and_proved / tally.labelled)} of the labelled samples."


def _sets(sets: PredictionSets, judge: Judge | None, tally: Tally) -> Iterator[str]:
    yield sets.describe(judge.tolerance if judge else None)
    yield f"Sets of one class: {tally.single:,}. Abstentions: {tally.samples - tally.single:,}."
    if tally.labelled:
        yield f"Sets that hold the label: {percent(tally.covered / tally.labelled)} of the labelled samples."
