"""The smallest change found that flips a prediction, and that a user's sample could really undergo."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hkr.analysis.categories import with_best_category
from hkr.attacks.nearest import pull_back
from hkr.attacks.scores import Classifier
from hkr.attacks.target import Target, prepare
from hkr.attacks.verdict import DISTANCES, fooling_distance
from hkr.attacks.within import STEPS, Limits, nearest_within
from hkr.data import Samples
from hkr.data.tables.preprocessing import FeatureChange
from hkr.tolerances.judge import Judge
from hkr.tolerances.region import Region
from hkr.tolerances.simplifying import simplified
from hkr.tolerances.tolerance import Tolerance

_ROUNDING_ALLOWANCE = 1.005  # how much longer rounding may make the change


@dataclass(frozen=True)
class Flips:
    """`values` (N, inputs) are in the user's units, and `inputs` (N, ...) are encoded from those very values.

    A sample for which nothing was found is unchanged. `verdict` is there if a judge was.
    """

    region: Region
    values: np.ndarray
    inputs: Tensor
    verdict: np.ndarray | None

    def changes(self) -> list[list[FeatureChange]]:
        """The changed cells of each row of a table or vector, largest first."""
        axes, own, rows = self.region.axes, self.region.own, []
        for before, after, old, new in zip(
            axes.inputs(own), self.inputs.numpy(), own, self.values, strict=True
        ):
            features = axes.table.changes(before, after) if axes.table else []
            for index in range(len(axes.table.numeric) if axes.table else 0):
                features[index] = features[index]._replace(before=float(old[index]), after=float(new[index]))
            rows.append(sorted((each for each in features if each.size), key=lambda each: -each.size))
        return rows


def find_flips(
    model: Classifier,
    samples: Samples,
    labels: Tensor,
    within: Judge | Tolerance,
    norm: str = "l2",
    steps: int | None = None,
) -> Flips:
    """Search each sample's `Region`. A category changes whole or not at all.

    A judge also gives its counterexamples, so that no sample which it breaks is left without a flip.
    """
    tolerance = within.tolerance if isinstance(within, Judge) else within
    model, x, _ = prepare(model, samples.inputs())
    search = _Search(model, x, labels, Region.of(samples, tolerance), tolerance, norm, steps or STEPS)
    search.run()
    verdict = None
    if isinstance(within, Judge):
        verdict, known, _ = within.search(samples)
        search.improve(torch.from_numpy(tolerance.axes.inputs(known)).view(x.shape))
    values = search.typed()
    inputs = torch.from_numpy(tolerance.axes.inputs(values)).view(x.shape)
    return Flips(search.region, values, inputs, verdict)


def numbers_alone(region: Region, tolerance: Tolerance, x: Tensor) -> Limits:
    """The region's limits on network inputs, with each category held at what it is in `x`."""
    lower, upper, step = (limit.clone() for limit in region.on_inputs())
    for group in tolerance.free:
        lower[:, group] = upper[:, group] = x[:, group]
    return Limits(lower, upper, step.float())


class _Search:
    def __init__(
        self,
        model: Target,
        x: Tensor,
        labels: Tensor,
        region: Region,
        tolerance: Tolerance,
        norm: str,
        steps: int,
    ) -> None:
        self._model, self._x, self._labels, self.region = model, x, labels, region
        self._tolerance, self._norm, self._steps = tolerance, norm, steps
        self._best, self._shortest = x.clone(), torch.full((len(x),), math.inf, dtype=torch.float64)

    def run(self) -> None:
        """Move the numbers alone; then change one category after another, while that can be shorter."""
        x, labels, free = self._x, self._labels, self._tolerance.free
        start, rows = x.clone(), torch.arange(len(x))
        for remaining in range(len(free), -1, -1):
            rows = rows[self._keep_if_nearer(rows, start[rows]).isnan()]
            if not len(rows):
                return
            limits = numbers_alone(self.region, self._tolerance, start)[rows]
            self._keep_if_nearer(
                rows, nearest_within(self._model, start[rows], labels[rows], limits, self._norm, self._steps)
            )
            # Any further category changes at least one more input by 1.
            so_far, one = DISTANCES[self._norm](x[rows], start[rows]), torch.tensor(1.0)
            rows = rows[(so_far.hypot(one) if self._norm == "l2" else one) < self._shortest[rows]]
            for row in rows.tolist() if remaining else ():
                start[row] = with_best_category(self._model, x[row], start[row], labels[row], free)

    def improve(self, known: Tensor) -> None:
        """By points of the region that were found in another way."""
        limits, rows = numbers_alone(self.region, self._tolerance, known), torch.arange(len(known))
        start = limits.nearest(self._x)
        self._keep_if_nearer(rows, known)
        self._keep_if_nearer(rows, pull_back(self._model, start, self._labels, known, limits.nearest))

    def typed(self) -> np.ndarray:
        """The best points in the user's units, as simple as they can be while they stay about as near."""

        def flips(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
            points = torch.from_numpy(self.region.axes.inputs(values)).view(-1, *self._x.shape[1:])
            distance = self._distance(torch.from_numpy(rows), points)
            return (distance <= _ROUNDING_ALLOWANCE * self._shortest[rows]).numpy()

        values = simplified(self.region.nearest(self._best.flatten(1).numpy()), self.region, flips)
        return np.where(flips(np.arange(len(values)), values)[:, None], values, self.region.own)

    def _distance(self, rows: Tensor, points: Tensor) -> Tensor:
        return fooling_distance(self._model, self._x[rows], self._labels[rows], points, DISTANCES[self._norm])

    def _keep_if_nearer(self, rows: Tensor, points: Tensor) -> Tensor:
        distance = self._distance(rows, points)
        is_nearer = distance < self._shortest[rows]
        self._best[rows[is_nearer]], self._shortest[rows[is_nearer]] = points[is_nearer], distance[is_nearer]
        return distance
