"""Explain a run's predictions: the nearest flip found, a counterfactual, and the gradient."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from hkr.analysis.flips import find_flips, numbers_alone
from hkr.analysis.output import Gallery, cells, growing_array, probability_cells
from hkr.analysis.violations import certified_radius, refuse_violations
from hkr.attacks.counterfactual import counterfactuals
from hkr.attacks.deepfool import deepfool_attack
from hkr.attacks.nearest import nearest_flip, pull_back
from hkr.attacks.target import Target, prepare
from hkr.attacks.verdict import judge as judge_attack
from hkr.data import Samples
from hkr.data.tables.preprocessing import FeatureChange
from hkr.errors import InputError
from hkr.files import csv_rows
from hkr.space import InputSpace
from hkr.tolerances.judge import Judge
from hkr.tolerances.tolerance import Tolerance

if TYPE_CHECKING:
    from hkr.runs import Run

ARRAYS = ("flipped", "counterfactual", "gradient")
_FIELDS = (
    *("id", "label", "prediction", "radius", "distance", "flipped_prediction"),
    *("c", "counterfactual_prediction", "probability", "flags"),
)
_CHANGE_COLUMNS = (
    "run",
    "id",
    "prediction",
    "flipped_prediction",
    "feature",
    "before",
    "after",
    "size",
    "flags",
)


@dataclass(frozen=True)
class Explanation:
    """One sample under one model. Tensors are in the network's units, and `radius` and `distance` in L2."""

    id: str
    label: str | None
    prediction: str
    radius: float | None  # None where the certificate does not cover L2
    distance: float | None  # None, like `flipped_prediction`, where no flip was found
    flipped_prediction: str | None
    c: float
    counterfactual_prediction: str
    probability: float | None  # that the prediction is right; None for a run of format 1
    flags: str
    verdict: str | None  # within the tolerance, if there is one
    changes: Sequence[FeatureChange]  # of a table row or a vector, in the user's units
    source: Tensor
    flipped: Tensor
    counterfactual: Tensor
    gradient: Tensor


def explain(
    run: "Run", batch: Samples, c: float | None = None, judge: Judge | None = None
) -> list[Explanation]:
    """Explain what the model predicts for each sample, right or wrong. Unreadable samples are left out.

    Changes keep to a table's ranges and whole numbers, and to the tolerance of a `judge` from `run.judge`.

    Example:
        for change in explain(run, run.dataset().test.subset(slice(1)))[0].changes:
            print(change.name, change.before, change.after)
    """
    batch = batch.subset(~batch.unreadable)
    if not len(batch):
        return []
    model, x, space = prepare(run.model, batch.inputs(), InputSpace.after(run.preprocessing))
    certificate = run.certify_samples(batch)
    predicted, probability = certificate.prediction, probability_cells(certificate)
    flips = None
    if judge or x.ndim == 2:
        tolerance = judge.tolerance if judge else Tolerance.unlimited(run.preprocessing)
        flips = find_flips(model, batch, predicted, judge or tolerance)
        limits = numbers_alone(flips.region, tolerance, x)
        counter = counterfactuals(model, x, c, InputSpace(limits.lower, limits.upper))
        flipped, counterfactual, changes = flips.inputs, limits.nearest(counter.examples), flips.changes()
    else:
        counter, flipped = counterfactuals(model, x, c, space), _nearest_flips(model, x, predicted, space)
        counterfactual, changes = counter.examples, [[] for _ in x]
    result = judge_attack(model, x, predicted, flipped)
    refuse_violations(batch.ids, certificate.radius, certificate.norm, x, result)
    radius, found = cells(certified_radius(certificate, "l2", x[0].numel())), cells(result.distance)
    after, countered = (run.certifier(points).prediction for points in (flipped, counterfactual))
    return [
        Explanation(
            id=batch.ids[i],
            label=None if batch.labels is None or batch.labels[i] < 0 else run.classes[batch.labels[i]],
            prediction=run.classes[predicted[i]],
            radius=radius[i],
            distance=found[i],
            flipped_prediction=None if found[i] is None else run.classes[after[i]],
            c=float(counter.c[i]),
            counterfactual_prediction=run.classes[countered[i]],
            probability=probability[i],
            flags=batch.flags[i],
            verdict=str(flips.verdict[i]) if flips and flips.verdict is not None else None,
            changes=changes[i],
            source=x[i],
            flipped=x[i] if found[i] is None else flipped[i],
            counterfactual=counterfactual[i],
            gradient=counter.gradient[i],
        )
        for i in range(len(x))
    ]


