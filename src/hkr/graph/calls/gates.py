"""A choice between two linear functions by the sign of a third. It is bounded if they meet where it switches.

People write leaky ReLUs and Householder activations this way, with masks or `torch.where`.
"""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor

from hkr import ops
from hkr.graph.calls.arithmetic import add, multiply, subtract
from hkr.graph.calls.reductions import stacked
from hkr.graph.calls.table import handles
from hkr.graph.values import Gated, Selection, constant

_ROUNDING = 1e-6  # of constants that the module works out in float32
_ONE = -1

Form = dict[int, Tensor]
"""An affine function of each entry by itself: a factor for each place, and the offset under `_ONE`."""


@handles("gt", "ge", "greater", "greater_equal")
def greater(input: Any, other: Any) -> Gated:
    selector = subtract(input, other)
    return Gated(f"{selector.trace.call}: the comparison makes a jump, which has no bound", selector, True)


@handles("lt", "le", "less", "less_equal")
def less(input: Any, other: Any) -> Gated:
    return dataclasses.replace(greater(input, other), above=False)


@handles("where", takes=Gated)
def where(condition: Gated, input: Any, other: Any) -> Any:
    if condition.value is not None:
        raise ValueError("it has no known bound with these arguments")
    above, below = (input, other) if condition.above else (other, input)
    return _joined(condition.selector, above, below) or condition.as_unbounded()


@handles("mul", "rmul", takes=Gated)
def gate(input: Any, other: Any) -> Any:
    mask, value = (input, other) if isinstance(input, Gated) else (other, input)
    if mask.value is not None or not isinstance(value, Selection):
        return mask.as_unbounded()
    whole = where(mask, value, 0)
    return whole if isinstance(whole, Selection) else dataclasses.replace(mask, value=value)


@handles("add", takes=Gated)
def add_gated(input: Gated, other: Gated) -> Any:
    if input.above == other.above or input.selector.place != other.selector.place:
        return input.as_unbounded()
    return where(dataclasses.replace(input, value=None), input.value, other.value)


def _joined(selector: Selection, above: Any, below: Any) -> Selection | None:
    """below + slope·relu(selector), if above − below = slope·selector."""
    if any(isinstance(side, Selection) and side.shape != selector.shape for side in (above, below)):
        return None
    forms = _forms(selector, above, below)
    places = sorted({place for form in forms for place in form})
    zero = torch.zeros(selector.shape[1:], dtype=torch.float64)
    normal, high, low = (torch.stack([form.get(p, zero) + zero for p in places], -1) for form in forms)
    slope = (((high - low) * normal).sum(-1) / normal.square().sum(-1)).nan_to_num(0)
    # Offsets apart from factors, or a large offset would hide a wrong factor.
    parts = (both.tensor_split([int(_ONE in places)], -1) for both in (high, low, slope[..., None] * normal))
    if not all(_adds_up(*part) for part in zip(*parts, strict=True)):
        return None
    if len(places) == 2 and _ONE not in places:
        unit = normal / normal.norm(dim=-1, keepdim=True)
        for index, axis in enumerate(torch.eye(2, dtype=torch.float64)):
            if _adds_up(low, axis) and _adds_up(high, axis, -2 * unit[..., index, None] * unit):
                return _mirrored(selector, places, unit).moved(lambda codes: codes[..., index])  # noqa: B023
    return add(multiply(selector.through(ops.ReLU()), slope), below)


def _mirrored(selector: Selection, places: list[int], normals: Tensor) -> Selection:
    """Both coordinates of a reflection share one node, so they count once."""
    trace, key = selector.trace, ("reflection", selector.place, *places)
    if key not in trace.shared:
        pair = stacked(*(Selection(trace, place) for place in places))
        trace.shared[key] = pair.through(ops.Reflection(normals))
    return trace.shared[key]


def _forms(selector: Selection, *sides: Any) -> list[Form]:
    draft = selector.trace.draft

    @functools.cache
    def form_at(place: int) -> Form:
        step: Any = draft.operation(place)
        if not isinstance(step, ops.Scale | ops.Shift | ops.Sum):
            return {place: torch.ones((), dtype=torch.float64)}
        first, *others = map(form_at, draft.nodes[place].sources)
        if isinstance(step, ops.Sum):
            second = others[0]
        elif isinstance(step, ops.Shift):
            second = {_ONE: step.aligned(len(draft.shapes[place]))}
        else:
            return {key: factor * step.aligned(len(draft.shapes[place])) for key, factor in first.items()}
        return first | second | {key: first[key] + second[key] for key in first.keys() & second.keys()}

    return [
        form_at(side.place)
        if isinstance(side, Selection)
        else {_ONE: constant(side).expand(selector.shape[1:])}
        for side in (selector, *sides)
    ]


def _adds_up(total: Tensor, *terms: Tensor) -> bool:
    size = sum(vector.norm(dim=-1) for vector in (total, *terms))
    return bool(((total - sum(terms)).norm(dim=-1) <= _ROUNDING * size).all())
