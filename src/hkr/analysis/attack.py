"""Attack a run's model on the user's samples, and set each result beside its certificate."""

import json
import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hkr.analysis.attack_summary import SampleRecords, summarise
from hkr.analysis.attack_within import attack_within, keeps_to
from hkr.analysis.output import Gallery, cells, growing_array, probability_cells
from hkr.analysis.violations import certified_radius, refuse_violations
from hkr.attacks.catalogue import Attack, run_attack
from hkr.data import Samples
from hkr.data.reading import COUNTEREXAMPLES_FILE
from hkr.errors import InputError
from hkr.files import csv_rows, write_text
from hkr.space import InputSpace
from hkr.tolerances.judge import Judge
from hkr.tolerances.tolerance import Tolerance
from hkr.tolerances.writing import Written, csv_cells

if TYPE_CHECKING:
    from hkr.runs import Run

COLUMNS = (
    "id",
    "label",
    "prediction",
    "outcome",
    "radius",
    "distance",
    "attacked_prediction",
    "probability",
    "flags",
)


class Example(NamedTuple):
    source: Tensor
    changed: Tensor
    before: str  # the predictions, by name
    after: str
    distance: float


@dataclass(frozen=True)
class AttackFindings:
    """The content of summary.json, each sample's numbers, and a few examples to show."""

    summary: dict[str, Any]
    records: SampleRecords
    examples: list[Example]


def attack_run(
    run: "Run", batches: Iterable[Samples], attack: Attack, folder: Path, tolerance: Any = None
) -> AttackFindings:
    """Write samples.csv, examples.npy and, last, summary.json into `folder`.

    It holds one batch at a time, and a few numbers a sample. A sample without a known label is attacked
    with its prediction as the label. Raises `CertificateViolation` if a radius is disproved.

    Examples keep to the `tolerance`, which is as in `Run.certify`. A table's are valid rows, which it also
    writes to counterexamples.csv.

    Example:
        attack_run(run, [run.dataset().test], Attack(name="pgd_l2"), Path("attacked")).summary["curve"]
    """
    space, records = InputSpace.after(run.preprocessing), []
    gallery: Gallery[Example] = Gallery()
    within, write_table = keeps_to(run, attack, tolerance), None
    has_verdicts = isinstance(within, Judge)
    is_capped = attack.name != "deepfool" and not (has_verdicts and attack.eps is None)
    with ExitStack() as files:
        append = files.enter_context(growing_array(folder / "examples.npy", run.preprocessing.shape))
        write = files.enter_context(csv_rows(folder / "samples.csv", COLUMNS + ("verdict",) * has_verdicts))
        for batch in batches:
            attack = attack.with_eps(run.model, batch.inputs(), space)
            budget = max(attack.radii) if is_capped else math.inf
            examples, rows, batch_records, table = _attack_batch(run, batch, attack, within, budget, gallery)
            if isinstance(table, dict):
                path = folder / COUNTEREXAMPLES_FILE
                write_table = write_table or files.enter_context(csv_rows(path, list(table)))
                write_table(csv_cells(table))
            append(examples)
            write(rows)
            records.append(batch_records)
        if not records:
            raise InputError("There are no samples to attack.")
    joined = SampleRecords(*map(np.concatenate, zip(*records, strict=True)))
    summary = summarise(run, attack, joined, within)
    write_text(folder / "summary.json", json.dumps(summary, indent=2) + "\n")
    return AttackFindings(summary, joined, gallery.items())


def _attack_batch(
    run: "Run",
    batch: Samples,
    attack: Attack,
    within: Judge | Tolerance | None,
    budget: float,
    gallery: Gallery[Example],
) -> tuple[Tensor, Iterable[tuple[Any, ...]], SampleRecords, Written | None]:
    """The batch's examples, rows of samples.csv, records and changed table rows. It adds to `gallery`."""
    x, certificate = batch.inputs(), run.certify_samples(batch)
    given = torch.full((len(x),), -1) if batch.labels is None else torch.from_numpy(batch.labels)
    readable = torch.from_numpy(~batch.unreadable)
    labels = given.where(given >= 0, certificate.prediction)
    outcome = np.full(len(x), "unreadable", object)
    examples, distance = torch.full_like(x, torch.nan), torch.full_like(certificate.radius, torch.nan)
    attacked_prediction = certificate.prediction.clone()
    verdict, table = np.full(len(x), "undecided", object), None
    if readable.any():
        attacked, radius = batch.subset(readable.numpy()), certificate.radius[readable]
        if within:
            result, verdicts, table = attack_within(run, attacked, labels[readable], attack, within, budget)
            verdict[readable.numpy()] = verdicts
        else:
            space = InputSpace.after(run.preprocessing)
            result = run_attack(run.model, x[readable], labels[readable], attack, space)
        refuse_violations(attacked.ids, radius, certificate.norm, x[readable], result, attack.norm)
        outcome[readable.numpy()] = result.outcome
        examples[readable], distance[readable] = result.examples, result.distance
        attacked_prediction[readable] = run.certifier(result.examples).prediction
    radius = certified_radius(certificate, attack.norm, x[0].numel())

    names = np.array([*run.classes, ""], object)
    label, before, after = (names[p.numpy()] for p in (given, certificate.prediction, attacked_prediction))
    for i in np.flatnonzero((outcome == "fooled") & ~batch.outliers).tolist():
        if gallery.wants(int(labels[i])):
            pair = x[i].clone(), examples[i].clone()
            gallery.add(int(labels[i]), Example(*pair, before[i], after[i], float(distance[i])))
    probability = probability_cells(certificate)
    columns = [
        batch.ids,
        label,
        before,
        outcome,
        cells(radius),
        cells(distance),
        after,
        probability,
        batch.flags,
    ]
    columns += [verdict] * isinstance(within, Judge)
    records = SampleRecords(
        outcome, radius.numpy(), distance.numpy(), batch.outliers, given.numpy() < 0, verdict
    )
    return examples, zip(*columns, strict=True), records, table
