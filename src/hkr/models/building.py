"""Networks from the paper's notation."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from torch import nn

import hkr.nn
from hkr.errors import InputError
from hkr.models.notation import PlannedLayer, plan_layers
from hkr.nn.constraints import BJORCK_STEPS, Constraint
from hkr.nn.conv import Factor

Activation = Literal["halfabs", "maxmin", "groupsort2", "fullsort", "relu", "prelu"]

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "halfabs": hkr.nn.HalfAbs,
    "maxmin": hkr.nn.MaxMin,
    "groupsort2": hkr.nn.GroupSort,
    "fullsort": hkr.nn.FullSort,
    "relu": nn.ReLU,
    "prelu": hkr.nn.ConstPReLU,
}
_STRIDED = "S"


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
    centring: bool = False,
) -> nn.Sequential:
    """Build `layers` and a head, as a network from (N, *input_shape) to scores (N, 1) or (N, classes).

    Args:
        layers: Joined by dashes. Cn is a convolution of size 3 with n channels, P an average pooling by 2,
            U an unshuffle by 2, G each channel's L2 norm over all positions, and Dn a dense layer of n units.
        input_shape: Of one sample: (features,), (channels, length) or (channels, height, width).
        classes: Two classes get one score, and more get one each.
        activation: Follows each C and D.
        conv_activation: Follows each C in its place, if given.
        constraint: That of every layer. "none" gives torch's own layers.
        bjorck_steps: For `constraint="bjorck"`.
        factor: For convolutions that are not orthogonal, as in `hkr.nn.Conv2d`.
        centring: Put a `BatchCentering` before each activation.

    Example:
        >>> net = build_network("U-C16-C16-D128", input_shape=(1, 28, 28), classes=10)
    """
    plan = plan_layers(layers, tuple(input_shape), classes)
    if constraint == "orthogonal":
        plan = _with_strided_unshuffles(plan)
    library: Any = nn if constraint == "none" else hkr.nn
    options: dict[str, Any] = (
        {} if library is nn else {"constraint": constraint, "bjorck_steps": bjorck_steps}
    )
    network = nn.Sequential()
    for position, (kind, before, after) in enumerate(plan, start=1):
        axes, is_head = len(before) - 1, position == len(plan)
        # Centring would cancel a bias.
        bias = is_head or not centring
        if kind == "P":
            network.append(getattr(library, f"AvgPool{axes}d")(2))
        elif kind == "G":
            network.append(hkr.nn.GlobalL2Pool())
        elif kind in ("U", _STRIDED):
            network.extend(unshuffle(before, after[0] if kind == _STRIDED else None))
        elif kind == "C":
            sizing: dict[str, Any] = {} if library is nn else {"factor": factor, "input_size": before[1:]}
            conv = getattr(library, f"Conv{axes}d")
            network.append(conv(before[0], after[0], 3, padding=1, bias=bias, **options, **sizing))
        else:
            if is_head and classes > 2 and constraint == "orthogonal":
                # A radius divides by the distance between two rows, so they need not be orthogonal.
                options["constraint"] = "spectral"
            network.extend([nn.Flatten()] if axes else [])
            network.append(library.Linear(math.prod(before), after[0], bias, **options))
        if kind in ("C", "D") and not is_head:
            network.extend([hkr.nn.BatchCentering(after[0])] if centring else [])
            network.append(_activation((kind == "C" and conv_activation) or activation, after[0]))
    return network


def _with_strided_unshuffles(plan: list[PlannedLayer]) -> list[PlannedLayer]:
    """An orthogonal convolution that narrows starts by mixing its channels down.

    An unshuffle before it can do that as a strided layer, which gives the same functions for half the work.
    """
    fused = list(plan)
    for index, ((kind, before, after), (following, _, narrowed)) in enumerate(itertools.pairwise(plan)):
        if (kind, following) == ("U", "C") and narrowed[0] <= after[0]:
            fused[index] = PlannedLayer(_STRIDED, before, narrowed)
            fused[index + 1] = PlannedLayer("C", narrowed, narrowed)
    return fused


def unshuffle(shape: tuple[int, ...], mixed_down_to: int | None = None) -> list[nn.Module]:
    """An odd side is first padded with a zero."""
    channels, *sides = shape
    is_signal, padding = len(sides) == 1, [count for side in reversed(sides) for count in (0, side % 2)]
    pad: Any = nn.ZeroPad1d if is_signal else nn.ZeroPad2d
    layers = [pad(tuple(padding))] if any(padding) else []
    if mixed_down_to is None:
        return [*layers, hkr.nn.Unshuffle1d(2) if is_signal else nn.PixelUnshuffle(2)]
    conv = hkr.nn.Conv1d if is_signal else hkr.nn.Conv2d
    return [*layers, conv(channels, mixed_down_to, 2, stride=2, bias=False)]


def _activation(name: str, width: int) -> nn.Module:
    if name not in _ACTIVATIONS:
        raise InputError(f"activation={name} is not one of {', '.join(_ACTIVATIONS)}.")
    if name in ("maxmin", "groupsort2") and width % 2:
        raise InputError(f"model.layers: the activation {name} needs even widths, not {width}.")
    return _ACTIVATIONS[name]()
