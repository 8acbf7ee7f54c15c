"""A run's figures, and the self-contained page that shows them beside its results."""

import base64
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes

from hkr.files import write_text
from hkr.reports import plots, text
from hkr.reports.canvas import panels
from hkr.reports.columns import numbers
from hkr.reports.names import numbered_names
from hkr.reports.results import norm_name, radius_units, result_rows
from hkr.runs import Results, read_results

# Past this many classes the table scrolls, and starts with the weakest.
_FEW_CLASSES = 12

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
    page = _template().render(
        name=folder.name,
        metrics=metrics,
        norm=norm_name(metrics),
        units=radius_units(metrics),
        rows=result_rows(metrics),
        per_class=sorted(per_class, key=_weakness) if many_classes else per_class,
        many_classes=many_classes,
        figures={name: base64.b64encode(path.read_bytes()).decode() for name, path in figures.items()},
        legend=legend,
        candidates=results.table("selection"),
        config=json.dumps(results.config, indent=2, ensure_ascii=False, default=str),
    )
    write_text(folder / "report.html", page)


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


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hkr.reports", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=text.counted, percent=text.percent, round_down=text.round_down, round_up=text.round_up
    )
    return environment.get_template("page.html")
