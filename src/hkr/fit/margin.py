"""`model.margin=auto`. The margin is a length, so it is measured on the training samples."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hkr.data import Dataset, Samples
from hkr.fit.config import FitConfig
from hkr.fit.network import make_embedding
from hkr.fit.reach import Reach
from hkr.fit.seeding import seeded
from hkr.nn import freeze

_QUERIES, _BOXES = 256, 32
_REFERENCES = 20_000
_REFERENCE_VALUES = 1 << 26
_VALUES_AT_ONCE = 1 << 24


def auto_margin(config: FitConfig, dataset: Dataset) -> float:
    """A quarter of d, the median distance from a sample to the nearest one of another class.

    Where it has to cover the box of a tolerance, it grows to that.
    """
    if config.model.embedding is not None:
        with seeded(config.seed):
            embedding = freeze(make_embedding(config.model.embedding, dataset), dataset.preprocessing.shape)
        # Training stretches the embedding where the classes differ.
        return class_gaps(dataset.train, config.seed, embedding)[0] / 2
    gap, lead = class_gaps(dataset.train, config.seed, torch.nn.Flatten())
    least = least_margin(config, dataset, gap)
    if dataset.preprocessing.bounds is None:
        return max(least, gap / 4)
    # Photographs lie about as far from their own class as from another. Most of d is then background
    # and lighting, and a margin of d/4 would cost much accuracy.
    return max(least, min(gap / 4, max(gap / 40, 1.25 * lead)))


def least_margin(config: FitConfig, dataset: Dataset, gap: float) -> float:
    """What covers the box of a tolerance, or 0 where the margin need not."""
    reach = Reach.of(config.tolerance, dataset.preprocessing)
    if not (reach and margin_covers_box(config, dataset.preprocessing.shape)):
        return 0.0
    boxes = reach.radius(dataset.train.inputs(slice(None, None, 1 + len(dataset.train) // _BOXES)))
    return min(1.1 * float(boxes.median()), gap / 2)  # no model keeps more than d/2 from both classes


def margin_covers_box(config: FitConfig, shape: Sequence[int]) -> bool:
    """A box with as many sides as an image or a signal has values is mostly proved by the ball around it."""
    return len(shape) > 1 and config.model.loss == "hinge_kr" and config.model.embedding is None


def class_gaps(samples: Samples, seed: int, features: Callable[[Tensor], Tensor]) -> tuple[float, float]:
    """d, and the median by which it exceeds the distance within the class. Classes weigh alike."""
    generator, labels = np.random.default_rng(seed), np.asarray(samples.labels)
    weights = 1 / np.bincount(labels)[labels]
    at_once = max(8, _VALUES_AT_ONCE // samples.inputs(slice(1)).numel())
    queries = generator.choice(len(labels), min(_QUERIES, at_once), p=weights / weights.sum())
    points = features(samples.inputs(queries))
    others = generator.permutation(len(labels))[: min(_REFERENCES, _REFERENCE_VALUES // points.shape[1])]
    references = np.union1d(others, queries)
    centre = points.mean(0)
    points = points - centre
    spread = float(points.norm(dim=1).mean())
    foreign, own = torch.full((2, len(queries)), math.inf)
    for rows in np.array_split(references, math.ceil(len(references) / min(1024, at_once))):
        distances = torch.cdist(points, features(samples.inputs(rows)) - centre)
        # A sample's copies, under whichever label, say nothing about the scale.
        distances.masked_fill_(distances <= 5e-3 * spread, math.inf)
        same_class = torch.from_numpy(labels[queries, None] == labels[rows])
        foreign = foreign.minimum(distances.masked_fill(same_class, math.inf).amin(1))
        own = own.minimum(distances.masked_fill(~same_class, math.inf).amin(1))
    gap, lead = float(foreign.median()), float((foreign - own.nan_to_num(posinf=0)).median())
    return (gap, lead) if math.isfinite(gap) else (spread, spread)
