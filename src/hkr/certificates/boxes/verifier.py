"""Verdicts on boxes, and bounds on the scores in them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hkr.certificates.boxes.box import Boxes
from hkr.certificates.boxes.checks import checked_boxes, checked_classes, checked_samples
from hkr.certificates.boxes.counterexamples import Allowed, Refuter
from hkr.certificates.boxes.margins import Effort, Margins, Sums
from hkr.certificates.boxes.search import Search
from hkr.certificates.radii import Certifier
from hkr.errors import InputError

PROVED, BROKEN, UNDECIDED = "proved", "broken", "undecided"

_MOST_PASSES, _LEAST_PASSES, _PRODUCTS = 20_000, 64, 2e10
_INPUTS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Verdicts:
    """For each of N boxes, whether all its points get the class `prediction`.

    `verdict` is an array of "proved", "broken" and "undecided". `counterexample` (N, ...) has a point of each
    broken box that gets another class, and NaN for the other boxes.
    """

    verdict: np.ndarray
    counterexample: Tensor
    prediction: Tensor


def verify(
    module: nn.Module, lower: Any, upper: Any, *, classes: Any = None, budget: int | None = None
) -> Verdicts:
    """Prove that `freeze(module)` gives one class to every input between `lower` and `upper`, or refute it.

    Args:
        module: Any module that `hkr.certify` takes.
        lower, upper: The ends (N, ...) of each box, which belong to it.
        classes: The class (N,) that each box should get. By default, that of its middle.
        budget: The passes through the network that one box may take, before it is "undecided".

    Example:
        >>> result = hkr.verify(net, (x - 0.03).clamp(0, 1), (x + 0.03).clamp(0, 1), classes=y)
        >>> right_and_stable = (result.verdict == "proved").mean()
    """
    lower = checked_samples(lower, "lower")
    certifier = Certifier(module, lower.shape[1:], samples=lower if len(lower) else None)
    return Verifier(certifier, budget=budget)(lower, upper, classes=classes)


class Verifier:
    """Decides any number of batches of boxes for the graph of one `certifier`, on the CPU in float64.

    `budget` is as in `verify`. Each of the `groups` of a call lists flattened inputs that are one-hot or
    all 0. Their ends are 0 or 1: from 0 to 1 on all of them leaves the category free.
    """

    def __init__(self, certifier: Certifier, *, budget: int | None = None) -> None:
        if budget is not None and budget < 1:
            raise InputError(f"budget={budget} must be at least 1.")
        with _plain_arithmetic():
            if certifier.device.type != "cpu":
                certifier = Certifier(certifier.graph, certifier.input_shape)
            self._margins, self._shape = Margins(certifier), certifier.input_shape
        affordable = int(_PRODUCTS / self._margins.circuit.products)
        self.budget = budget or min(max(affordable, _LEAST_PASSES), _MOST_PASSES)
        bends = sum(step.kinks is not None for step in self._margins.circuit.steps)
        self._effort = Effort(self.budget // (4 * max(1, bends)), enough=math.inf)

    def __call__(
        self,
        lower: Any,
        upper: Any,
        *,
        classes: Any = None,
        groups: Sequence[Sequence[int]] = (),
        allowed: Allowed | None = None,
    ) -> Verdicts:
        """As `verify`. Counterexamples are float32 if both ends are, and `allowed` restricts them."""
        ends = checked_samples(lower, "lower"), checked_samples(upper, "upper")
        dtype, home = torch.promote_types(ends[0].dtype, ends[1].dtype), ends[0].device
        with _plain_arithmetic():
            boxes = checked_boxes(*ends, groups, self._shape)
            if classes is None:
                classes = self._margins.scores(boxes.centre)[0].argmax(1)
            classes = checked_classes(classes, len(boxes), self._margins.classes)
            refuter = Refuter(self._margins, boxes, classes, allowed or Allowed(), dtype)
            search = Search(self._margins, classes, refuter, self.budget, self._effort.refined)
            verdict = np.full(len(boxes), UNDECIDED)
            for rows in self._batches(boxes):
                verdict[rows[search.decide(rows)].numpy()] = PROVED
        verdict[refuter.is_broken.numpy()] = BROKEN
        return Verdicts(verdict, refuter.points.view(-1, *self._shape).to(home), classes.to(home))

    def score_bounds(
        self, lower: Any, upper: Any, *, groups: Sequence[Sequence[int]] = ()
    ) -> tuple[Tensor, Tensor]:
        """A lower and an upper bound (N, outputs) on each score over each box, in float64."""
        certifier, bounds = self._margins.certifier, []
        with _plain_arithmetic():
            boxes = checked_boxes(lower, upper, groups, self._shape)
            scores, error = self._margins.scores(boxes.centre)
            wanted = (torch.arange(scores.shape[1]) >= scores.shape[1] - certifier.outputs).expand_as(scores)
            for sign in 1.0, -1.0:
                sums = Sums(sign * scores - error, wanted, None, sign)
                least = self._margins.relaxed(boxes, sums, self._effort).least
                bounds.append(sign * _rounded_down(least)[:, -certifier.outputs :])
        return bounds[0], bounds[1]

    def margin_bounds(
        self, lower: Any, upper: Any, classes: Any, *, groups: Sequence[Sequence[int]] = ()
    ) -> Tensor:
        """Lower bounds (N, K) over each box on the score of its entry of `classes` less that of class k.

        One score f counts as the two scores 0 and f.
        """
        with _plain_arithmetic():
            boxes = checked_boxes(lower, upper, groups, self._shape)
            classes = checked_classes(classes, len(boxes), self._margins.classes)
            margins, error = self._margins.at(boxes.centre, classes)
            rivals = torch.arange(self._margins.classes) != classes[:, None]
            least = self._margins.relaxed(boxes, Sums(margins - error, rivals, classes), self._effort).least
            least = least.fmax(self._margins.in_ball(boxes, classes, margins - error))
        return _rounded_down(least).where(rivals, 0)

    def _batches(self, boxes: Boxes) -> Sequence[Tensor]:
        return torch.arange(len(boxes)).split(max(1, _INPUTS_AT_ONCE // boxes.lower.shape[1]))


def _rounded_down(bounds: Tensor) -> Tensor:
    return bounds.nextafter(torch.full_like(bounds, -math.inf))


@contextmanager
def _plain_arithmetic() -> Iterator[None]:
    with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield
