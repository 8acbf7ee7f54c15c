"""The network that a config asks for."""

from torch import Tensor, nn

import hkr.nn
from hkr.certificates import Certifier
from hkr.data import Dataset
from hkr.errors import InputError
from hkr.fit.config import ModelConfig
from hkr.lazy import import_named
from hkr.models import build_network, fit_to_data


def make_network(model: ModelConfig, dataset: Dataset, examples: Tensor) -> nn.Module:
    """With `model.init=data`, the starting weights are fitted to the batch `examples`."""
    shape, classes = dataset.preprocessing.shape, len(dataset.classes)
    if model.network is not None:
        return _users_network(model.network, shape, classes)
    network = build_network(
        model.layers,
        (model.embedding,) if model.embedding else shape,
        classes,
        activation=model.activation,
        conv_activation=model.conv_activation,
        constraint=model.constraint,
        bjorck_steps=model.bjorck_steps,
        factor=model.conv_factor,
        centring=model.centring,
    )
    if model.embedding:
        network.insert(0, make_embedding(model.embedding, dataset))
    if model.init == "data":
        fit_to_data(network, examples)
    return network


def make_embedding(features: int, dataset: Dataset) -> hkr.nn.WassersteinEmbedding:
    preprocessing = dataset.preprocessing
    if preprocessing.bounds is None:
        raise InputError(
            "A Wasserstein model (model.embedding) measures moves of pixel mass, so it needs images."
        )
    return hkr.nn.WassersteinEmbedding(preprocessing.shape, features, preprocessing.bounds)


def _users_network(name: str, shape: tuple[int, ...], classes: int) -> nn.Module:
    outputs = 1 if classes == 2 else classes
    network = import_named("model.network", name)(shape, outputs)
    try:
        scores = Certifier(network.eval(), shape).outputs
    except (TypeError, ValueError) as error:
        raise InputError(f"model.network={name} cannot be certified: {error}.") from None
    if scores != outputs:
        raise InputError(f"model.network={name} gives {scores} scores where {outputs} are needed.")
    return network.train()
