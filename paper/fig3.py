"""Fig. 3: the DeepFool distance against the network's output, on MNIST 0-8."""

from hkr.reports import plots
from hkr.reports.canvas import panels
from hkr.schema import Record
from paper.shared.jobs import Experiment, train_rows
from paper.shared.rows import load_rows
from paper.shared.settings import FIGURES, Budget, Stage, run_stage

# The paper's caption names the 1LIP-CNN where its text names the 1LIP-MLP, so both are drawn.
_FROM_TABLE1 = ("hKR-MLP, λ = 10", "1LIP-MLP")
_CNNS = {"hKR-CNN, λ = 10": "model=hkr_cnn model.lam=10", "1LIP-CNN": "model=lip_cnn"}


class Plan(Record):
    cnn: Budget


def main(stage: Stage) -> None:
    table1, budget = load_rows("table1"), stage.plan(Plan).cnn
    experiments = [
        Experiment(name, f"recipe=paper data=mnist_08 {keys}", budget) for name, keys in _CNNS.items()
    ]
    rows = {name: table1[f"MNIST 0-8: {name}"] for name in _FROM_TABLE1}
    rows |= {row.name: row for row in train_rows(stage, experiments)}
    with panels(FIGURES / "fig3.png", columns=2, rows=2) as grid:
        for axes, (name, row) in zip(grid, rows.items(), strict=True):
            plots.robustness_against_output(axes, row.results[0])
            axes.set_title(f"{name} ({row.training()})", fontsize=9)


if __name__ == "__main__":
    run_stage("fig3", main)
