"""The figures and the terminal summary of explanations."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from hkr.reports.attack_examples import Block, draw_changes, draw_gradients, draw_signals, flip_caption
from hkr.reports.canvas import BLUE, GREY, ORANGE, figure, label
from hkr.reports.text import MISSING, NOT_CERTIFIED, number, plain_table, printable, round_down

if TYPE_CHECKING:
    from hkr.analysis.explanation import Explanation

Shown = Sequence[tuple[str, Sequence["Explanation"]]]  # each model's name, and its explanations

_FEATURES_SHOWN = 6
_FLAGS_SHOWN = 60  # characters


def explanations_text(shown: Shown, units: str) -> str:
    parts = []
    for name, explanations in shown:
        rows = [
            [
                label(e.id),
                label(e.prediction),
                label(e.flipped_prediction or _no_flip(e)),
                NOT_CERTIFIED if e.radius is None else round_down(e.radius),
                number(e.distance),
                printable(e.flags, _FLAGS_SHOWN),
            ]
            for e in explanations
        ]
        flags = "flags" * any(e.flags for e in explanations)
        table = plain_table(["id", "prediction", "flips to", "radius", "distance", flags], rows, left=3)
        parts += [f"{printable(name)}: L2 distances in {units}", table]
        parts += [_changes_text(e) for e in explanations if e.changes]
    return "\n\n".join(parts)


def draw_explanations(folder: Path, shown: Shown, bounds: tuple[float, float] | None) -> None:
    """changes.png for tables and vectors; else triplets.png, counterfactuals.png and gradients.png."""
    first = shown[0][1][0]
    if first.source.ndim == 1:
        _draw_feature_changes(folder / "changes.png", shown)
        return
    flips = _blocks(shown, "flipped", lambda e: flip_caption(e.prediction, e.flipped_prediction, e.distance))
    draw_changes(folder / "triplets.png", flips, bounds)
    counter = _blocks(
        shown, "counterfactual", lambda e: flip_caption(e.prediction, e.counterfactual_prediction)
    )
    draw_changes(folder / "counterfactuals.png", counter, bounds, "counterfactual")
    gradients = _blocks(shown, "gradient", lambda e: printable(e.prediction))
    if first.source.ndim == 3:
        draw_gradients(folder / "gradients.png", gradients, bounds)
    else:
        draw_signals(folder / "gradients.png", gradients, "∇f", is_gradient=True)


def _blocks(shown: Shown, field: str, caption: Callable[["Explanation"], str]) -> list[Block]:
    return [
        Block(
            name,
            np.stack([e.source for e in explanations]),
            np.stack([getattr(e, field) for e in explanations]),
            list(map(caption, explanations)),
        )
        for name, explanations in shown
    ]


def _cell(value: float | str | None) -> str:
    # Every digit: a shortened number might not flip the prediction.
    return MISSING if value is None else label(value) if isinstance(value, str) else f"{value:.15g}"


def _no_flip(e: "Explanation") -> str:
    return "none: proved stable" if e.verdict == "proved" else "no flip found"


def _heading(e: "Explanation") -> str:
    outcome = f", {_no_flip(e)}" if e.flipped_prediction is None else f" → {label(e.flipped_prediction)}"
    return f"{label(e.id)}: {label(e.prediction)}{outcome}"


def _changes_text(e: "Explanation") -> str:
    rows = [[f"  {label(c.name)}", _cell(c.before), "→", _cell(c.after)] for c in e.changes[:_FEATURES_SHOWN]]
    lines = [_heading(e), plain_table(rows[0], rows[1:])]
    if len(e.changes) > len(rows):
        lines.append(
            f"  and {len(e.changes) - len(rows)} smaller changes, which the flip needs too: see changes.csv"
        )
    return "\n".join(lines)


def _draw_feature_changes(path: Path, shown: Shown) -> None:
    columns = max(2, len(shown))
    cases = [(name, explanations[i]) for i in range(len(shown[0][1])) for name, explanations in shown]
    rows, bars = math.ceil(len(cases) / columns), min(_FEATURES_SHOWN, max(len(e.changes) for _, e in cases))
    with figure(path, (6.2 * columns, rows * (0.9 + 0.22 * bars) + 0.3)) as drawing:
        for position, (name, e) in enumerate(cases, start=1):
            axes = drawing.add_subplot(rows, columns, position)
            rest = f" ({bars} largest of {len(e.changes)})" if len(e.changes) > bars else ""
            axes.set_title(f"{label(name)}, " * (len(shown) > 1) + _heading(e) + rest, loc="left")
            _draw_bars(axes, e, bars)
        drawing.supxlabel(
            "size of the change in the network's units: orange up, blue down, grey a new category"
        )


def _draw_bars(axes: Axes, e: "Explanation", bars: int) -> None:
    changes = e.changes[:bars]
    colours = [
        GREY if isinstance(c.after, str) else ORANGE if np.greater(c.after, c.before) else BLUE  # type: ignore[arg-type]
        for c in changes
    ]
    axes.barh(range(len(changes)), [c.size for c in changes], color=colours, height=0.65)
    names = [f"{label(c.name)}: {_cell(c.before)} → {_cell(c.after)}" for c in changes]
    axes.set_yticks(range(len(changes)), names, fontsize=8.5)
    axes.set_ylim(bars - 0.4, -0.6)
    axes.grid(visible=False, axis="y")
