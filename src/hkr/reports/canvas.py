"""The look that all figures share. Users' text stays text, and a file appears whole or not at all."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from hkr.files import atomic_path
from hkr.reports.names import drawable
from hkr.reports.text import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart, and two darker tones.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#7b8491"
COLOURS = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", "#c9bd1c", "#332288", "#882255", GREY)
INK = "#1f2933"
LABEL_LIMIT = 32

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": 9.5,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa5b1",
    "axes.labelcolor": INK,
    "axes.titlesize": 10.5,
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e9edf1",
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "lines.linewidth": 1.8,
    "legend.borderaxespad": 0.1,
    "legend.handlelength": 1.4,
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}
_DPI = 150


@contextmanager
def figure(
    path: Path, size: tuple[float, float], layout: Literal["constrained"] | None = "constrained"
) -> Iterator[Figure]:
    """Yield an empty figure of `size` inches, and save it as `path` when the block ends."""
    with matplotlib.rc_context(_STYLE):
        drawing = Figure(figsize=size, dpi=_DPI, layout=layout)
        canvas = FigureCanvasAgg(drawing)
        yield drawing
        with atomic_path(path) as partial:
            # savefig would draw everything twice.
            canvas.print_png(partial, pil_kwargs={"compress_level": 3})


@contextmanager
def panels(
    path: Path, columns: int = 1, rows: int = 1, size: tuple[float, float] = (5.4, 3.6)
) -> Iterator[list[Axes]]:
    """Yield a grid of plots of `size` inches each, row by row. Fixed margins save a layout pass."""
    width, height = size
    left, right, below, above = 0.8, 0.2, 0.55, 0.55
    with figure(path, (columns * width, rows * height), layout=None) as drawing:
        yield [
            drawing.add_axes(
                (
                    (column + left / width) / columns,
                    (rows - 1 - row + below / height) / rows,
                    (1 - (left + right) / width) / columns,
                    (1 - (below + above) / height) / rows,
                )
            )
            for row in range(rows)
            for column in range(columns)
        ]


def label(name: object, limit: int = LABEL_LIMIT) -> str:
    """A user's name for a class, file or setting, short enough for a plot."""
    return printable(drawable(printable(name)), limit)


def legend(
    axes: Axes, handles: Sequence[Artist] = (), names: Sequence[object] = (), columns: int = 2
) -> None:
    """Between the plot and its title, where it covers nothing. By default, of all that has a label."""
    if not handles:
        handles, names = axes.get_legend_handles_labels()
    # Matplotlib would drop a user's name that starts with an underscore.
    box = axes.legend(handles, ["name"] * len(names), loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)
    axes.set_title(axes.get_title(), pad=8 + 13 * math.ceil(len(names) / columns))
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(label(name, 2 * LABEL_LIMIT // max(2, columns)))
