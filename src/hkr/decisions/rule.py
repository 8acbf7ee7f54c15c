"""A threshold or class costs, as a shift of the scores inside the frozen graph.

The least expected cost is that of the class with the largest cost·probability. In logits that is a shift by
log(cost), and a threshold t is the costs 1 − t for its class and t for the other.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from hkr.certificates.radii import without_softmax
from hkr.data.labels import SYNONYMS, key, some
from hkr.decisions.calibration import Calibration
from hkr.decisions.settings import COSTS_EXAMPLE, DecisionKeys
from hkr.errors import InputError, did_you_mean
from hkr.graph import Graph, freeze
from hkr.graph.graph import Node
from hkr.ops import Shift

_MOST_COSTS_SHOWN = 8


def log_costs(keys: DecisionKeys, classes: Sequence[str]) -> Tensor | None:
    """(classes,), or None if neither key is set. Names that are no class are refused."""
    if keys.costs:
        costs = [1.0] * len(classes)
        for index, cost in _by_index("costs", keys.costs, classes).items():
            costs[index] = cost
    elif keys.threshold:
        if len(classes) > 2:
            raise InputError(
                f"threshold is for two classes, and there are {len(classes):,}. "
                f"Give what a miss of a class costs, as in {COSTS_EXAMPLE}."
            )
        named = keys.threshold if isinstance(keys.threshold, dict) else {classes[1]: keys.threshold}
        ((own, threshold),) = _by_index("threshold", named, classes).items()
        costs = [1 - threshold if index == own else threshold for index in range(2)]
    else:
        return None
    return torch.tensor(costs, dtype=torch.float64).log()


def at_least_cost(
    model: nn.Module, input_shape: Sequence[int], calibration: Calibration, log_costs: Tensor
) -> tuple[Graph, Calibration]:
    """The model that decides by these costs, and the calibration that gives it the same probabilities."""
    leads = log_costs.diff() if len(calibration.shifts) == 1 else log_costs - log_costs.mean()
    shape = tuple(input_shape)
    scoring = without_softmax(freeze(model, shape), shape)
    shift = Shift((calibration.shifts + leads / calibration.scale).reshape(scoring.shapes(shape)[-1]))
    shifted = Graph([*scoring.nodes, Node(shift, (len(scoring),))], scoring.input_shape)
    return freeze(shifted, shape), Calibration(calibration.scale, -leads / calibration.scale)


def threshold_of(calibration: Calibration) -> float:
    """The probability above which a model of two classes predicts the second."""
    tie = torch.zeros(1, len(calibration.shifts), dtype=torch.float64)
    return float(calibration.probabilities(tie)[0, 1])


def describe_decision(calibration: Calibration, classes: Sequence[str]) -> str:
    """A sentence on how a model decides, whether that was set or came out of its training."""
    if len(classes) == 2:
        second = threshold_of(calibration)
        name, threshold = (classes[1], second) if round(second, 3) <= 0.5 else (classes[0], 1 - second)
        return f"It predicts '{name}' where the probability of that class is above {threshold:.3g}."
    logs = -calibration.scale * calibration.shifts
    costs = (logs - logs.min()).exp().tolist()
    dearer = [
        (cost, name)
        for cost, name in zip(costs, classes, strict=True)
        if not math.isclose(cost, 1, rel_tol=0.005)
    ]
    if not dearer:
        return "It predicts the most probable class."
    shown = [f"'{name}' {cost:.3g}" for cost, name in sorted(dearer, reverse=True)[:_MOST_COSTS_SHOWN]]
    rest = "the others less" if len(dearer) > len(shown) else "any other 1"
    return f"It predicts the class with the largest probability times its weight: {', '.join(shown)}, {rest}."


def _by_index(setting: str, numbers: Mapping[str, float], classes: Sequence[str]) -> dict[int, float]:
    found: dict[int, float] = {}
    for name, number in numbers.items():
        matches = (
            [index for index, own in enumerate(classes) if own == name]
            or [index for index, own in enumerate(classes) if key(own) == key(name)]
            or [index for index, own in enumerate(classes) if key(own) == SYNONYMS.get(key(name))]
        )
        if len(matches) != 1:
            hint = did_you_mean(name, classes) or f" The classes are {some(classes, 12)}."
            raise InputError(f"{setting}: there is no class '{name}'.{hint}")
        if matches[0] in found:
            raise InputError(f"{setting}: the class '{classes[matches[0]]}' is given twice.")
        found[matches[0]] = number
    return found
