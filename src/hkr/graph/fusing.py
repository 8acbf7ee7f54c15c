"""Finding groups of nodes that have a far better bound together than one by one."""

import math

import torch
from torch import Tensor

from hkr.graph.draft import Draft
from hkr.ops import Affine, GradientStep, Linear, ReLU, Scale, Select, Shift, SignSplit, Sum
from hkr.ops.conv import Convolution, TransposedConvolution
from hkr.ops.norms import EPSILON

_NEARLY_TRANSPOSED = 1e-2


def fuse(draft: Draft) -> None:
    if draft.shapes:
        draft.rewrite(ReLU, _sign_split)
        draft.rewrite(Sum, _gradient_step)


def _sign_split(draft: Draft, place: int) -> int | None:
    """relu(−x), where relu(x) is used too."""
    negation = draft.operation(draft.source(place))
    if not isinstance(negation, Scale) or not (negation.constant == -1).all():
        return None
    x = draft.source(draft.source(place))
    twins = [p for p in draft.used() if isinstance(draft.operation(p), ReLU) and draft.source(p) == x]
    if not twins:
        return None
    both, size = draft.add(SignSplit(), x), 2 * math.prod(draft.shapes[x])
    positive, negative = (
        draft.add(Select([size], half.clone()), both) for half in torch.arange(size).view(2, *draft.shapes[x])
    )
    draft.replace(twins[0], positive)
    return negative


def _gradient_step(draft: Draft, place: int) -> int | None:
    """x + V·relu(Wx + b) + c, where V is −Wᵀ with a step on each hidden channel."""
    first, second = draft.nodes[place].sources
    for x, branch in (first, second), (second, first):
        outer = draft.operation(branch)
        if not isinstance(outer, Affine) or not isinstance(draft.operation(draft.source(branch)), ReLU):
            continue
        hidden = draft.source(draft.source(branch))
        inner = draft.operation(hidden)
        if not isinstance(inner, Affine) or draft.source(hidden) != x or not _are_transposes(inner, outer):
            continue
        layout = (lambda weight: weight.T) if isinstance(inner, Linear) else (lambda weight: weight)
        steps, rest = _steps_and_rest(inner.weight.double(), layout(outer.weight.double()))
        size = outer.weight.double().norm()
        if not rest.norm() <= _NEARLY_TRANSPOSED * size:
            continue
        output = draft.add(GradientStep(inner, steps), x)
        if rest.norm() > 16 * EPSILON * size:
            # The module rounded V, and what that changed stays in the graph.
            remainder = outer.with_weights(layout(rest).contiguous(), outer.bias)
            return draft.add(Sum(), output, draft.add(remainder, draft.source(branch)))
        if outer.bias is None:
            return output
        axes = len(draft.shapes[x]) - 1 if isinstance(outer, Linear) else 0
        return draft.add(Shift(outer.bias.reshape(*[1] * axes, -1)), output)
    return None


def _are_transposes(inner: Affine, outer: Affine) -> bool:
    """In their shapes and settings."""
    if isinstance(inner, Linear) or not isinstance(outer, TransposedConvolution):
        return isinstance(inner, Linear) and isinstance(outer, Linear)
    return (
        isinstance(inner, Convolution)
        and not inner.transposed
        and inner.weight.shape == outer.weight.shape
        and (inner.padding_mode, inner.dilation, inner.groups) == ("zeros", outer.dilation, outer.groups)
        and inner._reversed_padding_repeated_twice == outer._reversed_padding_repeated_twice
        and {*inner.stride, *outer.stride} == {1}
        and not any(outer.output_padding)
    )


def _steps_and_rest(inner: Tensor, outer: Tensor) -> tuple[Tensor, Tensor]:
    """outer = −steps·inner + rest, by least squares on each row."""
    rows, targets = inner.flatten(1), outer.flatten(1)
    steps = (-(rows * targets).sum(1) / rows.square().sum(1)).nan_to_num(0, 0, 0).clamp_min(0)
    return steps, (targets + steps[:, None] * rows).view_as(inner)
