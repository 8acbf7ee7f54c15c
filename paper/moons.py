"""Figs. 1 and 2: scores and level map on two moons, without the hinge and with it."""

from hkr.reports import plots, text
from hkr.reports.canvas import panels
from hkr.schema import Record
from paper.shared.jobs import Experiment, train_rows
from paper.shared.settings import FIGURES, Budget, Stage, run_stage


class Plan(Record):
    lam: float
    mlp: Budget


def main(stage: Stage) -> None:
    plan = stage.plan(Plan)
    experiments = [
        Experiment(name, f"recipe=paper data=two_moons model=hkr_mlp model.lam={lam:g}", plan.mlp)
        for name, lam in (("Centred KR classifier", 0), (f"Hinge-KR, λ = {plan.lam:g}", plan.lam))
    ]
    for number, row in enumerate(train_rows(stage, experiments), start=1):
        results = row.results[0]
        with panels(FIGURES / f"fig{number}.png", columns=2) as (scores, levels):
            plots.score_histogram(scores, results)
            plots.level_map(levels, results)
            scores.set_title(f"{row.name}: accuracy {text.percent(results.metrics['accuracy'])}", loc="left")
            levels.set_title(row.training(), loc="left")


if __name__ == "__main__":
    run_stage("moons", main)
