"""The preset: what a recipe sets for a model on a data set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hkr.config.layers import OPTIMIZER, RATE, Key, Layer, Origin
from hkr.config.origins import read_choices, read_file
from hkr.config.session import CONF

_KIND = [("model", name) for name in ("loss", "family", "constraint", "embedding")]


def with_preset(loader: Any, files: list[Origin], choices: Mapping[str, str]) -> list[Origin]:
    """`files`, with the preset's after the recipe's own.

    A model file of the user's has the presets of the built-in model that it is a copy of. What it
    changes is an experiment, which a built-in preset does not undo.
    """
    recipe, data, model = (choices.get(group) for group in ("recipe", "data", "model"))
    files = [file for file in files if file.group not in ("preset", "variant")]  # named by an old config.yaml
    if not (recipe and model):
        return files
    models, changes = [model], {}
    if own := [file for file in files if file.group == "model" and file.is_users]:
        values = {key: value for file in files if file.group == "model" for key, value in file.values.items()}
        original = _original(loader, values)
        models.append(original.file.removeprefix("model/"))
        changes = {key: v for key, v in values.items() if original.values.get(key, object()) != v}
        files.insert(files.index(own[-1]) + 1, replace(own[-1], layer=Layer.EXPERIMENT, values=changes))
    kept = {*changes, RATE} if OPTIMIZER in changes else set(changes)
    # Folders written for the first release keep preset/RECIPE/MODEL as variant/RECIPE/MODEL.
    general = [(group, f"{recipe}/{name}") for name in models for group in ("variant", "preset")]
    specific = [("preset", f"{recipe}/{data}/{name}") for name in models]
    end = max(index for index, file in enumerate(files) if file.group in ("model", "recipe")) + 1
    files[end:end] = [*_first_that_exists(loader, general), *_first_that_exists(loader, specific)]
    return [
        replace(file, values={key: value for key, value in file.values.items() if key not in kept})
        if file.layer is Layer.PRESET and not file.is_users
        else file
        for file in files
    ]


def _original(loader: Any, values: Mapping[Key, Any]) -> Origin:
    """The built-in model with this name, or else of this kind. For a new kind, one that sets nothing."""
    names = sorted(path.stem for path in (CONF / "model").glob("*.yaml"))
    models = [read_file(loader, f"model/{name}", "model", built_in=True) for name in names]
    for keys in [("model", "name")], _KIND:
        for model in models:
            if all(model.values.get(key) == values.get(key) for key in keys):
                return model
    return Origin(Layer.DEFAULT, {})


def _first_that_exists(loader: Any, candidates: list[tuple[str, str]]) -> list[Origin]:
    for group, name in candidates:
        if any(source.is_config(f"{group}/{name}.yaml") for source in loader.get_sources()):
            return read_choices(loader, None, [f"+{group}='{name}'"])[0]
    return []
