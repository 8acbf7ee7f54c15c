"""Turning a trained network into fresh, plain layers: the object that every proof is about."""

import torch
from torch import nn

from hkr.nn import plain

_DROPOUT = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)


def freeze(network: nn.Module) -> nn.Module:
    """A copy of `network` in plain layers with the current weights, sharing nothing with it.

    It takes `hkr.nn` layers, common `torch.nn` layers and nested `Sequential`s, by exact type. Any
    other layer must define `frozen_copy()`, which returns such layers that compute the same function.
    Anything else raises a `TypeError` or `ValueError` that names it.
    """
    if nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks:
        raise ValueError("a global forward hook is registered, and a hook can change any layer's output")
    with torch.inference_mode(False), torch.no_grad():
        return _freeze(network).eval().requires_grad_(False)


def _freeze(layer: nn.Module) -> nn.Module:
    kind = type(layer)
    if not isinstance(layer, nn.Module):
        raise TypeError(f"a network must be a torch.nn.Module, not a {kind.__name__}")
    _refuse_patched(layer)
    if kind is nn.Sequential:
        return nn.Sequential(*map(_freeze, layer))  # type: ignore[call-overload]
    if kind in plain.ARGUMENTS:
        return _copy(layer)
    if kind in _DROPOUT:
        if layer.training:
            raise ValueError(f"{kind.__name__} is random in training mode; call .eval() on the network first")
        return nn.Identity()
    # An inherited `frozen_copy` would not know what a subclass changed.
    if "frozen_copy" in vars(kind):
        return _freeze(kind.frozen_copy(layer))  # type: ignore[attr-defined]
    raise TypeError(
        f"{kind.__name__} has no known Lipschitz bound. Use supported layers in a torch.nn.Sequential, "
        "or give it a frozen_copy() method that returns them"
    )


def _refuse_patched(layer: nn.Module) -> None:
    name = type(layer).__name__
    if layer._forward_hooks or layer._forward_pre_hooks:
        raise ValueError(f"{name} has a forward hook, which can change its output")
    for attribute, value in vars(layer).items():
        if callable(value) and callable(getattr(type(layer), attribute, None)):
            raise ValueError(f"{name} has its own {attribute}() in place of its class's")


def _copy(layer: nn.Module) -> nn.Module:
    if isinstance(layer, nn.Conv1d | nn.Conv2d):
        plain.refuse_stale_padding(layer)
    copy = plain.build(plain.describe(layer))
    weights = {name: getattr(layer, name) for name in copy.state_dict()}
    for name, weight in weights.items():
        if type(weight) not in (torch.Tensor, nn.Parameter) or not weight.is_floating_point():
            raise TypeError(f"the {name} of {type(layer).__name__} is not a plain tensor of real numbers")
    clones = {name: w.detach().clone(memory_format=torch.contiguous_format) for name, w in weights.items()}
    try:
        copy.load_state_dict(clones, assign=True)
    except RuntimeError:
        raise ValueError(f"the weights of {layer} do not have the shapes that it declares") from None
    return copy
