"""Table 3: the exact W1 between two classes, and its estimate by each of the paper's fourteen networks."""

from typing import Any

from hkr.reports import text
from hkr.schema import Record
from paper.shared.estimators import ACTIVATIONS, DATA_NAMES, Estimator
from paper.shared.jobs import train_rows
from paper.shared.rows import Row, save_rows
from paper.shared.settings import Budget, Stage, run_stage
from paper.shared.tables import PROTOCOL, PROTOCOL_NOTE, Column, write_table


class Plan(Record):
    moons: Budget
    mlp: Budget
    cnn: Budget


def _variants(data: str, network: str, activations: list[str]) -> list[Estimator]:
    return [
        *(Estimator(data, network, name) for name in activations),
        Estimator(data, network, "fullsort", 0),
    ]


ESTIMATORS = {
    "moons": _variants("two_moons", "MLP", ["fullsort", "groupsort2", "relu"]),
    "mlp": _variants("mnist_08", "MLP", list(ACTIVATIONS)),
    "cnn": _variants("mnist_08", "CNN", list(ACTIVATIONS)),
}
# The figures that our copy of the paper's text still has.
PAPER_EXACT = {"two_moons": "13.14", "mnist_08": "19.04"}
PAPER_ESTIMATES = {
    Estimator("two_moons", "MLP", "groupsort2"): "13.11",
    Estimator("two_moons", "MLP", "relu"): "12.87",
    Estimator("two_moons", "MLP", "fullsort", 0): "12.88",
}

COLUMNS = (
    Column("data", "Data"),
    Column("network", "Network"),
    Column("constraint", "Constraint"),
    Column("activation", "Activation"),
    *PROTOCOL,
    Column("wasserstein", "W1", text.number),
    Column("paper_wasserstein", "Paper"),
    Column("lipschitz_bound", "Bound", text.round_up),
)

NOTES = (
    PROTOCOL_NOTE,
    "A network's figure is the gap between the classes' mean scores divided by its bound, after training "
    "with `recipe=paper model.lam=0`. It is a lower bound on the exact W1 of the same samples.",
    "In the CNN's FullSort rows the convolutions use GroupSort2, as the paper's section D.1 prescribes.",
    'A dash under "Paper" is a figure that our copy of its text does not have.',
)


def main(stage: Stage) -> None:
    plan = stage.plan(Plan)
    budgets = {
        estimator: getattr(plan, group) for group, members in ESTIMATORS.items() for estimator in members
    }
    rows = train_rows(stage, [estimator.experiment(budget) for estimator, budget in budgets.items()])
    save_rows(stage.name, rows)
    cells = []
    for data in DATA_NAMES:
        group = {
            estimator: row for estimator, row in zip(budgets, rows, strict=True) if estimator.data == data
        }
        cells.append(_exact_cells(data, max(group.values(), key=lambda row: len(row.runs))))
        cells += [_cells(estimator, row) for estimator, row in group.items()]
    write_table(stage.name, "Table 3: estimates of the Wasserstein distance", COLUMNS, cells, NOTES, left=4)


def _exact_cells(data: str, row: Row) -> dict[str, Any]:
    return {
        "profile": row.profile,
        "data": DATA_NAMES[data],
        "network": "Exact",
        "seeds": len(row.runs),
        "wasserstein": row.metric("wasserstein"),
        "paper_wasserstein": PAPER_EXACT[data],
    }


def _cells(estimator: Estimator, row: Row) -> dict[str, Any]:
    return {
        "data": DATA_NAMES[estimator.data],
        "network": estimator.network,
        "constraint": estimator.constraint,
        "activation": ACTIVATIONS[estimator.activation],
        **row.protocol(),
        "wasserstein": row.metric("kr"),
        "paper_wasserstein": PAPER_ESTIMATES.get(estimator),
        "lipschitz_bound": row.metric("lipschitz_bound"),
    }


if __name__ == "__main__":
    run_stage("table3", main)