def _nearest_flips(model: Target, x: Tensor, predicted: Tensor, space: InputSpace) -> Tensor:
    if space.is_bounded:
        return pull_back(model, x, predicted, deepfool_attack(model, x, predicted, space))
    return nearest_flip(model, x, predicted, torch.ones_like(x, dtype=torch.bool))


def check_comparable(runs: Sequence["Run"]) -> None:
    for run in runs:
        if (run.preprocessing, run.classes) != (runs[0].preprocessing, runs[0].classes):
            raise InputError(f"{run.path} and {runs[0].path} differ in their classes or preprocessing.")


def write_explanations(
    runs: Sequence["Run"],
    batches: Iterable[Samples],
    folder: Path,
    c: float | None = None,
    judges: Sequence[Judge | None] = (),
) -> list[list[Explanation]]:
    """Stream every explanation into `folder`, and return a few for each run, of the same samples.

    It writes explanations.csv, an .npy file for each of `ARRAYS` in the same order, and for tables and
    vectors changes.csv. The runs must have passed `check_comparable`. `judges` has one entry a run, or none.
    """
    preprocessing, judges = runs[0].preprocessing, judges or [None] * len(runs)
    fields = (*_FIELDS, "verdict") if any(judges) else _FIELDS
    blank = torch.full(preprocessing.shape, torch.nan)
    gallery: Gallery[list[Explanation]] = Gallery()
    with ExitStack() as files:
        write_rows = files.enter_context(csv_rows(folder / "explanations.csv", ("run", *fields)))
        appends = [
            files.enter_context(growing_array(folder / f"{a}.npy", preprocessing.shape)) for a in ARRAYS
        ]
        if len(preprocessing.shape) == 1:
            write_changes = files.enter_context(csv_rows(folder / "changes.csv", _CHANGE_COLUMNS))
        for batch in batches:
            by_run = [explain(run, batch, c, judge) for run, judge in zip(runs, judges, strict=True)]
            for run, explanations in zip(runs, by_run, strict=True):
                in_order = _with_gaps(batch, explanations)
                write_rows((run.path, *_row(fields, batch, i, e)) for i, e in enumerate(in_order))
                for name, append in zip(ARRAYS, appends, strict=True):
                    append(torch.stack([getattr(e, name, blank) for e in in_order]))
                if any(e.changes for e in explanations):
                    write_changes(_change_rows(run.path, explanations))
            for versions in zip(*by_run, strict=True):
                if gallery.wants(label := runs[0].classes.index(versions[0].prediction)):
                    gallery.add(label, list(map(_without_its_batch, versions)))
        if not gallery.items():
            raise InputError("There are no samples to explain.")
    return [list(shown) for shown in zip(*gallery.items(), strict=True)]


def _with_gaps(batch: Samples, explanations: Iterable[Explanation]) -> list[Explanation | None]:
    """One entry for each sample of the batch: None for an unreadable one."""
    remaining = iter(explanations)
    return [None if is_unreadable else next(remaining) for is_unreadable in batch.unreadable]


def _row(fields: Sequence[str], batch: Samples, index: int, explanation: Explanation | None) -> list[Any]:
    known = {"id": batch.ids[index], "flags": batch.flags[index]}
    return [getattr(explanation, name, known.get(name)) for name in fields]


def _change_rows(run: Path, explanations: Iterable[Explanation]) -> Iterator[tuple[Any, ...]]:
    for e in explanations:
        yield from ((run, e.id, e.prediction, e.flipped_prediction, *change, e.flags) for change in e.changes)


def _without_its_batch(explanation: Explanation) -> Explanation:
    return replace(explanation, **{name: getattr(explanation, name).clone() for name in ("source", *ARRAYS)})
