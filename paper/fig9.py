"""Fig. 9: the MLP's estimate of W1 on MNIST 0-8, by activation and by number of Björck steps."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hkr.reports.canvas import panels
from hkr.reports.columns import numbers, table_of
from hkr.schema import Record
from paper.shared.estimators import ACTIVATIONS, Estimator
from paper.shared.jobs import train_rows
from paper.shared.rows import Row
from paper.shared.settings import FIGURES, Budget, Stage, run_stage


class Plan(Record):
    bjorck_steps: list[int]
    mlp: Budget


def main(stage: Stage) -> None:
    plan = stage.plan(Plan)
    by_steps = [Estimator("mnist_08", "MLP", "fullsort", steps) for steps in plan.bjorck_steps]
    groups = {
        "Activation": {name: Estimator("mnist_08", "MLP", key) for key, name in ACTIVATIONS.items()},
        "Björck steps": {estimator.constraint: estimator for estimator in by_steps},
    }
    estimators = [estimator for group in groups.values() for estimator in group.values()]
    rows = {row.name: row for row in train_rows(stage, [each.experiment(plan.mlp) for each in estimators])}
    first = rows[estimators[0].name]
    with panels(FIGURES / "fig9.png", columns=2) as grid:
        for axes, (title, group) in zip(grid, groups.items(), strict=True):
            _draw_curves(axes, {name: rows[estimator.name] for name, estimator in group.items()})
            axes.set_title(f"{title} ({first.training(with_seeds=True)})", fontsize=9)


def _draw_curves(axes: Axes, rows: Mapping[str, Row]) -> None:
    """The mean over seeds, in a band from the least to the greatest."""
    for name, row in rows.items():
        histories = [table_of(results, "history") for results in row.results]
        estimates = np.stack([numbers(history, "val_kr") for history in histories])
        known = np.isfinite(estimates).all(axis=0)
        epochs, estimates = numbers(histories[0], "epoch")[known], estimates[:, known]
        (line,) = axes.plot(epochs, estimates.mean(axis=0), ".-", markersize=3, linewidth=1.3, label=name)
        axes.fill_between(
            epochs, estimates.min(axis=0), estimates.max(axis=0), fc=line.get_color(), alpha=0.2
        )
    axes.set(xlabel="Epoch", ylabel="KR estimate of W1, validation split")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(loc="lower right")


if __name__ == "__main__":
    run_stage("fig9", main)
