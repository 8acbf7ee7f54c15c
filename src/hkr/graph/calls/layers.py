"""The functions behind torch's layers."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hkr import ops
from hkr.graph.calls.arithmetic import add, multiply
from hkr.graph.calls.table import handles
from hkr.graph.values import MIXING, Selection, Squares, constant
from hkr.ops import adaptive_pooling, pooling, smooth, softmax
from hkr.ops.windows import per_axis

IN_TRAINING = "in training mode; call .eval() on the network first"


def _weights(weight: Any, bias: Any = None) -> dict[str, Tensor]:
    return {"weight": constant(weight)} | ({} if bias is None else {"bias": constant(bias)})


@handles("linear")
def linear(input: Selection, weight: Any, bias: Any = None) -> Selection:
    if constant(weight).ndim == 1:
        return linear(input, weight[None], bias).moved(lambda codes: codes[..., 0])
    settings = {"out_features": weight.shape[0], "in_features": weight.shape[1], "bias": False}
    output = input.through(ops.Linear.restore(settings, _weights(weight)))
    return output if bias is None else add(output, bias)


@handles("matmul", "mm", "mv")
def matmul(input: Any, other: Any) -> Selection:
    matrix = constant(other if isinstance(input, Selection) else input)
    if matrix.ndim > 2:
        raise ValueError("only a product with one constant matrix is bounded")
    if isinstance(input, Selection):
        return linear(input, matrix.t())
    output = linear(other.moved(lambda codes: codes.mT), matrix)
    return output.moved(lambda codes: codes.mT) if matrix.ndim == 2 else output


@handles("addmm")
def add_matmul(input: Any, mat1: Any, mat2: Any, *, beta: float = 1, alpha: float = 1) -> Any:
    return add(multiply(matmul(mat1, mat2), alpha), input, alpha=beta)


def _convolution(kind: Any, input: Selection, weight: Any, bias: Any, groups: int, **sizes: Any) -> Selection:
    tensors = _weights(weight, bias)
    first, second, *kernel = weight.shape
    channels = (first, second * groups) if "output_padding" in sizes else (second * groups, first)
    settings: dict[str, Any] = {
        name: size if isinstance(size, str) else per_axis(size, len(kernel)) for name, size in sizes.items()
    }
    if (
        input.padding
        and "output_padding" not in sizes
        and settings["padding"] in ("valid", (0,) * len(kernel))
    ):
        # Only together with its padding is a circular convolution known to repeat no pixel.
        unpadded, pads, mode = input.padding
        if len(pads) == 2 * len(kernel) and pads[::2] == pads[1::2] and min(pads) >= 0:
            input = unpadded
            settings |= {
                "padding": tuple(pads[::-2]),
                "padding_mode": "zeros" if mode == "constant" else mode,
            }
    settings |= dict(zip(("in_channels", "out_channels"), channels, strict=True))
    settings |= {"kernel_size": tuple(kernel), "groups": groups, "bias": bias is not None}
    return input.through(kind.restore(settings, tensors))


def _plain_convolution(
    kind: Any,
    input: Selection,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Selection:
    return _convolution(kind, input, weight, bias, groups, stride=stride, padding=padding, dilation=dilation)


def _transposed_convolution(
    kind: Any,
    input: Selection,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Selection:
    sizes = {"stride": stride, "padding": padding, "dilation": dilation, "output_padding": output_padding}
    return _convolution(kind, input, weight, bias, groups, **sizes)


def _max_pool(
    kind: Any,
    input: Selection,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    **_: Any,
) -> Selection:
    return input.through(kind(kernel_size, stride or None, padding, dilation, ceil_mode=ceil_mode))


def _average_pool(kind: Any, norm_kind: Any, input: Any, *arguments: Any, **options: Any) -> Any:
    pool = kind(*arguments, **options)
    if isinstance(input, Selection):
        return input.through(pool)
    if any(pool.geometry()[2]) or pool.divisor() < 0:
        raise ValueError("squares are bounded only in windows without padding")
    norms = input.roots.through(norm_kind(2, pool.kernel_size, pool.stride, pool.ceil_mode))
    return Squares(input.refusal, multiply(norms, 1 / math.sqrt(pool.divisor())))


def _layer(kind: Any, input: Selection, *arguments: Any, **options: Any) -> Selection:
    """For a function that takes the arguments of its layer."""
    options = {name: value for name, value in options.items() if name in kind.arguments}
    return input.through(kind(*arguments[: len(kind.arguments)], **options))


for _axes in ("1d", "2d"):
    handles(f"conv{_axes}")(partial(_plain_convolution, getattr(ops, f"Conv{_axes}")))
    handles(f"conv_transpose{_axes}")(partial(_transposed_convolution, getattr(ops, f"ConvTranspose{_axes}")))
    handles(f"max_pool{_axes}")(partial(_max_pool, getattr(pooling, f"MaxPool{_axes}")))
    _average, _norm = getattr(pooling, f"AvgPool{_axes}"), getattr(pooling, f"LPPool{_axes}")
    handles(f"avg_pool{_axes}", takes=Selection | Squares)(partial(_average_pool, _average, _norm))
    handles(f"lp_pool{_axes}")(partial(_layer, _norm))
    handles(f"adaptive_max_pool{_axes}")(
        partial(_layer, getattr(adaptive_pooling, f"AdaptiveMaxPool{_axes}"))
    )

for _name, _kind in {
    **smooth.ACTIVATIONS,
    **{"relu": ops.ReLU, "leaky_relu": ops.LeakyReLU, "abs": ops.Abs, "absolute": ops.Abs},
    **{"softmax": softmax.Softmax, "log_softmax": softmax.LogSoftmax},
}.items():
    handles(_name)(partial(_layer, _kind))


@handles("prelu")
def prelu(input: Selection, weight: Any) -> Selection:
    slopes = constant(weight).flatten()
    return input.through(ops.PReLU.restore({"num_parameters": len(slopes)}, {"weight": slopes}))


@handles("clamp", "clip", "clamp_min")
def clamp(input: Selection, min: Any = None, max: Any = None) -> Selection:
    low, high = (None if limit is None else float(constant(limit)) for limit in (min, max))
    return input.through(ops.ReLU() if (low, high) == (0, None) else ops.Clamp(low, high))


handles("clamp_max")(lambda input, max: clamp(input, None, max))
handles("hardtanh")(lambda input, min_val=-1, max_val=1, inplace=False: clamp(input, min_val, max_val))
handles("relu6")(lambda input, inplace=False: clamp(input, 0, 6))


@handles("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
def dropout(input: Selection, p: float, training: bool = True, inplace: bool = False) -> Selection:
    if training and p:
        raise ValueError(f"it is random {IN_TRAINING}")
    return input


@handles("batch_norm")
def batch_norm(
    input: Selection,
    running_mean: Any,
    running_var: Any,
    *,
    weight: Any,
    bias: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Selection:
    for step in normalising_steps(running_mean, running_var, weight, bias, training, eps):
        input = input.through(step)
    return input


def normalising_steps(
    mean: Any, variance: Any, weight: Any, bias: Any, training: bool, eps: float
) -> list[ops.Operation]:
    """BatchNorm in eval mode."""
    if training or mean is None:
        raise ValueError(f"{MIXING} {'without running statistics' if mean is None else IN_TRAINING}")
    scale = torch.rsqrt(constant(variance).double() + eps) * (1 if weight is None else constant(weight))
    steps: list[ops.Operation] = [ops.Shift(-constant(mean)), ops.Scale(scale)]
    return steps if bias is None else [*steps, ops.Shift(constant(bias))]
