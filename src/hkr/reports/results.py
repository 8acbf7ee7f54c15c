"""A run's headline results beside its linear baseline, for the terminal and for the page."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hkr.reports.text import MISSING, number, percent, plain_table, printable, round_down, round_up

RADII = {
    "mean_radius": "Mean certified radius",
    "median_radius": "Median certified radius",
    "balanced_radius": "Class-balanced certified radius",
}


class Row(NamedTuple):
    name: str
    model: str
    baseline: str = ""


def norm_name(metrics: Mapping[str, Any]) -> str:
    return "Wasserstein" if metrics["norm"] == "wasserstein" else "L2"


def radius_units(metrics: Mapping[str, Any]) -> str:
    return f"{norm_name(metrics)} distance, {metrics['units']}"


def result_rows(metrics: Mapping[str, Any]) -> list[Row]:
    baseline = metrics.get("baseline") or {}
    # The baseline's radii are L2, so they say nothing beside a Wasserstein radius.
    baseline_radii = baseline if metrics["norm"] == "l2" else {}
    rows = [
        Row(name, percent(metrics[key]), percent(baseline.get(key)))
        for key, name in (("accuracy", "Accuracy"), ("balanced_accuracy", "Balanced accuracy"))
    ]
    rows += [
        Row(name, round_down(metrics[key]), round_down(baseline_radii.get(key)))
        for key, name in RADII.items()
    ]
    rows.append(Row("Lipschitz bound", round_up(metrics["lipschitz_bound"])))
    attack = metrics.get("deepfool") or {}
    measured = {
        "KR estimate of W1": metrics.get("kr"),
        "Exact W1 (L2 cost)": metrics.get("wasserstein"),
        "Mean DeepFool distance (L2)": attack.get("mean_distance"),
        "DeepFool distance / radius, median": attack.get("median_ratio"),
    }
    return rows + [Row(name, number(value)) for name, value in measured.items() if value is not None]


def results_table(metrics: Mapping[str, Any]) -> str:
    """The short table that ends a run."""
    rows = [(name, model, baseline.replace(MISSING, "")) for name, model, baseline in result_rows(metrics)]
    table = plain_table(("Test split", "This model", "Linear baseline"), rows)
    return f"{table}\nRadii: {printable(radius_units(metrics))}. A wrong prediction counts as 0."
