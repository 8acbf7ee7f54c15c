"""The figures and the terminal summary of an attack."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from hkr.reports.attack_examples import Block, draw_changes, flip_caption
from hkr.reports.canvas import BLUE, GREY, RED, legend, panels
from hkr.reports.text import NOT_CERTIFIED, counted, number, percent, plain_table, round_down

if TYPE_CHECKING:
    from hkr.analysis.attack import AttackFindings

_NORM_NAMES = {"l2": "L2", "linf": "ℓ∞", "wasserstein": "Wasserstein"}
_MOST_DOTS = 3000


def attack_text(summary: Mapping[str, Any]) -> str:
    norm = _NORM_NAMES[summary["norm"]]
    header = ["eps", "stands" if summary["unlabelled"] else "accuracy", "certified"]
    rows = [
        [
            f"{point['eps']:g}",
            percent(point["accuracy"]),
            percent(point["certified_accuracy"]) if summary["certified"] else NOT_CERTIFIED,
        ]
        for point in summary["curve"]
    ]
    clipping = "stay in the pixel range" if summary["clipped"] else "are not clipped"
    if summary["valid_rows"] or summary["tolerance"]:
        clipping = "are valid rows" if summary["valid_rows"] else "stay within the tolerance"
    lines = [
        f"{summary['attack']['name']} on {counted(summary['samples'], 'sample')}.",
        f"{norm} distances in {summary['units']}; examples {clipping}.",
        "",
        plain_table(header, [["clean", percent(summary["accuracy"]), ""], *rows]),
        "",
        f"{summary['fooled']:,} fooled, {summary['failed']:,} not fooled, "
        f"{summary['misclassified']:,} misclassified before the attack.",
    ]
    if summary["tolerance"]:
        lines += [
            f"Tolerance: {summary['tolerance']}.",
            f"Within it, {percent(summary['failed'] / summary['samples'])} are right and were not fooled, "
            f"and {percent(summary['right_and_proved'])} right and proved.",
        ]
    if summary["no_answer"]:
        lines.append(
            f"No answer for {counted(summary['no_answer'], 'sample')}, on which the attack could not work. "
            "Such a sample counts as standing only within its certified radius."
        )
    if summary["unreadable"]:
        lines.append(
            f"Not attacked, and counted as wrong: {counted(summary['unreadable'], 'unreadable sample')}."
        )
    if summary["outliers"]:
        lines.append(f"Samples far outside the training range are in no mean: {summary['outliers']:,}.")
    if summary["mean_distance"] is not None:
        bracket = f"true distance ≤ {number(summary['mean_distance'])} found"
        if summary["certified"]:
            bracket = f"certified radius {round_down(summary['mean_radius'])} ≤ {bracket}"
        lines.append(f"Means over the fooled samples: {bracket}.")
    if summary["median_ratio"] is not None:
        lines.append(f"The median distance found is {number(summary['median_ratio'])} times the radius.")
    if summary["certified"] and summary["norm"] != summary["certificate"]:
        lines.append("The certified ℓ∞ radius is the L2 radius divided by the root of the dimension.")
    if not summary["exact_distances"]:
        lines.append("For images this large, a distance is the least eps that fooled the sample.")
    if summary["unlabelled"]:
        lines.append(
            f"The prediction was attacked for {counted(summary['unlabelled'], 'sample')} with no known label."
        )
    return "\n".join(lines)


def draw_attack(folder: Path, findings: "AttackFindings", bounds: tuple[float, float] | None) -> None:
    """Write accuracy.png and, if the attack fooled any sample, examples.png."""
    summary = findings.summary
    has_brackets = summary["mean_radius"] is not None
    with panels(folder / "accuracy.png", columns=1 + has_brackets) as plots:
        _draw_accuracy(plots[0], findings)
        if has_brackets:
            _draw_brackets(plots[1], findings)
    if findings.examples:
        sources, changed, *facts = zip(*findings.examples, strict=True)
        title = f"{summary['attack']['name']}: {_NORM_NAMES[summary['norm']]} distances"
        block = Block(title, np.stack(sources), np.stack(changed), list(map(flip_caption, *facts)))
        draw_changes(folder / "examples.png", [block], bounds, mass=summary["norm"] == "wasserstein")


def _draw_accuracy(axes: Axes, findings: "AttackFindings") -> None:
    summary = findings.summary
    radii = [0, *(point["eps"] for point in summary["curve"])]
    attacked = 100 * np.array([summary["accuracy"], *(point["accuracy"] for point in summary["curve"])])
    axes.plot(radii, attacked, "o-", color=RED, label=f"under {summary['attack']['name']}", clip_on=False)
    if summary["certified"]:
        at_zero = findings.records.is_certified(0).mean()
        certified = 100 * np.array([at_zero, *(point["certified_accuracy"] for point in summary["curve"])])
        axes.plot(radii, certified, "s-", color=BLUE, label="certified", markersize=4, clip_on=False)
        axes.fill_between(radii, certified, attacked, color=GREY, alpha=0.15, linewidth=0)
    else:
        axes.plot([], [], " ", label=f"{NOT_CERTIFIED} in this norm")
    axes.set(xlim=(0, None), ylim=(0, 102), title="Accuracy under attack")
    axes.set_xlabel(f"eps: {_NORM_NAMES[summary['norm']]}, {summary['units']}")
    axes.set_ylabel("predictions that stand, %" if summary["unlabelled"] else "accuracy, %")
    legend(axes)


def _draw_brackets(axes: Axes, findings: "AttackFindings") -> None:
    fooled = np.flatnonzero(findings.records.enters_means)
    dots = fooled[:: 1 + len(fooled) // _MOST_DOTS]
    radius, distance = findings.records.radius[dots], findings.records.distance[dots]
    axes.scatter(radius, distance, s=7, color=RED, alpha=0.5, linewidths=0, label="a fooled sample", zorder=3)
    axes.plot([0, radius.max()], [0, radius.max()], color=BLUE, linewidth=1.2, label="nothing can lie below")
    axes.set(xlim=(0, None), ylim=(0, None), xlabel="certified radius", ylabel="distance found")
    axes.set_title("The true distance lies between the dot and the line")
    legend(axes)
