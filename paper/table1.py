"""Table 1: accuracy and DeepFool distance of the paper's seven networks, and of our default recipes."""

from typing import Any, NamedTuple

from hkr.reports import text
from hkr.schema import Record
from paper.optional_data import data_state
from paper.shared.jobs import Experiment, train_rows
from paper.shared.rows import Row, save_rows
from paper.shared.settings import Budget, Stage, run_stage
from paper.shared.tables import PROTOCOL, PROTOCOL_NOTE, Column, write_table

MNIST, CELEBA = "MNIST 0-8", "CelebA"
_SOURCES = {MNIST: "mnist_08", CELEBA: "celeba_mustache"}


class Plan(Record):
    mnist: Budget
    mnist_default: Budget
    celeba: Budget
    celeba_default: Budget


class Network(NamedTuple):
    """The published figures are as the paper prints them, or None where our copy of its text has none."""

    data: str
    name: str
    budget: str
    overrides: str
    paper_accuracy: str | None = None
    paper_distance: str | None = None


NETWORKS = (
    Network(MNIST, "MLP", "mnist", "recipe=paper model=ce_mlp", "99.6", "4.47"),
    Network(MNIST, "1LIP-MLP", "mnist", "recipe=paper model=lip_mlp", "99.5", "6.29"),
    Network(MNIST, "hKR-MLP, λ = 10", "mnist", "recipe=paper model=hkr_mlp model.lam=10", "99.0", "7.19"),
    Network(MNIST, "hKR-MLP, λ = 50", "mnist", "recipe=paper model=hkr_mlp model.lam=50", "99.2"),
    Network(MNIST, "default hkr_mlp", "mnist_default", "model=hkr_mlp"),
    Network(MNIST, "default hkr_cnn", "mnist_default", "model=hkr_cnn"),
    Network(CELEBA, "CNN", "celeba", "recipe=paper model=ce_cnn", "92.6", "0.45"),
    Network(CELEBA, "1LIP-CNN", "celeba", "recipe=paper model=lip_cnn", "92.4", "0.27"),
    Network(CELEBA, "hKR-CNN, λ = 20", "celeba", "recipe=paper model=hkr_cnn model.lam=20", "90.9"),
    Network(CELEBA, "default ce_cnn", "celeba_default", "model=ce_cnn"),
    Network(CELEBA, "default hkr_cnn", "celeba_default", "model=hkr_cnn"),
)

COLUMNS = (
    Column("data", "Data"),
    Column("network", "Network"),
    *PROTOCOL,
    Column("accuracy", "Accuracy (%)", text.bare_percent),
    Column("paper_accuracy_percent", "Paper"),
    Column("balanced_accuracy", "Balanced (%)", text.bare_percent),
    Column("deepfool_distance", "DeepFool distance", text.number),
    Column("paper_deepfool_distance", "Paper"),
    Column("deepfool_outcomes", "Fooled / failed / wrong"),
    Column("mean_radius", "Certified radius", text.round_down),
    Column("lipschitz_bound", "Bound", text.round_up),
)

NOTES = (
    PROTOCOL_NOTE,
    'Rows named "default" use our own recipe, and the others `recipe=paper`.',
    "Distances and radii are L2, with pixels in [-1, 1]. The DeepFool distance is the mean over the images "
    "that it fooled, without clipping; the counts are summed over seeds. The certified radius is the mean "
    "over the whole test split, in which an error counts as 0.",
    'A dash under "Paper" is a figure that the paper, or our copy of its text, does not have.',
)


def main(stage: Stage) -> None:
    plan, celeba = stage.plan(Plan), data_state(_SOURCES[CELEBA])
    experiments = [
        Experiment(
            f"{network.data}: {network.name}",
            f"data={_SOURCES[network.data]} {network.overrides} evaluation.wasserstein=false",
            getattr(plan, network.budget),
            celeba.digest if network.data == CELEBA else "",
        )
        for network in NETWORKS
    ]
    rows = train_rows(stage, experiments)
    save_rows(stage.name, rows)
    cells = [_cells(network, row) for network, row in zip(NETWORKS, rows, strict=True)]
    write_table(stage.name, "Table 1: accuracy and robustness", COLUMNS, cells, [*NOTES, celeba.summary])


def _cells(network: Network, row: Row) -> dict[str, Any]:
    attacks = [results.metrics["deepfool"] for results in row.results if results.metrics.get("deepfool")]
    counts = (sum(attack[outcome] for attack in attacks) for outcome in ("fooled", "failed", "misclassified"))
    return {
        "data": network.data,
        "network": network.name,
        **row.protocol(),
        **{
            key: row.metric(key)
            for key in ("accuracy", "balanced_accuracy", "mean_radius", "lipschitz_bound")
        },
        "deepfool_distance": row.metric("deepfool", "mean_distance"),
        "deepfool_outcomes": " / ".join(map(str, counts)) if attacks else None,
        "paper_accuracy_percent": network.paper_accuracy,
        "paper_deepfool_distance": network.paper_distance,
    }


if __name__ == "__main__":
    run_stage("table1", main)
