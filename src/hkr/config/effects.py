"""Keys that have no effect beside certain others. A user who sets one expects something, and is told."""

from collections.abc import Callable, Collection, Mapping
from functools import reduce
from typing import Any, NamedTuple

from hkr.config.layers import Key, Layer, Origin
from hkr.config.training import TrainConfig
from hkr.fit.config import TRAINING_SECTIONS


class _Rule(NamedTuple):
    """The `keys` of a `section` have no effect when `applies`, because of the value of `cause`."""

    section: str
    keys: str
    cause: str
    applies: Callable[[Any], Any]


def _convolves(config: TrainConfig) -> bool:
    model = config.model
    return model.family == "cnn" if model.layers == "auto" else "C" in model.layers.upper()


def _never_validates(config: TrainConfig) -> bool:
    return not (config.evaluation.validations or config.trainer.check_val_every_n_epoch)


_ARCHITECTURE = (
    "layers embedding constraint bjorck_steps conv_factor activation conv_activation init centring"
)
_RULES = (
    _Rule("model", _ARCHITECTURE, "model.network", lambda c: c.model.network),
    _Rule("model", "bjorck_steps", "model.constraint", lambda c: c.model.constraint != "bjorck"),
    _Rule("model", "conv_factor", "model.constraint", lambda c: c.model.constraint in ("orthogonal", "none")),
    _Rule("model", "conv_factor conv_activation", "model.layers", lambda c: not _convolves(c)),
    _Rule("model", "lam rare_margin margin_warmup", "model.loss", lambda c: c.model.loss != "hinge_kr"),
    _Rule(
        "model",
        "margin",
        "model.loss",
        lambda c: c.model.loss != "hinge_kr" and c.model.keep_best != "val_certified_accuracy",
    ),
    _Rule("model", "rare_margin margin_warmup", "model.lam", lambda c: c.model.lam == 0),
    _Rule("model", "slack", "tolerance", lambda c: c.tolerance not in (None, "none")),
    _Rule("model", "momentum", "model.optimizer", lambda c: c.model.optimizer != "muon"),
    _Rule(
        "model",
        "weight_decay",
        "model.constraint",
        lambda c: (
            (c.model.optimizer, c.model.constraint, c.model.network, c.model.embedding)
            == ("muon", "orthogonal", None, None)
        ),
    ),
    _Rule("model", "keep_best", "evaluation.validations", _never_validates),
    _Rule("evaluation", "validation_samples attack_validation", "evaluation.validations", _never_validates),
    _Rule(
        "evaluation",
        "validations",
        "trainer.check_val_every_n_epoch",
        lambda c: c.trainer.check_val_every_n_epoch,
    ),
    _Rule(
        "evaluation",
        "attack_validation",
        "evaluation.attack_samples",
        lambda c: not c.evaluation.attack_samples,
    ),
    _Rule(
        "evaluation",
        "attack_samples attack_validation",
        "model.embedding",
        lambda c: c.model.embedding and c.evaluation.attack_samples,
    ),
    _Rule("adversary", "eps steps warmup", "adversary.name", lambda c: c.adversary.name == "none"),
    _Rule("adversary", "window step_size", "adversary.name", lambda c: c.adversary.name != "wasserstein"),
    _Rule("logger", "project entity offline save_dir", "logger.name", lambda c: c.logger.name != "wandb"),
    # Lightning runs none of its own loops but that of training.
    _Rule(
        "trainer",
        "limit_val_batches val_check_interval limit_test_batches limit_predict_batches",
        "evaluation.validations",
        lambda c: True,
    ),
)


def idle_keys(config: TrainConfig, came_from: Mapping[Key, Origin], typed: Collection[str]) -> dict[Key, str]:
    """The keys that the user set to no effect, each with a message. `typed` are those of the command line.

    A file serves many command lines, so its key is not idle when only the command line made it so.
    """
    idle: dict[Key, str] = {}
    for rule in filter(lambda rule: rule.applies(config), _RULES):
        section, *_ = path = rule.cause.split(".")
        cause = f"{rule.cause.removesuffix('.name')}={reduce(getattr, path, config)}"
        for key in ((rule.section, name) for name in rule.keys.split()):
            if (origin := came_from.get(key)) is None or not origin.is_users:
                continue
            is_own_file = origin.layer is not Layer.DEFAULT and not {section, rule.cause} & set(typed)
            if origin.layer is Layer.COMMAND_LINE or is_own_file:
                where = f" in {origin.file}.yaml" if origin.file else ""
                idle.setdefault(key, f"{'.'.join(key)}{where} has no effect with {cause}.")
    return idle


def leaves_the_family_open(values: Mapping[str, Any], came_from: Mapping[Key, Origin]) -> bool:
    """Whether the MLP is there only as the default model, for arrays that may turn out to be signals."""
    origin = came_from.get(("model", "family"))
    is_default = origin is not None and origin.file == "model/hkr_mlp" and not origin.is_users
    return is_default and values["data"].get("source") == "npz"


def sets_the_network(values: Mapping[str, Any], came_from: Mapping[Key, Origin]) -> bool:
    """Whether the user typed a key of the one network, even to its default, as one job of a sweep may."""
    return any(
        origin.layer is Layer.COMMAND_LINE and key[0] == "model" and key[1] not in TRAINING_SECTIONS["model"]
        for key, origin in came_from.items()
        if len(key) == 2 and values.get(key[0], {}).get(key[1]) not in ("auto", None)
    )
