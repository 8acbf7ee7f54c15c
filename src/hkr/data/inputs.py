"""What kind of thing a user has handed over: images, a table or an array."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from hkr.data.arrays import files as array_files
from hkr.data.arrays.files import Array, Part
from hkr.data.images import folders
from hkr.data.images.decode import ImageSource
from hkr.errors import InputError


@dataclass(frozen=True)
class Pictures:
    sources: Sequence[ImageSource]
    ids: Sequence[str]
    root: Path | None = None


@dataclass(frozen=True)
class Tabular:
    raw: Any  # a path, a data frame, a dict or a list of dicts


def identify(raw: Any, label: str | None) -> Pictures | Tabular | Part:
    if isinstance(raw, str | os.PathLike):
        return _identify_path(Path(raw).expanduser(), label)
    if isinstance(raw, Image.Image):
        raw = [raw]
    if (
        isinstance(raw, list | tuple)
        and raw
        and all(isinstance(item, Image.Image | str | Path) for item in raw)
    ):
        ids = [str(index if isinstance(item, Image.Image) else item) for index, item in enumerate(raw)]
        return Pictures(raw, ids)
    rows = isinstance(raw, list | tuple) and raw and all(isinstance(item, Mapping) for item in raw)
    if rows or isinstance(raw, Mapping):
        return Tabular(raw)
    if hasattr(raw, "iloc"):  # pandas, without importing it; a series is one row
        return Tabular(raw if raw.ndim == 2 else raw.to_frame().T)
    if isinstance(raw, torch.Tensor):
        raw = (raw.float() if raw.dtype == torch.bfloat16 else raw).numpy(force=True)
    try:
        return Part(Array.of(np.asarray(raw)).checked())
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"This {type(raw).__name__} cannot be read as an array of samples.") from None


def _identify_path(path: Path, label: str | None) -> Pictures | Tabular | Part:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        names = folders.list_tree(path)[0]
        return Pictures([f"{path}/{name}" for name in names], list(map(folders.printable, names)), path)
    if path.suffix.lower() in folders.SUFFIXES:
        return Pictures([path], [folders.printable(path.name)])
    if path.suffix.lower() in array_files.SUFFIXES:
        # Of a file with several splits, the last: the test split if there is one.
        return list(array_files.open_parts(path, label).values())[-1]
    return Tabular(path)
