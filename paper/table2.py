"""Table 2: each kind of layer's constant by the paper's formulas, beside our bound and the measured norm."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

import hkr
from hkr.reports import text
from paper.layer_constants import measured_norm, paper_constants
from paper.shared.estimators import Estimator
from paper.shared.rows import Row, load_rows
from paper.shared.tables import Column, write_table

TRAINED = Estimator("mnist_08", "CNN", "groupsort2")
_ROUNDING = 1e-6

Case = tuple[str, nn.Module, tuple[int, ...]]

COLUMNS = (
    Column("layer", "Layer"),
    Column("weights", "Weights"),
    Column("input", "Input"),
    Column("paper_upper", "Paper, upper", lambda value: text.number(value, 5)),
    Column("paper_tighter", "Paper, tighter", lambda value: text.number(value, 5)),
    Column("bound", "Our bound", lambda value: text.round_up(value, 5)),
    Column("measured", "Measured", lambda value: text.round_down(value, 5)),
    Column("exceeded", "Paper's constant exceeded"),
)


def main() -> None:
    trained = load_rows("table3")[TRAINED.name]
    cells = [
        {"profile": trained.profile, **_cells(*case)} for case in (*_examples(), *_trained_layers(trained))
    ]
    notes = (
        "The paper's constants are ‖W‖ for a dense layer, ⌈k/s⌉·‖W‖ (upper) and Λ·‖W‖ (tighter, "
        "Eq. 35 and 36) for a convolution, 1 for max pooling and ⌈k/s⌉/k for average pooling.",
        "The measured norm comes from power iteration on the layer's Jacobian, so the true constant lies "
        "between it and our bound.",
        "Uniform and random weights are scaled to ‖W‖ = 1. Trained weights are those of Table 3's CNN with "
        f"Björck and GroupSort2 ({trained.training()}, seed 0).",
    )
    write_table("table2", "Table 2: Lipschitz constants of layers", COLUMNS, cells, notes, left=3)


def _examples() -> Iterator[Case]:
    torch.manual_seed(0)
    yield "random", _with_unit_norm(nn.Linear(128, 64)), (128,)
    for kernel, stride, size in ((3, 1, 28), (3, 1, 14), (3, 1, 7), (7, 1, 28), (3, 2, 28), (7, 2, 28)):
        for weights in ("random", "uniform"):
            convolution = nn.Conv2d(2, 2, kernel, stride, padding=kernel // 2)
            if weights == "uniform":
                nn.init.ones_(convolution.weight)
            yield weights, _with_unit_norm(convolution), (2, size, size)
    for pooling in (nn.MaxPool2d, nn.AvgPool2d):
        for window in (2, 3):
            yield text.MISSING, pooling(window, stride=2), (1, 28, 28)


def _trained_layers(row: Row) -> Iterator[Case]:
    for folder in row.runs[:1]:
        run = hkr.load(folder)
        for bound in hkr.bound_report(run.model, run.preprocessing.shape):
            if isinstance(bound.operation, nn.Conv2d | nn.Linear):
                yield "trained", bound.operation, bound.input_shape


def _with_unit_norm(layer: nn.Linear | nn.Conv2d) -> nn.Module:
    layer.double().requires_grad_(False)
    layer.weight.div_(torch.linalg.matrix_norm(layer.weight.flatten(1), ord=2))
    return layer


def _cells(weights: str, layer: nn.Module, shape: tuple[int, ...]) -> dict[str, Any]:
    upper, tighter = paper_constants(layer, shape)
    measured = measured_norm(layer, shape)
    exceeded = [
        f"{name}, by {100 * (measured / constant - 1):.1f} %"
        for name, constant in (("upper", upper), ("tighter", tighter))
        if constant and measured > constant * (1 + _ROUNDING)
    ]
    return {
        "layer": _describe(layer),
        "weights": weights,
        "input": "×".join(map(str, shape)),
        "paper_upper": upper,
        "paper_tighter": tighter,
        "bound": hkr.lipschitz_bound(layer, shape),
        "measured": measured,
        "exceeded": "; ".join(exceeded) or "no",
    }


def _describe(layer: nn.Module) -> str:
    if isinstance(layer, nn.Linear):
        return "Dense"
    if isinstance(layer, nn.Conv2d):
        return "Convolution {}×{}, stride {}".format(*layer.kernel_size, layer.stride[0])
    kind = "Max" if isinstance(layer, nn.MaxPool2d) else "Average"
    return f"{kind} pooling {layer.kernel_size}×{layer.kernel_size}, stride {layer.stride}"


if __name__ == "__main__":
    main()
