"""One plot a function, each drawn from a run's results on axes that the caller owns."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from hkr.reports.canvas import BLUE, COLOURS, GREEN, GREY, INK, ORANGE, RED, legend
from hkr.reports.columns import class_indices, is_in_range, is_right, numbers, table_of
from hkr.reports.results import norm_name
from hkr.runs import Results

_BINS = 50
_CURVE_POINTS = 400
_MOST_DOTS = 2000
# Radii this many times apart cannot share a linear axis.
_LOG_AXIS_RATIO = 10


def certified_accuracy(axes: Axes, results: Results) -> None:
    """The share of test samples that are right and proved to stay so, against the radius."""
    curves = [("This model", BLUE, table_of(results, "predictions"))]
    if results.metrics["norm"] == "l2" and (baseline := results.table("baseline")):
        curves.append(("Logistic regression", GREY, baseline))
    proved = [np.sort(numbers(table, "radius")[is_right(table)]) for _, _, table in curves]
    reaches = [
        _reach(numbers(table, "radius")[is_right(table) & is_in_range(table)], 0.99) for _, _, table in curves
    ]
    if max(reaches) > _LOG_AXIS_RATIO * min(reaches):
        grid = np.geomspace(min(reaches) / 100, max(reaches), _CURVE_POINTS)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        grid = np.linspace(0, max(reaches), _CURVE_POINTS)
    for (name, colour, table), radii in zip(curves, proved, strict=True):
        share = 100 * (len(radii) - np.searchsorted(radii, grid)) / len(table["radius"])
        # Each step takes the value at its right end, so the curve never lies above the truth.
        axes.plot(grid, share, color=colour, label=name, drawstyle="steps-pre", zorder=2 + (colour == BLUE))
    axes.set(xlabel=_radius_label(results), ylabel="Certified accuracy (%)")
    axes.set(xlim=(grid[0], grid[-1]), ylim=(0, 102))
    legend(axes)


def score_histogram(axes: Axes, results: Results) -> None:
    """With two classes, each class's scores. With more, the margins of right and wrong predictions."""
    predictions, classes = table_of(results, "predictions"), results.metrics["classes"]
    if len(classes) == 2:
        values, group = numbers(predictions, "score"), class_indices(predictions["label"], classes)
        names, colours = classes, (BLUE, ORANGE)
        axes.axvline(0, color=INK, linewidth=1, linestyle="--")
        axes.set_xlabel("Score f(x)")
    else:
        values, group = numbers(predictions, "radius"), ~is_right(predictions)
        names, colours = ["Right", "Wrong"], (BLUE, RED)
        axes.set_xlabel(f"Lead of the top score, as a radius ({norm_name(results.metrics)})")
    edges = _bin_edges(values[is_in_range(predictions)])
    bars = [
        axes.stairs(np.histogram(values[group == i], edges)[0], edges, fill=True, color=colour, alpha=0.65)
        for i, colour in enumerate(colours)
    ]
    axes.set_ylabel("Test samples")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(axes, bars, names)


def robustness_against_output(axes: Axes, results: Results) -> None:
    """The paper's Fig. 3: the distance that DeepFool needed, over the distance that is proved."""
    attacks = table_of(results, "attacks")
    distance = numbers(attacks, "distance")
    fooled = np.isfinite(distance) & is_in_range(attacks)
    distance, radius = distance[fooled], numbers(attacks, "radius")[fooled]
    if len(results.metrics["classes"]) == 2:
        output, name = np.abs(numbers(attacks, "score")[fooled]), "Output |f(x)|"
    else:
        output, name = radius, _radius_label(results)
    axes.set(xlabel=name, ylabel="L2 distance to another prediction")
    if not fooled.any():
        axes.text(0.5, 0.5, "DeepFool changed no right prediction", ha="center", transform=axes.transAxes)
        return
    # A few samples on which DeepFool went far astray would squash all the others.
    top = 1.25 * min(distance.max(), 2 * np.quantile(distance, 0.95))
    if hidden := int((distance > top).sum()):
        axes.text(1, 1.02, f"{hidden} more above", ha="right", size=8, transform=axes.transAxes)
    counts, edges = np.histogram(output, _bin_edges(output))
    shape = 0.2 * top * counts / max(counts.max(), 1)
    axes.stairs(shape, edges, fill=True, color=BLUE, alpha=0.25, label="Share of samples")
    dots = slice(_MOST_DOTS)
    axes.plot(output[dots], distance[dots], ".", color=GREEN, ms=5, alpha=0.6, mew=0, label="DeepFool")
    axes.axhline(distance.mean(), color=GREEN, linewidth=1, linestyle="--", label="DeepFool, mean")
    if results.metrics["norm"] == "l2":
        last = output.argmax()
        axes.plot(
            [0, output[last]], [0, radius[last]], color=RED, lw=1.2, label="Certified radius", clip_on=False
        )
    axes.set(xlim=(0, None), ylim=(0, top))
    legend(axes)


