"""Tighter backward passes, whose slopes are found by gradient ascent on the bound.

At a bend any slopes are sound, with the offset that fits them. That offset may also use the ball ‖t‖ ≤ r of
the bend's input, through the term pull·(‖t‖² − r²)/2 ≤ 0 (SDP-CROWN: Chiu and others, 2025).
"""

import torch
from torch import Tensor

from hkr.certificates.boxes.box import length
from hkr.certificates.boxes.relaxation import Relaxation
from hkr.graph import INPUT
from hkr.ops.norms import EPSILON

_FIRST_RATE, _LAST_RATE = 0.25, 0.02


def least(
    relaxation: Relaxation, weights: Tensor, rows: Tensor, steps: int, enough: Tensor
) -> tuple[Tensor, Tensor]:
    """Lower bounds (Q,) on weights·change of the scores in the boxes `rows`, and slopes at the input.

    A bound that is over `enough` (Q,) is not improved.
    """
    output = len(relaxation.circuit.steps)
    best, slopes = relaxation.least(output, weights, rows)
    if relaxation.bends and (is_low := best <= enough).any():
        fitted = relaxation.least(output, weights[is_low], rows[is_low], _Planes(relaxation).fitted)[0]
        best[is_low] = best[is_low].maximum(fitted)
    if steps and (is_low := best <= enough).any():
        best[is_low] = best[is_low].maximum(_ascend(relaxation, weights[is_low], rows[is_low], steps))
    return best, slopes


def _ascend(relaxation: Relaxation, weights: Tensor, rows: Tensor, steps: int) -> Tensor:
    output, planes = len(relaxation.circuit.steps), _Planes(relaxation)
    best = weights.new_full((len(rows),), -torch.inf)
    moments: list[tuple[Tensor, Tensor]] = []
    for step in range(steps):
        with torch.enable_grad():
            bounds = relaxation.least(output, weights, rows, planes.tuned)[0]
            if not bounds.requires_grad:
                break
            settings = [setting for own in planes.settings.values() for setting in own]
            gradients = torch.autograd.grad(bounds.sum(), settings, materialize_grads=True)
        best, rate = best.fmax(bounds.detach()), _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** (step / steps)
        moments = moments or [(gradient.clone(), gradient.square()) for gradient in gradients]
        # Adam, without torch.optim, which takes a second to import its compiler.
        for setting, gradient, (mean, square) in zip(settings, gradients, moments, strict=True):
            mean.lerp_(gradient, 0.3)
            square.lerp_(gradient.square(), 0.1)
            setting += rate * (mean / square.sqrt()).nan_to_num(0, 0, 0)
    return best


class _Planes:
    """Two rules for bends. `settings` has a bend's turns and fading of slopes, and its pull's logarithm."""

    def __init__(self, relaxation: Relaxation) -> None:
        self._relaxation = relaxation
        self.settings: dict[int, list[Tensor]] = {}

    def fitted(self, place: int, weights: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Parallel to the chords."""
        slopes = (weights * self._relaxation.bends[place].chord[rows]).sum(1)
        if self._source(place) == INPUT:
            # The inputs of a box are independent, so without a slope each one's least is exact.
            slopes = slopes * self._relaxation.boxes.is_grouped
        return slopes, self._offset(place, weights, rows, slopes)

    def tuned(self, place: int, weights: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        if self._source(place) == INPUT:
            return self.fitted(place, weights, rows)
        bend, reach = self._relaxation.bends[place], self._relaxation.reaches[self._source(place)]
        if place not in self.settings:
            shapes = weights[:, 0].shape, (len(rows), 1), (len(rows),)
            self.settings[place] = [weights.new_zeros(shape).requires_grad_() for shape in shapes]
        (turns, fade, log_pull), radius = self.settings[place], reach.radius[rows]
        # Only the ball pays for turning a straight piece, so a bent one turns faster.
        bent = (2 * bend.bulge[rows] / (bend.points[-1] - bend.points[0])[rows, None]).nan_to_num(0, 0, 0)
        typical = weights.detach().square().mean((1, 2)).sqrt()[:, None]
        leeway = (weights.abs() * bent.clamp(max=1).sqrt()).sum(1) + 0.7 * typical
        slopes = (weights * bend.chord[rows]).sum(1) * (1 - fade / 2) + leeway * turns
        pull = length(weights.detach().flatten(1)) / radius * (2 * log_pull - 1).exp()
        rounding = self._relaxation.rounding(slopes.shape[1]) * EPSILON
        span = length(bend.points[:, rows].abs().amax(0)).maximum(radius)
        ball = radius.square() / 2 + rounding * span.square()
        return slopes, self._offset(place, weights, rows, slopes, pull) - pull * ball

    def _offset(
        self, place: int, weights: Tensor, rows: Tensor, slopes: Tensor, pull: Tensor | None = None
    ) -> Tensor:
        noise = length(slopes) * self._relaxation.reaches[self._source(place)].noise[rows]
        return self._relaxation.bends[place].least(weights, rows, slopes, pull) - noise

    def _source(self, place: int) -> int:
        return self._relaxation.circuit.steps[place - 1].sources[0]
