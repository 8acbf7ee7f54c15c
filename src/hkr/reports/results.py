"""A run's headline results beside its linear baseline, for the terminal and for the page."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hkr.reports.intervals import radius_text, share_text, spread_text
from hkr.reports.text import MISSING, number, plain_table, printable, round_up

RADII = {
    "mean_radius": "Mean certified radius",
    "median_radius": "Median certified radius",
    "balanced_radius": "Class-balanced certified radius",
}
_PRINTED_CLASSES = 5
_COMPARED = ("accuracy", "balanced_accuracy", "auc", "average_precision", "precision", "recall")


class Row(NamedTuple):
    name: str
    model: str
    baseline: str = ""


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def norm_name(metrics: Mapping[str, Any]) -> str:
    return "Wasserstein" if metrics["norm"] == "wasserstein" else "L2"


def radius_units(metrics: Mapping[str, Any]) -> str:
    return f"{norm_name(metrics)} distance, {metrics['units']}"


def share_names(metrics: Mapping[str, Any]) -> dict[str, str]:
    """What to call each figure that lies between 0 and 1."""
    positive = metrics.get("positive_class")
    of = (
        ", mean over classes" if positive is None else f" for '{printable(metrics['classes'][positive], 24)}'"
    )
    return {
        "accuracy": "Accuracy",
        "majority_rate": "Share of the commonest class",
        "balanced_accuracy": "Balanced accuracy",
        "auc": "AUC" + of * (positive is None),
        "average_precision": f"Average precision{of}",
        "precision": f"Precision{of}",
        "recall": f"Recall{of}",
        "set_coverage": "Sets that hold the label",
        "abstention_rate": "Abstentions",
    }


def result_rows(metrics: Mapping[str, Any]) -> list[Row]:
    baseline = metrics.get("baseline") or {}
    # The baseline's radii are L2, so they say nothing beside a Wasserstein radius.
    baseline_radii = baseline if metrics["norm"] == "l2" else {}
    rows = [
        Row(name, share_text(metrics, key), share_text(baseline, key) if key in _COMPARED else "")
        for key, name in share_names(metrics).items()
        if key in metrics or key in baseline
    ]
    rows += [
        Row(name, radius_text(metrics, key), radius_text(baseline_radii, key)) for key, name in RADII.items()
    ]
    return [*rows, Row("Lipschitz bound", round_up(metrics["lipschitz_bound"]))]


def research_rows(metrics: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """The paper's own figures, each with its value and its meaning."""
    attack = metrics.get("deepfool") or {}
    measured = {
        "Exact W1 (L2 cost)": (
            metrics.get("wasserstein"),
            "How far apart the two classes lie: the least mean distance that moves one onto the other.",
        ),
        "KR estimate of W1": (
            metrics.get("kr"),
            "How much of that distance the model's scores span: their mean gap over the Lipschitz bound.",
        ),
        "Mean DeepFool distance (L2)": (
            attack.get("mean_distance"),
            "How far an attack had to move a sample to change its prediction.",
        ),
        "DeepFool distance / radius, median": (
            attack.get("median_ratio"),
            "How tight the proof is. At 1, no larger radius could be proved.",
        ),
    }
    return [
        (name, number(value), meaning) for name, (value, meaning) in measured.items() if value is not None
    ]


def results_table(metrics: Mapping[str, Any]) -> str:
    """The short table that ends a run."""
    rows = [(name, model, baseline.replace(MISSING, "")) for name, model, baseline in result_rows(metrics)]
    rows += [(name, value, "") for name, value, _ in research_rows(metrics)]
    table = plain_table(("Test split", "This model", "Linear baseline"), rows)
    radii = f"Radii: {printable(radius_units(metrics))}. A wrong prediction counts as 0."
    further = [
        f"\n{plain_table(*each)}"
        for each in (confusion_table(metrics, _PRINTED_CLASSES), fold_table(metrics))
        if each
    ]
    return "\n".join([table, radii, *map(printable, remarks(metrics)), *further])


def confusion_table(figures: Mapping[str, Any], most_classes: int) -> Table | None:
    """None where there are too many classes to read."""
    if "confusion_matrix" not in figures or len(figures["classes"]) > most_classes:
        return None
    names = [printable(name, 24) for name in figures["classes"]]
    rows = [
        [name, *(f"{count:,}" for count in row)]
        for name, row in zip(names, figures["confusion_matrix"], strict=True)
    ]
    return Table(["Label \\ prediction", *names], rows)


def fold_table(metrics: Mapping[str, Any]) -> Table | None:
    if (folds := metrics.get("folds")) is None:
        return None
    names = {**share_names(metrics), "mean_radius": RADII["mean_radius"]}
    compared = (*_COMPARED, *["mean_radius"] * (metrics["norm"] == "l2"))
    rows = [
        [name, spread_text(folds["model"], key), spread_text(folds["baseline"], key) * (key in compared)]
        for key, name in names.items()
        if key in folds["model"]
    ]
    return Table(
        [f"{folds['count']} folds: mean ± standard deviation", "This model", "Linear baseline"], rows
    )


def remarks(metrics: Mapping[str, Any]) -> list[str]:
    """Sentences on the intervals, on how the model decides, and on its prediction sets."""
    if "intervals" not in metrics:
        return []
    groups = metrics.get("test_groups")
    by_group = f", by group or set of copies ({groups:,} in all)" if groups else ""
    said = [metrics[key] for key in ("decision", "prediction_sets") if key in metrics]
    return [f"In brackets: 95 % confidence intervals{by_group}.", *said]
