"""One table and one plot for a sweep over any keys, with the spread over seeds (the paper's Fig. 8)."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from hkr.files import write_csv, write_text
from hkr.reports import text
from hkr.reports.canvas import GREY, figure, label, legend
from hkr.reports.names import legend_file
from hkr.reports.results import radius_units
from hkr.runs import read_results

_MEASURES: dict[str, tuple[str, text.Formatter]] = {
    "accuracy": ("Accuracy (%)", text.bare_percent),
    "balanced_accuracy": ("Balanced accuracy (%)", text.bare_percent),
    "right_and_proved": ("Right and proved (%)", text.bare_percent),
    "kr": ("KR estimate of W1", text.number),
    "wasserstein": ("Exact W1", text.number),
    "mean_radius": ("Mean radius", text.round_down),
}
_PLOTTED = ("accuracy", "kr", "mean_radius")
_MOST_LINES = 10


class Setting(NamedTuple):
    """The runs that differ in their seed alone."""

    values: tuple[Any, ...]
    metrics: list[Mapping[str, Any]]

    def summary(self, measure: str) -> tuple[float | None, float | None]:
        return text.mean_and_spread([metrics.get(measure) for metrics in self.metrics])

    @property
    def units(self) -> str:
        return radius_units(self.metrics[0])


def write_sweep_summary(folder: Path, runs: Sequence[Path], swept: Sequence[Mapping[str, Any]]) -> str:
    """Write summary.csv, summary.md and summary.png, and return the table as text.

    `swept` holds each run's swept keys and values.
    """
    keys, settings = group_runs(runs, swept)
    measures = [name for name in _MEASURES if any(s.summary(name)[0] is not None for s in settings)]
    write_csv(
        folder / "summary.csv",
        [*keys, "runs", *(f"{name}{suffix}" for name in measures for suffix in ("", "_std")), "units"],
        (
            [*s.values, len(s.metrics), *(v for name in measures for v in s.summary(name)), s.units]
            for s in settings
        ),
    )
    header = [*keys, "Runs", *(_MEASURES[name][0] for name in measures)]
    rows = [
        [
            *s.values,
            len(s.metrics),
            *(text.with_spread(*s.summary(name), _MEASURES[name][1]) for name in measures),
        ]
        for s in settings
    ]
    footnote = "Test split."
    if any(len(setting.metrics) > 1 for setting in settings):
        footnote = "Test split, mean ± standard deviation over seeds."
    units = {setting.units for setting in settings}
    if len(units) == 1:
        footnote += f" Radii: {text.printable(units.pop())}."
    else:
        header.append("Radii")
        rows = [[*row, setting.units] for row, setting in zip(rows, settings, strict=True)]
    write_text(folder / "summary.md", f"{text.markdown_table(header, rows, len(keys))}\n\n{footnote}\n")
    with legend_file(folder):
        draw_sweep(folder / "summary.png", keys, settings)
    return f"{text.plain_table(header, rows, len(keys))}\n{footnote}"


def group_runs(runs: Sequence[Path], swept: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[Setting]]:
    """The swept keys other than the seed, and the runs of each of their settings, in the order given."""
    keys = list(dict.fromkeys(key for values in swept for key in values if key != "seed"))
    settings: dict[str, Setting] = {}
    for run, values in zip(runs, swept, strict=True):
        chosen = tuple(_as_number(values.get(key, "default")) for key in keys)
        settings.setdefault(repr(chosen), Setting(chosen, [])).metrics.append(read_results(run).metrics)
    return keys, list(settings.values())


def draw_sweep(path: Path, keys: Sequence[str], settings: Sequence[Setting], title: str = "") -> None:
    """Accuracy, KR and radius against the key with the most values; the other keys give one line each."""
    ticks, lines, across = _arrange(keys, settings)
    measures = [name for name in _PLOTTED if any(s.summary(name)[0] is not None for s in settings)]
    with figure(path, (3.7 * len(measures), 3.5)) as drawing:
        for axes, measure in zip(drawing.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
            handles = [_draw_line(axes, ticks, line, measure) for line in lines.values()]
            axes.set(title=_MEASURES[measure][0], xlabel=across, xlim=(-0.4, len(ticks) - 0.6))
            _name_ticks(axes, ticks)
            if measure == "kr":
                _draw_exact_distance(axes, settings)
            if measure == measures[0] and 1 < len(lines) <= _MOST_LINES:
                legend(axes, handles, list(lines), columns=1 + (len(lines) > 3))
        if title:
            drawing.suptitle(title, fontsize=9)


def _arrange(
    keys: Sequence[str], settings: Sequence[Setting]
) -> tuple[list[Any], dict[str, dict[Any, Setting]], str]:
    if not keys:
        return ["all seeds"], {"": {"all seeds": settings[0]}}, ""
    columns = [list(dict.fromkeys(setting.values[i] for setting in settings)) for i in range(len(keys))]
    across = max(range(len(keys)), key=lambda i: (len(columns[i]), _is_numeric(columns[i])))
    others = [i for i in range(len(keys)) if i != across and len(columns[i]) > 1]
    lines: dict[str, dict[Any, Setting]] = {}
    for setting in settings:
        name = ", ".join(f"{keys[i].rpartition('.')[2]}={setting.values[i]}" for i in others)
        lines.setdefault(name, {})[setting.values[across]] = setting
    ticks = columns[across]
    return sorted(ticks) if _is_numeric(ticks) else ticks, lines, label(keys[across])


def _draw_line(axes: Axes, ticks: Sequence[Any], line: Mapping[Any, Setting], measure: str) -> Artist:
    # Values stand at equal steps, since a sweep such as 0, 1, 10, 50 suits neither a linear nor a log axis.
    summaries = [line[tick].summary(measure) if tick in line else (None, None) for tick in ticks]
    mean, spread = np.array(summaries, dtype=float).T * (100 if measure == "accuracy" else 1)
    style = "o-" if _is_numeric(ticks) else "o"
    return axes.errorbar(range(len(ticks)), mean, spread, fmt=style, markersize=5, capsize=3).lines[0]


def _draw_exact_distance(axes: Axes, settings: Sequence[Setting]) -> None:
    """A reference line, when all settings have the same test classes and so the same W1."""
    distances = np.array([setting.summary("wasserstein")[0] for setting in settings], dtype=float)
    if np.allclose(distances, distances[0], rtol=1e-3):
        legend(axes, [axes.axhline(distances[0], color=GREY, linestyle="--", linewidth=1.2)], ["Exact W1"])


def _name_ticks(axes: Axes, ticks: Sequence[Any]) -> None:
    step = -(-len(ticks) // 12)
    names = [label(tick) for tick in ticks[::step]]
    slanted: dict[str, Any] = (
        {"rotation": 30, "ha": "right"} if max(map(len, names)) * len(names) > 32 else {}
    )
    axes.set_xticks(range(0, len(ticks), step), names, **slanted)


def _as_number(value: Any) -> int | float | str:
    """A swept value as a number if it reads as one, else as text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(str(value))
    return str(value)


def _is_numeric(values: Sequence[Any]) -> bool:
    return not any(isinstance(value, str) for value in values)
