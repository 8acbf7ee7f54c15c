"""Fig. 8: accuracy, KR estimate and radius against λ, for the MLP on MNIST 0-8."""

from hkr.reports.sweep import Setting, draw_sweep
from hkr.schema import Record
from paper.shared.jobs import Experiment, train_rows
from paper.shared.settings import FIGURES, Budget, Stage, run_stage


class Plan(Record):
    lams: list[int | float]
    mlp: Budget


def main(stage: Stage) -> None:
    plan = stage.plan(Plan)
    overrides = "recipe=paper data=mnist_08 model=hkr_mlp"
    experiments = [Experiment(f"λ = {lam}", f"{overrides} model.lam={lam}", plan.mlp) for lam in plan.lams]
    rows = train_rows(stage, experiments)
    settings = [
        Setting((lam,), [results.metrics for results in row.results])
        for lam, row in zip(plan.lams, rows, strict=True)
    ]
    title = f"hKR-MLP on MNIST 0-8 ({rows[0].training(with_seeds=True)})"
    draw_sweep(FIGURES / "fig8.png", ["λ"], settings, title)


if __name__ == "__main__":
    run_stage("fig8", main)
