"""From a trained network to the frozen model that decides, with its probabilities and prediction sets."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hkr.certificates.radii import without_softmax
from hkr.data import Dataset, Samples
from hkr.decisions.calibration import Calibration, calibrate
from hkr.decisions.rule import at_least_cost, log_costs
from hkr.decisions.sets import MOST_FOR_SETS
from hkr.decisions.settings import DecisionKeys
from hkr.fit.certified import capped_by_class, frozen_copy, ordinary
from hkr.graph import Graph

_MOST_FOR_PROBABILITIES = 4000
_SHARE_FOR_SETS = 2 / 3
_VALUES_AT_ONCE = 1 << 18


class HeldScores(NamedTuple):
    """The `scores` (N, outputs) of samples with these `labels` (N,), from models that never saw them."""

    scores: Tensor
    labels: np.ndarray

    @classmethod
    def of(cls, scores: Tensor, samples: Samples) -> "HeldScores":
        """One sample far outside the training range would flatten every probability, so none is kept."""
        kept = ordinary(samples)
        return cls(scores[torch.from_numpy(kept)], np.asarray(samples.labels)[kept])


def deciding_model(
    network: nn.Module, dataset: Dataset, keys: DecisionKeys, held: HeldScores | None = None
) -> tuple[Graph, Calibration]:
    """The frozen `network`, under a threshold or costs if `keys` has them, and its calibration.

    That is fitted on the validation split, unless a cross-validation has left `held` scores. It is for the
    frequencies of the classes there, however training weighed them or the held samples were thinned.
    """
    shape, natural = dataset.preprocessing.shape, dataset.val if held is None else dataset.train
    model = frozen_copy(network, shape, dataset.test)
    scores, labels = held or _validation_scores(without_softmax(model, shape), dataset)
    weights = np.bincount(np.asarray(natural.labels))[labels] / np.bincount(labels)[labels]
    calibration = calibrate(scores, torch.from_numpy(labels), torch.from_numpy(weights / weights.sum()))
    costs = log_costs(keys, dataset.classes)
    return (model, calibration) if costs is None else at_least_cost(model, shape, calibration, costs)


def _validation_scores(model: Graph, dataset: Dataset) -> HeldScores:
    limit = math.ceil(_MOST_FOR_PROBABILITIES / len(dataset.classes))
    chosen = dataset.val.subset(capped_by_class(dataset.val.labels, limit))
    with torch.no_grad():
        batches = chosen.batches(max(1, _VALUES_AT_ONCE // math.prod(dataset.preprocessing.shape)))
        scores = torch.cat([model(batch).reshape(len(batch), -1) for batch in batches])
    return HeldScores.of(scores, chosen)


def reserve_for_sets(dataset: Dataset) -> tuple[Dataset, Samples]:
    """The data less some of its validation split, and those samples: whole groups, drawn at random."""
    val = dataset.val
    _, units = np.unique(np.arange(len(val)) if val.groups is None else val.groups, return_inverse=True)
    draws = np.random.default_rng(0).permutation(count := units.max() + 1)
    is_reserved = draws[units] < min(int(_SHARE_FOR_SETS * count), MOST_FOR_SETS)
    return replace(dataset, val=val.subset(~is_reserved)), val.subset(is_reserved)
