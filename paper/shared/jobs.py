"""Train a stage's networks in worker processes, and keep those whose config and code are unchanged."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import joblib
from tqdm import tqdm

import hkr
from hkr.config import compose
from hkr.files import write_text
from paper.shared.rows import Row
from paper.shared.settings import WORK, Budget, Stage

_LEAN = ("trainer.enable_progress_bar=false", "evaluation.report=false", "evaluation.baseline=false")
# These parts of the package cannot change a trained network or its results.
_PRESENTATION = {"cli", "export", "reports"}


class Experiment(NamedTuple):
    """One row of a table or one curve of a figure. `data` identifies optional data; None if it is absent."""

    name: str
    overrides: str
    budget: Budget
    data: str | None = ""


def train_rows(stage: Stage, experiments: Sequence[Experiment]) -> list[Row]:
    """Each experiment's finished runs, one for each seed. Stages share the runs that they have in common."""
    code = _code_digest()
    rows, waiting = [], {}
    for name, overrides, budget, data in experiments:
        runs = []
        for seed in range(0 if data is None else min(budget.seeds, stage.params.max_seeds or budget.seeds)):
            arguments = [*overrides.split(), *_budget_overrides(budget), f"seed={seed}", *_LEAN]
            config = compose("config", arguments)
            job = WORK / "runs" / f"{config['data']['source']}-{digest([config, data])}"
            runs.append(job / "run")
            if not _is_kept(job, code if stage.params.jobs.retrain_when_code_changes else None):
                waiting[job] = seed, arguments
        rows.append(Row(name=name, profile=stage.profile, steps=budget.steps, runs=runs))
    # The dearest rows of a table come last, and starting them first keeps all workers busy to the end.
    jobs = [(job, waiting[job][1]) for job in sorted(waiting, key=lambda job: -waiting[job][0])[::-1]]
    in_workers(stage, "networks", _train, [(*job, code, stage.params.jobs.accelerator) for job in jobs])
    return rows


def in_workers(stage: Stage, what: str, work: Callable[..., None], jobs: Sequence[Iterable[Any]]) -> None:
    print(f"{stage.name} ({stage.profile}): {len(jobs)} {what} to run", flush=True)
    if jobs:
        pool = joblib.Parallel(min(stage.params.jobs.workers, len(jobs)), return_as="generator_unordered")
        list(tqdm(pool(joblib.delayed(work)(*job) for job in jobs), total=len(jobs), disable=None))


def digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def _budget_overrides(budget: Budget) -> list[str]:
    keys = {
        "trainer.max_epochs": budget.epochs,
        "trainer.limit_train_batches": budget.steps,
        "evaluation.attack_samples": budget.attacked,
    }
    return [*(f"{key}={value}" for key, value in keys.items() if value is not None), *budget.overrides]


def _code_digest() -> str:
    package = Path(hkr.__file__).parent
    files = [
        path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in _PRESENTATION
    ]
    return digest([path.read_text(encoding="utf-8") for path in sorted(files)])


def _is_kept(job: Path, code: str | None) -> bool:
    marker = job / "code.txt"
    return marker.exists() and (job / "run").exists() and code in (None, marker.read_text())


def _train(job: Path, overrides: list[str], code: str, accelerator: str) -> None:
    if job.exists():
        shutil.rmtree(job)
    hkr.train(*overrides, f"trainer.accelerator={accelerator}", "trainer.devices=1", out=job / "run")
    write_text(job / "code.txt", code)
