"""Attack finished runs in worker processes, on the CPU, and keep each result beside its run."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import hkr
from hkr.accuracy import withstands
from hkr.analysis import attack_run
from hkr.attacks.catalogue import Attack
from hkr.files import read_columns
from hkr.reports.columns import numbers
from paper.shared.jobs import digest, in_workers
from paper.shared.settings import Stage

_BATCH = 100


class AttackJob(NamedTuple):
    """One attack on the first `images` test images of one run."""

    run: Path
    attack: Attack
    images: int

    @property
    def folder(self) -> Path:
        return self.run.with_name(f"{self.attack.name}-{digest([self.attack.model_dump(), self.images])}")

    def summary(self) -> dict[str, Any]:
        return json.loads((self.folder / "summary.json").read_bytes())

    def standing(self, eps: float) -> np.ndarray:
        """Which images are classified right and have no example within `eps`."""
        samples = read_columns(self.folder / "samples.csv")
        return withstands(
            np.array(samples["outcome"]), numbers(samples, "distance"), eps, numbers(samples, "radius")
        )


def run_attacks(stage: Stage, jobs: Sequence[AttackJob]) -> None:
    in_workers(stage, "attacks", _attack, [job for job in jobs if not (job.folder / "summary.json").exists()])


def _attack(folder: Path, attack: Attack, images: int) -> None:
    run = hkr.load(folder)
    test = run.dataset().test.subset(slice(images))
    batches = (test.subset(slice(start, start + _BATCH)) for start in range(0, len(test), _BATCH))
    attack_run(run, batches, attack, AttackJob(folder, attack, images).folder)
