"""From a trained network to the frozen model that decides, with its probabilities and prediction sets."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from hkr.certificates.radii import without_softmax
from hkr.data import Dataset, Samples
from hkr.decisions.calibration import Calibration, calibrate
from hkr.decisions.rule import at_least_cost, log_costs
from hkr.decisions.settings import DecisionKeys
from hkr.fit.certified import capped_by_class, frozen_copy
from hkr.graph import Graph

if TYPE_CHECKING:
    from hkr.fit.selection import Selection

_MOST_FOR_PROBABILITIES = 4000
_SHARE_FOR_SETS, _MOST_FOR_SETS = 2 / 3, 5000
_VALUES_AT_ONCE = 1 << 18


def deciding_model(
    network: nn.Module, dataset: Dataset, keys: DecisionKeys, selection: "Selection | None" = None
) -> tuple[Graph, Calibration]:
    """The frozen `network`, under a threshold or costs if `keys` has them, and its calibration.

    That is for the classes' own frequencies, however training weighed them. It is fitted on the
    validation split or, for the network of a `selection`, on the scores of its cross-validation.
    """
    shape = dataset.preprocessing.shape
    model = frozen_copy(network, shape, dataset.test)
    if selection is None:
        calibration = _on_samples(without_softmax(model, shape), dataset.val, len(dataset.classes), shape)
    else:
        labels = torch.from_numpy(np.asarray(dataset.train.labels))[selection.held_rows]
        shares = torch.ones(len(labels), dtype=torch.float64) / len(labels)
        calibration = calibrate(selection.chosen.logits / selection.scale, labels, shares)
    costs = log_costs(keys, dataset.classes)
    return (model, calibration) if costs is None else at_least_cost(model, shape, calibration, costs)


def _on_samples(model: Graph, samples: Samples, classes: int, shape: Sequence[int]) -> Calibration:
    """A large class is thinned, and its remaining samples count for the rest."""
    chosen = samples.subset(capped_by_class(samples.labels, math.ceil(_MOST_FOR_PROBABILITIES / classes)))
    labels = np.asarray(chosen.labels)
    shares = np.bincount(np.asarray(samples.labels))[labels] / np.bincount(labels)[labels] / len(samples)
    with torch.no_grad():
        batches = chosen.batches(max(1, _VALUES_AT_ONCE // math.prod(shape)))
        scores = torch.cat([model(batch).reshape(len(batch), -1) for batch in batches])
    return calibrate(scores, torch.from_numpy(labels), torch.from_numpy(shares))


def reserve_for_sets(dataset: Dataset) -> tuple[Dataset, Samples]:
    """The data less some of its validation split, and those samples: whole groups, drawn at random."""
    val = dataset.val
    _, units = np.unique(np.arange(len(val)) if val.groups is None else val.groups, return_inverse=True)
    draws = np.random.default_rng(0).permutation(count := units.max() + 1)
    is_reserved = draws[units] < min(int(_SHARE_FOR_SETS * count), _MOST_FOR_SETS)
    return replace(dataset, val=val.subset(~is_reserved)), val.subset(is_reserved)
