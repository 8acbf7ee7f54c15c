"""Networks from the paper's notation, such as C32-C32-P-D128."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from torch import nn

from hkr.errors import InputError
from hkr.nn.activations import ConstPReLU
from hkr.nn.constraints import BJORCK_STEPS, Constraint
from hkr.nn.conv import Conv1d, Conv2d, Factor
from hkr.nn.linear import Linear
from hkr.ops import FullSort, GroupSort, HalfAbs, MaxMin
from hkr.ops.base import MAX_VALUES
from hkr.ops.unit_pooling import AvgPool2d

Activation = Literal["halfabs", "maxmin", "groupsort2", "fullsort", "relu", "prelu"]

MAX_LAYERS = 200
MAX_WIDTH = 8192
MAX_WEIGHTS = 100_000_000

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "halfabs": HalfAbs,
    "maxmin": MaxMin,
    "groupsort2": GroupSort,
    "fullsort": FullSort,
    "relu": nn.ReLU,
    "prelu": ConstPReLU,
}
_TOKEN = re.compile(r"([CD])([1-9][0-9]{0,8})|([PU])")
_STRIDED = "S"

Shape = tuple[int, ...]
Plan = list[tuple[str, Shape, Shape]]


def build_network(
    layers: str,
    input_shape: Sequence[int],
    classes: int,
    *,
    activation: Activation = "halfabs",
    conv_activation: Activation | None = None,
    constraint: Constraint | Literal["none"] = "orthogonal",
    bjorck_steps: int = BJORCK_STEPS,
    factor: Factor = "strict",
) -> nn.Sequential:
    """Build `layers`, then a head with one score for two classes and one for each class otherwise.

    Cn is a convolution of size 3 with n channels, P a 2×2 average pooling, U a 2×2 pixel unshuffle
    and Dn a dense layer of n units. `constraint="none"` gives torch's own layers.
    """
    plan = plan_layers(layers, tuple(input_shape), classes)
    if constraint == "orthogonal":
        plan = _with_strided_unshuffles(plan)
    free = constraint == "none"
    options: dict[str, Any] = {} if free else {"constraint": constraint, "bjorck_steps": bjorck_steps}
    network = nn.Sequential()
    for position, (kind, before, after) in enumerate(plan, start=1):
        if kind == "P":
            network.append(nn.AvgPool2d(2) if free else AvgPool2d(2))
        elif kind in ("U", _STRIDED):
            if before[1] % 2 or before[2] % 2:
                network.append(nn.ZeroPad2d((0, before[2] % 2, 0, before[1] % 2)))
            network.append(
                nn.PixelUnshuffle(2) if kind == "U" else Conv2d(before[0], after[0], 2, stride=2, bias=False)
            )
        elif kind == "C":
            conv = ((nn.Conv1d, nn.Conv2d) if free else (Conv1d, Conv2d))[len(before) - 2]
            sizing: dict[str, Any] = {} if free else {"factor": factor, "input_size": before[1:]}
            network.append(conv(before[0], after[0], 3, padding=1, **options, **sizing))
            network.append(_activation(conv_activation or activation, after[0]))
        else:
            is_head = position == len(plan)
            if is_head and classes > 2 and constraint == "orthogonal":
                # A radius divides by the distance between two rows, so they need not be orthogonal.
                options["constraint"] = "spectral"
            if len(before) > 1:
                network.append(nn.Flatten())
            network.append((nn.Linear if free else Linear)(math.prod(before), after[0], **options))
            if not is_head:
                network.append(_activation(activation, after[0]))
    return network


def plan_layers(layers: str, shape: Shape, classes: int) -> Plan:
    """Each layer's letter, input shape and output shape, head included. It allocates nothing."""
    tokens = [token.strip() for token in layers.upper().split("-")] if layers.strip() else []
    if len(tokens) > MAX_LAYERS:
        raise InputError(f"model.layers has {len(tokens)} layers, and the limit is {MAX_LAYERS}.")
    plan: Plan = []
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
        plan.append((kind, shape, after))
        shape = after
    return plan


def _with_strided_unshuffles(plan: Plan) -> Plan:
    """An orthogonal convolution that narrows starts by mixing its channels down.

    An unshuffle before it can do that as a strided layer, which gives the same functions for half the work.
    """
    fused = list(plan)
    for index, ((kind, before, after), (following, _, narrowed)) in enumerate(itertools.pairwise(plan)):
        if (kind, following) == ("U", "C") and narrowed[0] <= after[0]:
            fused[index : index + 2] = [(_STRIDED, before, narrowed), ("C", narrowed, narrowed)]
    return fused


def _output_shape(kind: str, width: int, shape: Shape) -> Shape:
    if kind == "D":
        return (width,)
    if kind == "C" and len(shape) in (2, 3):
        return (width, *shape[1:])
    if kind == "P" and len(shape) == 3 and min(shape[1:]) >= 2:
        return (shape[0], shape[1] // 2, shape[2] // 2)
    if kind == "U" and len(shape) == 3:
        return (4 * shape[0], math.ceil(shape[1] / 2), math.ceil(shape[2] / 2))
    needs = "an image or a signal" if kind == "C" else "an image of at least 2×2 pixels"
    raise InputError(f"model.layers: {kind} needs {needs}, but gets the shape {shape}.")


def _activation(name: str, width: int) -> nn.Module:
    if name not in _ACTIVATIONS:
        raise InputError(f"activation={name} is not one of {', '.join(_ACTIVATIONS)}.")
    if name in ("maxmin", "groupsort2") and width % 2:
        raise InputError(f"model.layers: the activation {name} needs even widths, not {width}.")
    return _ACTIVATIONS[name]()
