"""Folding constant scales and shifts into the layers beside them, in float64.

The norm of a product is often far under the product of the norms: BatchNorm undoes each channel's size.
"""

from torch import Tensor

from hkr.graph.draft import Draft
from hkr.ops import Affine, Linear, Reshaping, Scale, Shift
from hkr.ops.arithmetic import WithConstant


def fold(draft: Draft) -> None:
    draft.rewrite(WithConstant, _into_layer_before)
    draft.rewrite(Affine, _with_scales_before)


def _into_layer_before(draft: Draft, place: int) -> int | None:
    step, before = draft.nodes[place].operation, draft.source(place)
    layer = draft.operation(before)
    if not isinstance(layer, Affine) or draft.readers()[before] > 1:
        return None
    values = _by_channel(draft, place, layer, layer.channel_counts()[1])
    if values is None:
        return None
    if isinstance(step, Shift):
        weight, bias = layer.weight, values if layer.bias is None else layer.bias + values
    else:
        weight, bias = (
            layer.scaled_weight(values, outputs=True),
            None if layer.bias is None else layer.bias * values,
        )
    draft.origin = draft.nodes[before].origin
    return draft.add(layer.with_weights(weight, bias), draft.source(before))


def _with_scales_before(draft: Draft, place: int) -> int | None:
    """A shift before a layer stays: it may cancel a large offset, and padding would not be shifted."""
    layer, scale, reshapes = draft.nodes[place].operation, draft.source(place), []
    assert isinstance(layer, Affine)
    while isinstance(reshape := draft.operation(scale), Reshaping):
        reshapes.append(reshape)
        scale = draft.source(scale)
    if not isinstance(draft.operation(scale), Scale) or draft.readers()[scale] > 1:
        return None
    values = _by_channel(draft, scale, layer, layer.channel_counts()[0], seen_at=draft.source(place))
    if values is None:
        return None
    source = draft.source(scale)
    for reshape in reversed(reshapes):
        source = draft.add(reshape, source)
    folded = draft.add(layer.with_weights(layer.scaled_weight(values, outputs=False), layer.bias), source)
    return _with_scales_before(draft, folded) or folded


def _by_channel(
    draft: Draft, place: int, layer: Affine, count: int, seen_at: int | None = None
) -> Tensor | None:
    """The constant of the node at `place` as one value for each of the layer's channels, if it is that."""
    step = draft.nodes[place].operation
    assert isinstance(step, WithConstant)
    if step.constant.numel() == 1:
        return step.constant.double().reshape(1).expand(count).clone()
    if not draft.shapes:
        fits = not isinstance(layer, Linear) and step.constant.shape == (count,) and seen_at in (None, place)
        return step.constant.double() if fits else None
    values = step.aligned(len(draft.shapes[place])).expand(draft.shapes[place])
    values = values.reshape(draft.shapes[place if seen_at is None else seen_at])
    rows = values.movedim(layer.channel_axis, 0).reshape(count, -1)
    return rows[:, 0].double().clone() if (rows == rows[:, :1]).all() else None
