"""A command's config, from its layers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from hkr.config.layers import RATE, Key, Origin, flatten, merge, nest, without_layers_of_another_family
from hkr.config.origins import read_choices, read_command_line
from hkr.config.overrides import translate
from hkr.config.presets import with_preset
from hkr.config.session import hydra_session
from hkr.errors import InputError
from hkr.runs.stored_config import migrate
from hkr.schema import parse

TRAIN = "config"  # the name of `hkr train`'s config; the other commands' have the command's name
# Two thirds of the validation split calibrate the prediction sets, so it is larger with a coverage.
_VAL_FRACTION, _VAL_FRACTION_WITH_SETS = ("data", "val_fraction"), 0.25


@dataclass(frozen=True)
class Composed:
    """A config as plain data, where each value came from, and a message for each key set to no effect."""

    values: dict[str, Any]
    came_from: dict[Key, Origin]
    idle: dict[Key, str] = field(default_factory=dict)


def compose(
    config_name: str, overrides: Sequence[str] = (), config_dir: Path | None = None
) -> dict[str, Any]:
    """The resolved config, as plain data, for overrides as a user types them.

    >>> compose("config", ["model=hkr_cnn", "model.lam=10"])["model"]["layers"]
    'U-C16-U-C32-D128-D128'
    """
    composed = compose_with_origins(config_name, overrides, config_dir)
    refuse_idle_keys([composed])
    return composed.values


def refuse_idle_keys(jobs: Sequence[Composed]) -> None:
    """In a sweep, a key that has an effect on one job is enough."""
    for key, message in jobs[0].idle.items():
        if all(key in job.idle for job in jobs):
            raise InputError(message)


def compose_with_origins(config_name: str, overrides: Sequence[str], config_dir: Path | None) -> Composed:
    if config_name == TRAIN:
        store_typed_defaults()
    with hydra_session(config_dir) as hydra:
        loader = hydra.config_loader
        overrides = translate(loader, overrides)
        typed = _single_keys(OverridesParser.create(loader).parse_overrides(overrides))
        files, choices, changes = read_choices(loader, config_name, overrides)
        if config_name == TRAIN:
            is_stored = config_dir is not None and len(files) == 1
            files = [_migrated(files[0], config_dir)] if is_stored else with_preset(loader, files, choices)
            files = without_layers_of_another_family(files) if "model" in typed else files
        flat, came_from = merge([*files, read_command_line(changes)])
        values: Any = OmegaConf.to_container(
            OmegaConf.create(nest(flat)), resolve=True, throw_on_missing=True
        )
    return _checked(values, came_from, typed) if config_name == TRAIN else Composed(values, came_from)


def store_typed_defaults() -> None:
    """Offer the defaults of `TrainConfig` to Hydra, whose config.yaml lists them first."""
    from hkr.config.training import typed_fields  # `hkr certify` has no use for these types

    defaults = nest({key: field.default for key, field in typed_fields().items()})
    ConfigStore.instance().store("hkr_defaults", defaults)


def _single_keys(overrides: Iterable[Any]) -> list[str]:
    for override in overrides:
        if override.is_sweep_override():
            raise InputError(
                f"'{override.input_line.lstrip('+')}' has several values. Add --multirun to sweep over them, "
                "or write a list as [a,b]."
            )
    return [override.key_or_group for override in overrides]


def _migrated(stored: Origin, run: Any) -> Origin:
    return replace(stored, values=flatten(migrate(nest(stored.values), run)))


def _checked(values: dict[str, Any], came_from: dict[Key, Origin], typed: list[str]) -> Composed:
    from hkr.config import effects
    from hkr.config.training import TrainConfig

    config = parse(TrainConfig, values)
    if config.model.select == "auto" and effects.sets_the_network(values, came_from):
        values["model"]["select"] = False
    if config.coverage and _VAL_FRACTION in came_from and not came_from[_VAL_FRACTION].is_users:
        values["data"]["val_fraction"] = _VAL_FRACTION_WITH_SETS
    if "model" not in typed and effects.leaves_the_family_open(values, came_from):
        values["model"]["family"] = "auto"
    if RATE in came_from:
        values["model"]["lr"] = config.model.lr
    return Composed(values, came_from, effects.idle_keys(config, came_from, typed))
