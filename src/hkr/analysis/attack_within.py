"""Attacks that keep to a tolerance, or to the valid rows of a table."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from hkr.analysis.flips import find_flips
from hkr.analysis.violations import CertificateViolation
from hkr.attacks.catalogue import Attack
from hkr.attacks.target import prepare
from hkr.attacks.verdict import DISTANCES, AttackResult, fooling_distance
from hkr.certificates.boxes import PROVED
from hkr.data import Samples
from hkr.errors import InputError
from hkr.tolerances.judge import Judge
from hkr.tolerances.tolerance import Tolerance
from hkr.tolerances.writing import Written, written

if TYPE_CHECKING:
    from hkr.runs import Run


def keeps_to(run: "Run", attack: Attack, tolerance: Any) -> Judge | Tolerance | None:
    """The judge of a tolerance; else all the valid rows of a table; or None for an attack that is free."""
    if attack.clip is False or attack.norm == "wasserstein":
        if tolerance is not None and run.tolerance(tolerance):
            cause = f"attack={attack.name}" if attack.norm == "wasserstein" else "attack.clip=false"
            raise InputError(f"tolerance has no effect with {cause}.")
        return None
    is_table = run.preprocessing.kind == "table"
    return run.judge(tolerance) or (Tolerance.unlimited(run.preprocessing) if is_table else None)


def attack_within(
    run: "Run", batch: Samples, labels: Tensor, attack: Attack, within: Judge | Tolerance, budget: float
) -> tuple[AttackResult, np.ndarray | None, Written]:
    """As `run_attack`, up to the distance `budget`. It also gives any verdicts, and the fooling samples."""
    model, x, _ = prepare(run.model, batch.inputs())
    prediction = run.certifier(x).prediction
    flips = find_flips(model, batch, prediction, within, attack.norm, attack.steps)
    is_right = prediction == labels
    distance = fooling_distance(model, x, labels, flips.inputs, DISTANCES[attack.norm], among=is_right)
    distance = distance.where(distance <= budget, torch.nan)
    is_fooled = ~distance.isnan()
    if flips.verdict is None:
        has_held = model.has_gradient(x, among=is_right & ~is_fooled & (attack.name != "deepfool"))
    else:
        has_held = torch.ones_like(is_right)  # the verifier has spent its budget too
        if (is_fooled.numpy() & (flips.verdict == PROVED)).any():
            raise CertificateViolation(
                "THE VERDICT IS WRONG. A proved sample was fooled: please report the bug."
            )
    examples, rows = x.clone(), is_fooled.numpy()
    examples[is_fooled] = flips.inputs[is_fooled]
    table = written(flips.values[rows], flips.region[rows], batch.subset(rows), run.classes)
    return AttackResult.of(examples, distance, is_right, has_held), flips.verdict, table
