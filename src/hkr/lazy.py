"""Imports that wait until they are needed: a package's attributes, and the code that a user names."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hkr.errors import InputError


def lazy_exports(
    package: str, names_by_module: Mapping[str, Sequence[str]]
) -> tuple[Callable[[str], Any], list[str]]:
    """The `__getattr__` and `__all__` of a package that exports these names of its modules."""
    modules = {name: module for module, names in names_by_module.items() for name in names}

    def attribute(name: str) -> Any:
        if name not in modules:
            if name in names_by_module:
                return importlib.import_module(f"{package}.{name}")
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return attribute, sorted(modules)


def import_named(key: str, name: str) -> Any:
    """The object that the setting `key=name` names, such as my_module.build."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{key}={name} cannot be imported ({error}): is it on PYTHONPATH?") from None
