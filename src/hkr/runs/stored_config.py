"""A run's config.yaml. One that an earlier version wrote is migrated as it is read, and repeats its run."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hkr.errors import InputError
from hkr.runs.folder import CONFIG, MODEL, read_mapping

CONFIG_VERSION = 2
RENAMED: dict[tuple[str, ...], tuple[str, ...]] = {("model", "stop_on"): ("model", "keep_best")}

# For each source, the values of later keys under which it reads and splits as in version 1.
_DATA_OF_VERSION_1: dict[str, dict[str, Any]] = {
    "folder": {"splitting": "plain"},
    "npz": {"splitting": "plain"},
    "table": {"splitting": "plain", "rules": 1},
}


def read_config(folder: Path) -> dict[str, Any]:
    return migrate(read_mapping(folder / CONFIG), folder)


def migrate(stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The config of the run in `folder`, in today's keys. A key that it lacks takes its default."""
    config = copy.deepcopy(dict(stored))
    version, data, model = (config.get(key) for key in ("config_version", "data", "model"))
    if version not in (None, CONFIG_VERSION):
        raise InputError(f"{folder / CONFIG} has config_version={version}, so it needs a newer hkr.")
    if version or not (isinstance(data, dict) and isinstance(model, dict)):
        return config
    for (_, old), (_, new) in RENAMED.items():
        if old in model:
            model[new] = model.pop(old)
    model["select"] = False
    if model.get("balance") is False:
        model["balance"] = "loss"
    if isinstance(path := data.get("path"), str) and (folder.parent / path).exists():
        data["path"] = str(folder.parent / path)  # a relative path is that of data kept beside the run
    if data.get("source") == "folder" and (folder / MODEL).is_file():
        with suppress(LookupError, TypeError):  # Opening the model says what is wrong with its file.
            # Grey pictures that are stored in colour had three channels.
            data["channels"] = read_mapping(folder / MODEL)["preprocessing"]["shape"][0]
    data = _DATA_OF_VERSION_1.get(str(data.get("source")), {}) | data
    return {**config, "data": data, "config_version": CONFIG_VERSION}
