"""The layers that a frozen network may hold, and their description as plain data."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from hkr.nn import activations, embedding, pooling

CONV_ARGUMENTS = (
    *("in_channels", "out_channels", "kernel_size", "stride", "padding"),
    *("dilation", "groups", "bias", "padding_mode"),
)
_WINDOW_ARGUMENTS = ("kernel_size", "stride", "padding", "ceil_mode")

# Each type with the attributes that its constructor takes. Run folders store these names.
ARGUMENTS: dict[type[nn.Module], tuple[str, ...]] = {
    nn.Linear: ("in_features", "out_features", "bias"),
    nn.Conv1d: CONV_ARGUMENTS,
    nn.Conv2d: CONV_ARGUMENTS,
    nn.AvgPool2d: (*_WINDOW_ARGUMENTS, "count_include_pad", "divisor_override"),
    nn.MaxPool2d: (*_WINDOW_ARGUMENTS, "dilation", "return_indices"),
    nn.AdaptiveAvgPool2d: ("output_size",),
    nn.PixelUnshuffle: ("downscale_factor",),
    nn.ZeroPad2d: ("padding",),
    nn.Flatten: ("start_dim", "end_dim"),
    nn.Unflatten: ("dim", "unflattened_size"),
    nn.Identity: (),
    nn.ReLU: (),
    nn.LeakyReLU: ("negative_slope",),
    nn.PReLU: ("num_parameters",),
    nn.Tanh: (),
    nn.Sigmoid: (),
    activations.GroupSort: ("group_size",),
    activations.FullSort: (),
    activations.MaxMin: (),
    activations.HalfAbs: (),
    embedding.MassEmbedding: ("input_shape", "features", "black"),
    pooling.AvgPool2d: _WINDOW_ARGUMENTS,
    pooling.L2Pool2d: _WINDOW_ARGUMENTS,
    pooling.MaxPool2d: _WINDOW_ARGUMENTS,
}


def _name_of(kind: type[nn.Module]) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


_TYPES = {_name_of(kind): kind for kind in ARGUMENTS}


def describe(layer: nn.Module) -> dict[str, Any]:
    """A frozen network, without its weights, as a tree that JSON can hold."""
    if type(layer) is nn.Sequential:
        return {"type": "torch.Sequential", "layers": [describe(child) for child in layer]}
    arguments = {name: getattr(layer, name) for name in ARGUMENTS[type(layer)]}
    if "bias" in arguments:
        arguments["bias"] = arguments["bias"] is not None
    return {"type": _name_of(type(layer)), **arguments}


def build(description: Mapping[str, Any]) -> nn.Module:
    """The network that `describe` described. Its weights take no memory until they are assigned."""
    if description["type"] == "torch.Sequential":
        return nn.Sequential(*map(build, description["layers"]))
    if description["type"] not in _TYPES:
        raise ValueError(f"unknown layer type {description['type']!r}")
    kind = _TYPES[description["type"]]
    arguments = {name: description[name] for name in ARGUMENTS[kind]}
    arguments = {
        name: tuple(value) if isinstance(value, list) else value for name, value in arguments.items()
    }
    if hasattr(kind, "reset_parameters"):
        arguments["device"] = "meta"
    return kind(**arguments)


def refuse_stale_padding(conv: Any) -> None:
    """Outside the mode "zeros", torch pads by what it worked out when the layer was made."""
    if conv.padding_mode != "zeros":
        kind = nn.Conv1d if len(conv.kernel_size) == 1 else nn.Conv2d
        fresh = kind(1, 1, conv.kernel_size, padding=conv.padding, dilation=conv.dilation, device="meta")
        if list(fresh._reversed_padding_repeated_twice) != list(conv._reversed_padding_repeated_twice):
            raise ValueError(f"the padding of {conv} was changed after it was made, which torch ignores")


def leaves(network: nn.Module) -> Iterator[nn.Module]:
    """The layers of nested `Sequential`s, in the order in which they run, once for each use."""
    if type(network) is nn.Sequential:
        for child in network:
            yield from leaves(child)
    else:
        yield network
