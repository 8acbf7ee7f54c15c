"""An audit of a run, a chunk of samples at a time."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hkr.analysis.audit.broken_rows import BrokenRow, broken_row, counterexample_file
from hkr.analysis.audit.overlap import Overlap
from hkr.analysis.audit.tally import Tally
from hkr.analysis.output import SHOWN
from hkr.certificates.boxes import BROKEN
from hkr.data import Samples, TablePreprocessing
from hkr.data.labels import some
from hkr.errors import InputError
from hkr.files import csv_rows
from hkr.runs import Run
from hkr.runs.baseline_file import read_baseline
from hkr.runs.provenance import file_sha256, provenance
from hkr.tolerances.judge import Judge

ROWS = "rows.csv"


@dataclass(frozen=True)
class Audit:
    """`summary` is the content of audit.json, and `broken` are the first rows that are right but broken."""

    summary: dict[str, Any]
    broken: list[BrokenRow]


def audit_run(
    run: Run,
    judge: Judge,
    chunks: Iterable[Samples],
    source: Path | None,
    require: float | None,
    folder: Path,
) -> Audit:
    """Judge every sample, and write rows.csv and the counterexamples in `folder`.

    Args:
        run: The model.
        judge: Its tolerance, from `run.judge`.
        chunks: Labelled samples.
        source: Where they were read from. None means that they are the run's test split, in one chunk.
        require: The least share of rows that must pass, if there is one.
        folder: It must exist.
    """
    linear = read_baseline(run)
    linear_judge = Judge(linear.certifier, judge.tolerance, run.classes) if linear else None
    tally, overlap = Tally(run.classes), source and Overlap(run, source)
    broken: list[BrokenRow] = []
    is_file = source is not None and source.is_file()
    digest, groups, write_rows = hashlib.sha256(), None, None
    with ExitStack() as files, counterexample_file(folder) as write_counterexamples:
        for samples in _labelled(chunks, run, source):
            certificate: Any = run.certify_samples(samples, judge)
            baseline = linear.certify_samples(samples, linear_judge) if linear else None
            passed = tally.add(samples, certificate, baseline)
            columns = run.columns(samples, certificate)
            write_rows = write_rows or files.enter_context(csv_rows(folder / ROWS, list(columns)))
            write_rows(zip(*columns.values(), strict=True))
            write_counterexamples(certificate.counterexamples)
            is_shown = (certificate.verdict == BROKEN) & (certificate.prediction.numpy() == samples.labels)
            for row in np.flatnonzero(is_shown)[: SHOWN - len(broken)].tolist():
                broken.append(broken_row(samples, row, certificate.decisions, judge.tolerance, run.classes))
            if overlap:
                overlap.add(samples, passed)
            if not is_file:
                digest.update(samples.digest().encode())
            groups = samples.groups
    figures = tally.summary(groups)
    summary = {
        "require": require,
        "meets_requirement": None if require is None else figures["share"] >= require,
        **figures,
        "tolerance_setting": judge.tolerance.setting,
        "tolerance_moves_nothing": not judge.tolerance.moves.any(),
        "decision": run.decision if run.calibration else None,
        "prediction_sets": run.sets.describe(judge.tolerance) if run.sets else None,
        "search_budget": judge.verifier.budget,
        "trained_on": overlap.summary() if overlap else None,
        "run": str(run.path),
        "input": source and str(source.absolute()),
        **provenance(
            run.path,
            file_sha256(source) if source and is_file else digest.hexdigest(),
            "the input file" if is_file else "the samples, labels and ids as they were read",
        ),
    }
    return Audit(summary, broken)


def _labelled(chunks: Iterable[Samples], run: Run, source: Path | None) -> Iterator[Samples]:
    """The chunks. Input without labels is refused at once, and input without a known one at its end."""
    known, foreign = 0, Counter[str]()
    for samples in filter(len, chunks):
        if samples.labels is None:
            raise InputError(f"An audit needs labels, and {source} has none. {_label_advice(run)}")
        known += int((samples.labels >= 0).sum())
        if not known and not foreign:
            foreign.update(filter(None, np.asarray(samples.label_names).tolist()))
        yield samples
    if not known:
        found = f"Its labels are {some(list(foreign))}" if foreign else "All its labels are empty"
        raise InputError(
            f"An audit needs labels, and no sample of {source} has one of the model's classes, "
            f"{some(run.classes)}. {found}."
        )


def _label_advice(run: Run) -> str:
    if isinstance(table := run.preprocessing, TablePreprocessing):
        return f"Add the column '{table.label or 'label'}', or name another with label=COLUMN."
    arrays = "an .npz file with x and y, or name the labels with label=NAME."
    if run.preprocessing.bounds is None:
        return f"Give {arrays}"
    return f"Put images in folders named after the classes, {some(run.classes)}, or give {arrays}"