def level_map(axes: Axes, results: Results) -> None:
    """The paper's Figs. 1b and 2b: the score over the plane, its decision boundary and the test points."""
    levels, points = table_of(results, "levels"), table_of(results, "points")
    classes = results.metrics["classes"]
    side = round(len(levels["x"]) ** 0.5)
    x, y, score, prediction = (
        numbers(levels, name).reshape(side, side) for name in ("x", "y", "score", "prediction")
    )
    palette = ListedColormap(COLOURS)
    if len(classes) == 2:
        # The scores in far corners would leave all the rest white.
        reach = _reach(np.abs(score), 0.9)
        heights = MaxNLocator(16, symmetric=True).tick_values(-reach, reach)
        axes.contourf(x, y, score, heights, colors=_diverging(len(heights) + 1), extend="both")
        if score.min() < 0 < score.max():
            axes.contour(x, y, score, [0], colors=INK, linewidths=1.4)
        band = f"one band is {heights[1] - heights[0]:g} in f"
        axes.text(1, -0.15, band, ha="right", size=8, transform=axes.transAxes)
    else:
        extent = (x.min(), x.max(), y.min(), y.max())
        regions = palette(prediction.astype(int) % palette.N, alpha=0.25)
        axes.imshow(regions, origin="lower", extent=extent, aspect="auto")
    dots = slice(None, None, -(-len(points["x"]) // _MOST_DOTS))
    colours = palette(class_indices(points["label"], classes)[dots] % palette.N)
    axes.scatter(numbers(points, "x")[dots], numbers(points, "y")[dots], s=12, c=colours, ec="white", lw=0.3)
    if len(classes) <= palette.N:
        keys = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in COLOURS[: len(classes)]]
        legend(axes, keys, classes, min(len(classes), 5))
    axes.set(xlabel="First input", ylabel="Second input", xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    axes.grid(False)


def training_curves(panels: list[Axes], results: Results) -> None:
    """Loss, accuracy and radius by epoch; on a fourth panel, the KR estimate under the exact W1."""
    history = table_of(results, "history")
    curves = [
        ("Training loss", 1, {"loss": ""}),
        ("Validation accuracy (%)", 100, {"val_accuracy": "Plain", "val_balanced_accuracy": "Balanced"}),
        ("Validation radius, mean", 1, {"val_radius": ""}),
        ("Distance between the classes", 1, {"val_kr": "KR estimate", "val_wasserstein": "Exact W1"}),
    ]
    epochs = numbers(history, "epoch")
    for axes, (title, scale, columns) in zip(panels, curves, strict=False):
        for column, name in columns.items():
            values = scale * numbers(history, column)
            known = np.isfinite(values)
            axes.plot(epochs[known], values[known], marker="." if known.sum() < 30 else "", label=name)
        axes.set(title=title, xlabel="Epoch")
        if scale == 100:
            axes.set_ylim(top=min(axes.get_ylim()[1], 100.5))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if len(columns) > 1:
            legend(axes)


def _radius_label(results: Results) -> str:
    return f"{norm_name(results.metrics)} radius ({results.metrics['units']})"


def _reach(values: np.ndarray, share: float) -> float:
    """A positive end for an axis, just past this share of the finite values."""
    finite = values[np.isfinite(values)]
    return 1.03 * float(np.quantile(finite, share) if finite.size else 0) or 1.0


def _bin_edges(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    low = float(finite.min(initial=0))
    return np.linspace(low, float(finite.max(initial=0)) or float(low == 0), _BINS + 1)


def _diverging(bands: int) -> np.ndarray:
    """Colours from the first class's, through white, to the second's."""
    strength = np.linspace(-0.6, 0.6, bands)[:, None]
    return 1 - np.abs(strength) * (1 - np.where(strength < 0, to_rgb(BLUE), to_rgb(ORANGE)))
