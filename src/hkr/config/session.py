"""Hydra, set up on the built-in configs and the user's folder, with its errors as one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import yaml
from hydra import initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from hkr.errors import InputError, did_you_mean

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout keeps them at its top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
USER = "user"  # the provider of the files in --config-dir

_config_dir: ContextVar[Path | None] = ContextVar("config_dir", default=None)


class _UsersFolderFirst(SearchPathPlugin):
    """Hydra's own --config-dir comes last, where a file with a built-in name would be ignored."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if folder := _config_dir.get():
            search_path.prepend(USER, f"file://{folder}")


@contextmanager
def hydra_session(config_dir: Path | None) -> Iterator[Any]:
    """Yield Hydra. A program that is itself a Hydra application gets its own back afterwards."""
    if config_dir is not None and not config_dir.is_dir():
        raise InputError(f"--config-dir: there is no folder {config_dir}.")
    Plugins.instance().register(_UsersFolderFirst)
    previous, token = GlobalHydra.instance().hydra, _config_dir.set(config_dir)
    GlobalHydra.instance().clear()
    try:
        with _errors_in_one_line():
            initialize_config_dir(str(CONF), job_name="hkr", version_base="1.3")
            yield GlobalHydra.instance().hydra
    finally:
        _config_dir.reset(token)
        GlobalHydra.instance().hydra = previous


@contextmanager
def _errors_in_one_line() -> Iterator[None]:
    try:
        yield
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
        culprit = f"'{error.override.lstrip('+')}' cannot be read: " if hasattr(error, "override") else ""
        raise InputError(culprit + reason.replace("++", "")) from None
