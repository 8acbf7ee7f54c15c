"""Reading the files and arguments that a config is made of."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import OmegaConf

from hkr.config.layers import DELETED, Key, Layer, Origin, flatten
from hkr.config.session import USER
from hkr.errors import InputError
from hkr.runs.stored_config import RENAMED

_LAYERS = {
    **dict.fromkeys(("recipe", "preset", "variant"), Layer.PRESET),
    **dict.fromkeys(("experiment", "cluster"), Layer.EXPERIMENT),
}


def read_choices(
    loader: Any, config_name: str | None, overrides: Sequence[str]
) -> tuple[list[Origin], dict[str, str], list[Override]]:
    """The files that Hydra's defaults list leads to, each group's choice, and the overrides of values."""
    found = loader.compute_defaults_list(config_name, list(overrides), RunMode.RUN)
    files = [
        read_file(loader, entry.config_path, entry.package)
        for entry in found.defaults
        if entry.package.partition(".")[0] != "hydra"
    ]
    return files, found.overrides.known_choices, found.config_overrides


def read_file(loader: Any, file: str, package: str, built_in: bool = False) -> Origin:
    sources = [source for source in loader.get_sources() if not (built_in and source.provider == USER)]
    source = next(source for source in sources if source.is_config(f"{file}.yaml"))
    tree = OmegaConf.to_container(source.load_config(f"{file}.yaml").config)
    if not isinstance(tree, dict):
        raise InputError(f"{file}.yaml must hold keys and values.")
    tree.pop("defaults", None)
    values = _current(flatten(tree, tuple(filter(None, package.split(".")))))
    layer = _LAYERS.get(file.rpartition("/")[0].partition("/")[0], Layer.DEFAULT)
    return Origin(layer, values, "" if source.provider == "schema" else file, source.provider == USER)


def read_command_line(overrides: Sequence[Override]) -> Origin:
    values: dict[Key, Any] = {}
    for override in overrides:
        key = tuple(override.key_or_group.split("."))
        values |= flatten(DELETED if override.is_delete() else override.value(), key)
    return Origin(Layer.COMMAND_LINE, _current(values), is_users=True)


def _current(values: dict[Key, Any]) -> dict[Key, Any]:
    """Under today's names, and without Hydra's own settings."""
    return {RENAMED.get(key, key): value for key, value in values.items() if key[0] != "hydra"}
