"""The text of `--help` and of `--cfg job`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from hkr.config.composing import TRAIN, Composed
from hkr.config.layers import Key, Layer, flatten, nest
from hkr.config.session import CONF, hydra_session


def describe_keys(config_name: str, config_dir: Path | None) -> str:
    """The choices of each group, and a command's keys with their defaults and meanings."""
    text = (CONF / f"{config_name}.yaml").read_text(encoding="utf-8")
    entries = [entry for entry in yaml.safe_load(text).get("defaults", []) if isinstance(entry, dict)]
    with hydra_session(config_dir) as hydra:
        lines = [
            f"  {group}={'|'.join(hydra.config_loader.get_group_options(group))}  (default: {choice})"
            for entry in entries
            for group, choice in entry.items()
        ]
    if config_name == TRAIN:
        from hkr.config.training import typed_fields

        fields = typed_fields()
        defaults = nest({key: field.default for key, field in fields.items()})
        keys = _commented(defaults, {key: field.description for key, field in fields.items()})
    else:
        keys = [line for line in text.splitlines() if not line.startswith(("defaults:", "  - "))]
    return "\n".join(["Choices:", *lines, ""] * bool(lines) + ["Keys:", *(f"  {line}" for line in keys)])


def describe_values(composed: Composed) -> str:
    """The config as YAML, with each value's origin as a comment."""
    origins = {key: str(composed.came_from.get(key, Layer.DEFAULT)) for key in flatten(composed.values)}
    return "\n".join(_commented(composed.values, origins))


def _commented(tree: Mapping[str, Any], comments: Mapping[Key, str | None], parent: Key = ()) -> list[str]:
    lines, indent = [], "  " * len(parent)
    for name, value in tree.items():
        key = (*parent, name)
        if isinstance(value, Mapping) and value:
            lines += [f"{indent}{_yaml(name)}:", *_commented(value, comments, key)]
        else:
            comment = f"  # {comments[key]}" if comments.get(key) else ""
            lines.append(f"{indent}{_yaml(name)}: {_yaml(value)}{comment}")
    return lines


def _yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=math.inf).strip()[1:-1]
