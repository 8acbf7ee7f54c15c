"""The counts, means and accuracy curve of an attack on a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hkr import accuracy
from hkr.attacks.catalogue import Attack, measures_exactly
from hkr.space import InputSpace
from hkr.tolerances.judge import Judge
from hkr.tolerances.tolerance import Tolerance

if TYPE_CHECKING:
    from hkr.runs import Run


class SampleRecords(NamedTuple):
    """One entry a sample. `radius` and `distance` are in the attack's norm, and NaN where there is none."""

    outcome: np.ndarray
    radius: np.ndarray
    distance: np.ndarray
    is_outlier: np.ndarray
    is_unlabelled: np.ndarray
    verdict: np.ndarray

    @property
    def is_right(self) -> np.ndarray:
        return accuracy.is_classified_right(self.outcome)

    @property
    def enters_means(self) -> np.ndarray:
        return (self.outcome == "fooled") & ~self.is_outlier

    def is_certified(self, eps: float) -> np.ndarray:
        return accuracy.is_certified(self.is_right, self.radius, eps)

    def stands(self, eps: float) -> np.ndarray:
        return accuracy.withstands(self.outcome, self.distance, eps, self.radius)


def summarise(
    run: "Run", attack: Attack, records: SampleRecords, within: Judge | Tolerance | None = None
) -> dict[str, Any]:
    """Accuracies count every sample. Means are over the fooled ones, without the outliers."""
    space, covered = attack.searched(InputSpace.after(run.preprocessing)), not np.isnan(records.radius).all()
    radius, distance = records.radius[records.enters_means], records.distance[records.enters_means]
    is_proved = records.is_right & (records.verdict == "proved")
    outcomes = ("fooled", "failed", "no answer", "misclassified", "unreadable")
    curve = [
        {
            "eps": eps,
            "accuracy": float(records.stands(eps).mean()),
            "certified_accuracy": float(records.is_certified(eps).mean()) if covered else None,
        }
        for eps in attack.radii
    ]
    return {
        "run": str(run.path),
        "attack": attack.model_dump(),
        "norm": space.norm,
        "units": space.units,
        "certificate": run.certifier.norm,
        "certified": covered,
        "clipped": space.is_bounded or within is not None,
        "valid_rows": within is not None and run.preprocessing.kind == "table",
        "tolerance": str(within.tolerance) if isinstance(within, Judge) else None,
        "right_and_proved": float(is_proved.mean()) if isinstance(within, Judge) else None,
        "exact_distances": measures_exactly(attack, run.preprocessing.shape),
        "samples": len(records.outcome),
        "unlabelled": int(records.is_unlabelled.sum()),
        "outliers": int(records.is_outlier.sum()),
        **{outcome.replace(" ", "_"): int((records.outcome == outcome).sum()) for outcome in outcomes},
        "accuracy": float(records.is_right.mean()),
        "mean_distance": _statistic(np.mean, distance),
        "median_distance": _statistic(np.median, distance),
        "mean_radius": _statistic(np.mean, radius),
        "median_ratio": _statistic(np.median, distance[radius > 0] / radius[radius > 0]),
        "curve": curve,
    }


def _statistic(function: Callable[[np.ndarray], Any], values: np.ndarray) -> float | None:
    return float(function(values)) if len(values) and not np.isnan(values).any() else None
