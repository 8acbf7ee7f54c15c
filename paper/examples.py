"""Figs. 4 and 5: DeepFool's examples on Table 1's networks, and the hinge-KR networks' counterfactuals."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import hkr
from hkr.reports import text
from hkr.reports.attack_examples import Block, draw_triplets
from hkr.reports.canvas import figure
from hkr.reports.columns import is_right, table_of
from paper.shared.rows import NOT_RUN, Row, load_rows
from paper.shared.settings import FIGURES

_PER_CLASS = 4


def main() -> None:
    rows = load_rows("table1").values()
    digits = [row for row in rows if row.name.startswith("MNIST") and "MLP" in row.name]
    _draw(FIGURES / "fig4.png", digits, with_counterfactuals=False)
    _draw(
        FIGURES / "fig5.png",
        [row for row in rows if row.name.startswith("CelebA")],
        with_counterfactuals=True,
    )


def _draw(path: Path, rows: Sequence[Row], with_counterfactuals: bool) -> None:
    rows = [row for row in rows if row.runs]
    if not rows:
        with figure(path, (6, 1)) as drawing:
            drawing.text(0.5, 0.5, f"The networks of this figure were {NOT_RUN}.", ha="center", va="center")
        return
    runs = [hkr.load(row.runs[0]) for row in rows]
    x, y = _samples(runs[0].dataset().test, rows)
    bounds = runs[0].preprocessing.bounds
    blocks = []
    for row, run in zip(rows, runs, strict=True):
        attack = hkr.attacks.run_attack(run.model, x, y, hkr.attacks.Attack(name="deepfool"), bounds)
        captions = [
            f"L2 {text.number(distance, 3)}" if outcome == "fooled" else outcome
            for distance, outcome in zip(attack.distance.tolist(), attack.outcome, strict=True)
        ]
        blocks.append(Block(f"{row.name} ({row.training()})", x, attack.examples, captions))
        if with_counterfactuals and "hkr" in row.name.lower():
            found = hkr.attacks.counterfactuals(run.model, x, bounds=bounds)
            captions = [
                f"c = {text.number(c, 2)}" + ("" if flipped else "\nsame class")
                for c, flipped in zip(found.c.tolist(), found.flipped.tolist(), strict=True)
            ]
            blocks.append(Block("Its counterfactuals x − c·f(x)·∇f(x)", x, found.examples, captions))
    draw_triplets(path, blocks, bounds, changed_name="changed")


def _samples(test: "hkr.data.Samples", rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
    """Of each class, the first test images among those that the most networks classify right."""
    errors = np.sum([~is_right(table_of(row.results[0], "predictions")) for row in rows], axis=0)
    labels, order = np.asarray(test.labels), np.argsort(errors, kind="stable")
    chosen = np.concatenate([order[labels[order] == label][:_PER_CLASS] for label in (0, 1)])
    return test.inputs(chosen), torch.as_tensor(labels[chosen])


if __name__ == "__main__":
    main()
