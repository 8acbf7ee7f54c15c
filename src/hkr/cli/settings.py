"""Composing a command's config with Hydra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from hkr.cli.overrides import for_hydra
from hkr.errors import InputError, did_you_mean

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout keeps them at its top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def compose(
    config_name: str, overrides: Sequence[str] = (), config_dir: Path | None = None
) -> dict[str, Any]:
    """The resolved config, as plain data, for overrides as a user types them."""
    with hydra_session(config_dir) as hydra:
        return resolved(hydra.compose_config(config_name, translate(hydra, overrides), RunMode.RUN))


@contextmanager
def hydra_session(config_dir: Path | None) -> Iterator[Hydra]:
    """Hydra on the built-in configs, with its errors as one line. Files in `config_dir` come first."""
    search_path = create_config_search_path(str(CONF))
    if config_dir is not None:
        if not config_dir.is_dir():
            raise InputError(f"--config-dir: there is no folder {config_dir}.")
        search_path.prepend("user", f"file://{config_dir}")
    previous = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        yield Hydra.create_main_hydra2("hkr", search_path)
    except MissingConfigException as error:
        group, _, choice = (error.missing_cfg_file or "").rpartition("/")
        if not error.options:
            raise InputError(f"There is no config '{error.missing_cfg_file}'.") from None
        hint = did_you_mean(choice, error.options) or f" The choices are {', '.join(error.options)}."
        raise InputError(f"{group}={choice} is not known.{hint}") from None
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is required.") from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        reason = (
            str(error).splitlines()[0] if isinstance(error, HydraException) else " ".join(str(error).split())
        )
        if reason.startswith("Ambiguous value"):
            reason += ". Add --multirun to sweep over the values, or write a list as [a,b]."
        culprit = f"'{error.override.lstrip('+')}' cannot be read: " if hasattr(error, "override") else ""
        raise InputError(culprit + reason.replace("++", "")) from None
    finally:
        GlobalHydra.instance().hydra = previous


def translate(hydra: Hydra, overrides: Sequence[str]) -> list[str]:
    groups = set(hydra.config_loader.list_groups(""))
    return [for_hydra(argument, groups.__contains__) for argument in overrides]


def resolved(config: DictConfig) -> dict[str, Any]:
    keys = [str(key) for key in config if key != "hydra"]
    return {
        key: OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        if OmegaConf.is_config(value)
        else value
        for key, value in ((key, config[key]) for key in keys)
    }


def describe_keys(config_name: str, config_dir: Path | None) -> str:
    """The commented files that define a command's keys, and the choices of each group."""
    text = (CONF / f"{config_name}.yaml").read_text(encoding="utf-8")
    entries = [entry for entry in yaml.safe_load(text).get("defaults", []) if isinstance(entry, dict)]
    defaults = {group: choice for entry in entries for group, choice in entry.items() if " " not in group}
    with hydra_session(config_dir) as hydra:
        choices = {group: hydra.config_loader.get_group_options(group) for group in defaults}
    lines = [
        f"  {group}={'|'.join(choices[group])}  (default: {choice})" for group, choice in defaults.items()
    ]
    keys = [line for line in text.splitlines() if not line.startswith(("defaults:", "  - "))]
    return "\n".join(["Choices:", *lines, ""] * bool(lines) + ["Keys:", *(f"  {line}" for line in keys)])
