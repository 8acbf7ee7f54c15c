"""A run's figures, and the self-contained page that shows them beside its results."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hkr.reports import plots
from hkr.reports.canvas import panels
from hkr.reports.columns import is_right, numbers
from hkr.reports.names import numbered_names
from hkr.reports.results import (
    confusion_table,
    fold_table,
    norm_name,
    radius_units,
    remarks,
    research_rows,
    result_rows,
)
from hkr.reports.templates import embedded, write_page
from hkr.runs import Results, read_results
from hkr.runs.memory import stored_data_hash
from hkr.runs.provenance import provenance

# Past this many classes the table scrolls, and starts with the weakest.
_FEW_CLASSES = 12
_CLASSES_IN_A_MATRIX = 30
_BROKEN_SHOWN = 6

_PLOTS: dict[str, tuple[str, Callable[[Axes, Results], None]]] = {
    "certified_accuracy": ("predictions", plots.certified_accuracy),
    "scores": ("predictions", plots.score_histogram),
    "robustness": ("attacks", plots.robustness_against_output),
    "levels": ("levels", plots.level_map),
}


def write_report(folder: Path) -> None:
    """Write figures/*.png and report.html from the results in a run folder."""
    results = read_results(folder)
    with numbered_names() as legend:
        figures = _write_figures(folder / "figures", results)
    metrics = results.metrics
    per_class = metrics.get("per_class", [])
    many_classes = len(per_class) > _FEW_CLASSES
    write_page(
        folder / "report.html",
        "page.html",
        name=folder.name,
        metrics=metrics,
        norm=norm_name(metrics),
        units=radius_units(metrics),
        rows=result_rows(metrics),
        remarks=remarks(metrics),
        confusion=confusion_table(metrics, _CLASSES_IN_A_MATRIX),
        folds=fold_table(metrics),
        research=research_rows(metrics),
        per_class=sorted(per_class, key=_weakness) if many_classes else per_class,
        many_classes=many_classes,
        figures={name: embedded(path) for name, path in figures.items()},
        legend=legend,
        broken=_broken_rows(results),
        made=provenance(folder, stored_data_hash(folder), "all three splits as they were read"),
        candidates=results.table("selection"),
        config=json.dumps(results.config, indent=2, ensure_ascii=False, default=str),
    )


def _write_figures(folder: Path, results: Results) -> dict[str, Path]:
    figures = {}
    for name, (source, plot) in _PLOTS.items():
        if results.table(source):
            figures[name] = folder / f"{name}.png"
            with panels(figures[name]) as (axes,):
                plot(axes, results)
    if (history := results.table("history")) and "selection" not in results.metrics:
        figures["training"] = folder / "training.png"
        columns = 4 if np.isfinite(numbers(history, "val_kr")).any() else 3
        with panels(figures["training"], columns, size=(11.2 / columns, 2.9)) as curves:
            plots.training_curves(curves, results)
    return figures


def _weakness(entry: Mapping[str, Any]) -> tuple[bool, float]:
    return not entry["count"], entry["accuracy"] or 0.0


def _broken_rows(results: Results) -> list[dict[str, str]]:
    """The first test rows that are right but broken."""
    table = results.table("predictions") or {}
    if "verdict" not in table:
        return []
    rows = np.flatnonzero(is_right(table) & (np.array(table["verdict"]) == "broken"))[:_BROKEN_SHOWN]
    return [{name: table[name][row] for name in ("id", "label")} for row in rows]
