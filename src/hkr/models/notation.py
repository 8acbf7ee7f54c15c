"""The paper's notation for networks, such as C32-C32-P-D128, and the shapes that it gives."""

import math
import re
from typing import NamedTuple

from hkr.errors import InputError
from hkr.ops.base import MAX_VALUES, Shape

MAX_LAYERS = 200
MAX_WIDTH = 8192
MAX_WEIGHTS = 100_000_000

_TOKEN = re.compile(r"([CD])([1-9][0-9]{0,8})|([PUG])")


class PlannedLayer(NamedTuple):
    """A layer's letter, and the shapes of one sample before and after it."""

    kind: str
    before: Shape
    after: Shape


def plan_layers(layers: str, shape: Shape, classes: int) -> list[PlannedLayer]:
    """The layers for samples of this shape, head included. It allocates nothing."""
    tokens = [token.strip() for token in layers.upper().split("-")] if layers.strip() else []
    if len(tokens) > MAX_LAYERS:
        raise InputError(f"model.layers has {len(tokens)} layers, and the limit is {MAX_LAYERS}.")
    plan: list[PlannedLayer] = []
    weights = 0
    for token in [*tokens, f"D{1 if classes == 2 else classes}"]:
        match = _TOKEN.fullmatch(token)
        if match is None:
            raise InputError(f"model.layers: {token[:20]!r} is not a layer. Write them as in C32-P-U-D128.")
        kind, width = match[1] or match[3], int(match[2] or 0)
        after = _output_shape(kind, width, shape)
        weights += width * (math.prod(shape) if kind == "D" else max(shape[0], width) * 9)
        too_wide = width > MAX_WIDTH and len(plan) < len(tokens)
        if too_wide or weights > MAX_WEIGHTS or math.prod(after) > MAX_VALUES:
            raise InputError(
                f"model.layers: the network is too large at {token}. The limits are {MAX_WIDTH:,} units a "
                f"layer, {MAX_VALUES:,} values a feature map and {MAX_WEIGHTS:,} weights."
            )
        plan.append(PlannedLayer(kind, shape, after))
        shape = after
    return plan


def _output_shape(kind: str, width: int, shape: Shape) -> Shape:
    if kind == "D":
        return (width,)
    channels, *sides = shape
    if len(sides) not in (1, 2):
        raise InputError(f"model.layers: {kind} needs an image or a signal, but gets the shape {shape}.")
    if kind == "C":
        return (width, *sides)
    if kind == "G":
        return (channels,)
    if kind == "U":
        return (channels * 2 ** len(sides), *(math.ceil(side / 2) for side in sides))
    if min(sides) < 2:
        raise InputError(f"model.layers: P needs 2×2 pixels or 2 steps, but gets the shape {shape}.")
    return (channels, *(side // 2 for side in sides))
