"""Points of a box that get another class."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hkr.certificates.boxes.box import Boxes
from hkr.certificates.boxes.margins import Margins

_ATTACK_STEPS = 12
_OF_A_STEP = 1e-3
"""How far outside a box a whole number may lie and count as its end: inputs are rounded to float32."""


@dataclass(frozen=True)
class Allowed:
    """Which points of a box may be counterexamples. The box that is proved stays whole.

    The tensors broadcast to the boxes (N, ...).

    Attributes:
        lower, upper: A second box, such as the range of the training data.
        step, offset: Where `step` is positive, a value is `offset` plus a whole number of steps.
        confirm: Takes indices (M,) of samples and a point (M, ...) for each. It returns a mask (M,) of those
            that are counterexamples by the caller's own check.
    """

    lower: Tensor | float = -math.inf
    upper: Tensor | float = math.inf
    step: Tensor | float = 0.0
    offset: Tensor | float = 0.0
    confirm: Callable[[Tensor, Tensor], Tensor] | None = None


class Refuter:
    """Tries points for N samples that should get `classes`, and keeps a counterexample for each.

    `is_broken` marks the samples that have one. `is_unprovable` marks those with any point of another class.
    """

    def __init__(
        self, margins: Margins, boxes: Boxes, classes: Tensor, allowed: Allowed, dtype: torch.dtype
    ) -> None:
        self._margins, self.boxes, self._classes, self._confirm = margins, boxes, classes, allowed.confirm
        self._shape = margins.certifier.input_shape
        low, high, step, offset = (
            torch.as_tensor(limit, dtype=torch.float64).cpu()
            for limit in (allowed.lower, allowed.upper, allowed.step, allowed.offset)
        )
        limits = _rounded_up(low, dtype), -_rounded_up(-high, dtype), step, offset
        self._limits = [limit.expand(len(boxes), *self._shape) for limit in limits]
        self.points = torch.full(boxes.lower.shape, math.nan, dtype=dtype)
        self.is_broken, self.is_unprovable = torch.zeros(2, len(boxes), dtype=torch.bool)

    def narrowed(self, boxes: Boxes, samples: Tensor) -> tuple[Boxes, Tensor]:
        """The least boxes that hold the allowed points of parts of the `samples`, and which hold any."""
        low, high, step, offset = self._limits_of(samples)
        low, high = boxes.lower.maximum(low), boxes.upper.minimum(high)
        first = ((low - offset) / step - _OF_A_STEP).ceil()
        last = ((high - offset) / step + _OF_A_STEP).floor()
        is_stepped = (step > 0) & ~boxes.is_grouped
        holds_any = ((low <= high) & ((first <= last) | ~is_stepped)).all(1)
        lower = (offset + first * step).clamp(low, high).where(is_stepped, low)
        upper = (offset + last * step).clamp(low, high).where(is_stepped, high)
        # A group is limited by its ends alone.
        lower, upper = boxes.lower.where(boxes.is_grouped, lower), boxes.upper.where(boxes.is_grouped, upper)
        return replace(boxes, lower=lower, upper=upper), holds_any

    def try_points(self, points: Tensor, samples: Tensor) -> Tensor:
        """Try points of the samples' boxes, and give their least margins."""
        margins, error = self._margins.at(points, self._classes[samples])
        is_wrong = (margins + error).amin(1) < 0
        self.is_unprovable[samples[is_wrong]] = True
        chosen = (is_wrong & ~self.is_broken[samples]).nonzero()[:, 0]
        if len(chosen):
            chosen = chosen[margins[chosen].amin(1).argsort(stable=True)]
            self._keep(points[chosen], samples[chosen])
        return margins.amin(1)

    def attack(self, samples: Tensor, start: Tensor) -> None:
        """Descend the least margin among the allowed points, in ever shorter steps."""
        for some, point in zip(*(x.split(self._margins.rows_at_once) for x in (samples, start)), strict=True):
            boxes, holds_any = self.narrowed(self.boxes[some], some)
            is_open = holds_any & ~self.is_broken[some]
            some, boxes, point = some[is_open], boxes[is_open], point[is_open]
            best = point = point.clamp(boxes.lower, boxes.upper)
            least = torch.full((len(some),), math.inf, dtype=torch.float64)
            for step in range(_ATTACK_STEPS if len(some) else 0):
                with torch.enable_grad():
                    margin = self._margins.at(point.requires_grad_(), self._classes[some])[0].amin(1)
                    slopes, point = torch.autograd.grad(margin.sum(), point)[0], point.detach()
                best, least = point.where((margin < least)[:, None], best), least.fmin(margin)
                stride = (boxes.upper - boxes.lower) * 0.5 * 0.75**step
                moved = (point - stride * slopes.sign().nan_to_num(0)).clamp(boxes.lower, boxes.upper)
                point = boxes.corner(slopes).where(boxes.is_grouped, moved)
            self.try_points(best, some)

    def _keep(self, points: Tensor, samples: Tensor) -> None:
        """For each sample, the first of its points that is a counterexample once it is an allowed one."""
        boxes, holds_any = self.narrowed(self.boxes[samples], samples)
        step, offset = self._limits_of(samples)[2:]
        whole = offset + ((points - offset) / step).round() * step
        points = whole.where((step > 0) & ~boxes.is_grouped, points).clamp(boxes.lower, boxes.upper)
        # The ends of both boxes are numbers of this type, so rounding to it stays inside them.
        points = points.to(self.points.dtype)
        margins, error = self._margins.at(points.double(), self._classes[samples])
        is_wrong = holds_any & ((margins + error).amin(1) < 0)
        first = np.unique(samples[is_wrong].numpy(), return_index=True)[1]
        points, samples = points[is_wrong][first], samples[is_wrong][first]
        if self._confirm is not None and len(samples):
            is_confirmed = torch.as_tensor(
                self._confirm(samples, points.view(-1, *self._shape)), dtype=torch.bool
            )
            points, samples = points[is_confirmed], samples[is_confirmed]
        self.points[samples], self.is_broken[samples] = points, True

    def _limits_of(self, samples: Tensor) -> list[Tensor]:
        return [limit[samples].flatten(1) for limit in self._limits]


def _rounded_up(values: Tensor, dtype: torch.dtype) -> Tensor:
    nearest = values.to(dtype)
    return nearest.where(nearest.double() >= values, nearest.nextafter(nearest.new_tensor(math.inf))).double()
