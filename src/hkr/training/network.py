"""The network that a config asks for."""

import pkgutil

import torch
from torch import nn

import hkr.nn
from hkr.certificates import Certifier
from hkr.data import Dataset
from hkr.errors import InputError
from hkr.training.config import ModelConfig


def make_network(model: ModelConfig, dataset: Dataset) -> nn.Module:
    shape, classes = dataset.preprocessing.shape, len(dataset.classes)
    if model.network is not None:
        return _users_network(model.network, shape, classes)
    network = hkr.nn.build_network(
        model.layers,
        shape,
        classes,
        activation=model.activation,
        conv_activation=model.conv_activation,
        constraint=model.constraint,
        bjorck_steps=model.bjorck_steps,
        factor=model.conv_factor,
    )
    if model.init == "identity":
        _start_square_layers_as_identity(network)
    return network


@torch.no_grad()
def _start_square_layers_as_identity(network: nn.Sequential) -> None:
    """Sorting twice is sorting once, so a deep network then starts as a shallow one."""
    for layer in network[:-1]:
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d) and layer.weight[0].numel() == len(
            layer.weight
        ):
            layer.weight.copy_(torch.eye(len(layer.weight)).reshape(layer.weight.shape))


def _users_network(name: str, shape: tuple[int, ...], classes: int) -> nn.Module:
    try:
        build = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"model.network={name} cannot be imported ({error}): is it on PYTHONPATH?") from None
    outputs = 1 if classes == 2 else classes
    network = build(shape, outputs)
    try:
        scores = Certifier(network.eval(), shape).outputs
    except (TypeError, ValueError) as error:
        raise InputError(f"model.network={name} cannot be certified: {error}.") from None
    if scores != outputs:
        raise InputError(f"model.network={name} gives {scores} scores where {outputs} are needed.")
    return network.train()
