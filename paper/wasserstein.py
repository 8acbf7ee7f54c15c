"""The experiment of Wong, Schmidt and Kolter: five models under Wasserstein and ℓ∞ attacks, and certified."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pydantic

from hkr.attacks.catalogue import Attack
from hkr.reports import text
from hkr.schema import Record
from paper.attack_jobs import AttackJob, run_attacks
from paper.optional_data import data_state
from paper.shared.jobs import Experiment, train_rows
from paper.shared.rows import NOT_RUN, Row
from paper.shared.settings import Budget, Stage, run_stage
from paper.shared.tables import PROTOCOL, PROTOCOL_NOTE, Column, write_table

MODELS = {
    "standard": ("Standard", "model=ce_cnn"),
    "linf": ("ℓ∞-trained", "model=ce_cnn adversary=linf"),
    "wasserstein": ("Wasserstein-trained", "experiment=wasserstein_training"),
    "hkr": ("hKR", "model=hkr_mlp"),
    "hkr_wasserstein": ("hKR on a W1 embedding", "model=hkr_wasserstein"),
}
_THREATS = {"wasserstein": "Wasserstein", "linf": "ℓ∞"}


class Plan(Record):
    data: str
    standard: Budget
    linf: Budget
    wasserstein: Budget
    hkr: Budget
    hkr_wasserstein: Budget
    images: pydantic.PositiveInt
    wasserstein_eps: list[pydantic.PositiveFloat]
    linf_eps: list[pydantic.PositiveFloat]
    attack_steps: dict[str, pydantic.PositiveInt]

    @property
    def attacks(self) -> list[Attack]:
        radii = {
            "sinkhorn": self.wasserstein_eps,
            "wasserstein": self.wasserstein_eps,
            "pgd_linf": self.linf_eps,
        }
        windows = dict.fromkeys(("sinkhorn", "wasserstein"), {"window": 5})  # the same at every radius
        return [
            Attack.model_validate(
                {"name": name, "eps": eps, "steps": self.attack_steps[name]} | windows.get(name, {})
            )
            for name, eps in radii.items()
        ]


COLUMNS = (
    Column("model", "Model"),
    Column("threat", "Threat"),
    Column("eps", "ε"),
    *PROTOCOL,
    Column("accuracy", "Clean, whole split", text.bare_percent),
    Column("clean", "Clean", text.bare_percent),
    Column("wasserstein", "Default attack", text.bare_percent),
    Column("sinkhorn", "Projected Sinkhorn", text.bare_percent),
    Column("pgd_linf", "PGD", text.bare_percent),
    Column("worst", "Worst case", text.bare_percent),
    Column("certified", "Certified", text.bare_percent),
)


def main(stage: Stage) -> None:
    plan = stage.plan(Plan)
    data = data_state(plan.data)
    experiments = [
        Experiment(name, f"data={plan.data} {overrides}", getattr(plan, key), data.digest)
        for key, (name, overrides) in MODELS.items()
    ]
    rows = train_rows(stage, experiments)
    runs = [run for row in rows for run in row.runs]
    run_attacks(stage, [AttackJob(run, attack, plan.images) for attack in plan.attacks for run in runs])
    steps = ", ".join(f"`{attack.name}` {attack.steps}" for attack in plan.attacks)
    notes = (
        PROTOCOL_NOTE,
        f"Accuracy in %, on the first {plan.images:,} test images but for the whole-split column. "
        "An image counts as fooled at ε if an attack found an example within ε. "
        f"Steps of the attacks: {steps}.",
        "A Wasserstein ε is in pixels per unit of image mass, and an ℓ∞ one in the units of the pixels. "
        "An L2 radius r certifies ℓ∞ up to r/√d.",
        "The models: " + "; ".join(f"`{overrides}`" for _, overrides in MODELS.values()) + ".",
        data.summary,
    )
    cells = [line for row in rows for line in _lines(row, plan)]
    write_table(stage.name, "Accuracy under Wasserstein and ℓ∞ attacks", COLUMNS, cells, notes)


def _lines(row: Row, plan: Plan) -> Iterator[dict[str, Any]]:
    for norm, threat in _THREATS.items():
        attacks = [attack for attack in plan.attacks if attack.norm == norm]
        for eps in attacks[0].radii:
            by_seed = [
                _accuracies([AttackJob(run, attack, plan.images) for attack in attacks], eps)
                for run in row.runs
            ]
            cells: dict[str, Any] = {
                "clean": NOT_RUN,
                "worst": NOT_RUN,
                "certified": text.NOT_CERTIFIED if by_seed else NOT_RUN,
            }
            cells |= {key: [seed[key] for seed in by_seed] for first in by_seed[:1] for key in first}
            yield {
                "model": row.name,
                "threat": threat,
                "eps": eps,
                **row.protocol(),
                "accuracy": row.metric("accuracy"),
                **cells,
            }


def _accuracies(jobs: Sequence[AttackJob], eps: float) -> dict[str, float]:
    """One run's accuracy before the attacks, under each of them, under all of them, and as certified."""
    standing: dict[str, np.ndarray] = {job.attack.name: job.standing(eps) for job in jobs}
    standing["worst"] = np.all(list(standing.values()), axis=0)
    summary = jobs[0].summary()
    shares = {"clean": summary["accuracy"], **{name: float(mask.mean()) for name, mask in standing.items()}}
    if summary["certified"]:
        shares["certified"] = next(at["certified_accuracy"] for at in summary["curve"] if at["eps"] == eps)
    return shares


if __name__ == "__main__":
    run_stage("wasserstein", main)
