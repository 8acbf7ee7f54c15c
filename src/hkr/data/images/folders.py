"""The image files in a folder tree."""

import os
from collections.abc import Iterator
from pathlib import Path

from hkr.data import limits
from hkr.errors import InputError

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".jp2"),
    *(".heic", ".heif"),  # not decodable, but a phone's photos must be named and not passed over
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")


def list_images(root: Path) -> list[str]:
    """Paths below `root`, with forward slashes, sorted. Hidden files and other kinds are left out."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder." if root.exists() else f"{root} does not exist.")
    names = sorted(_walk(root, "", ()))
    if not names:
        raise InputError(f"{root} holds no image files.")
    limits.check(len(names), limits.SAMPLES, root, "images")
    return names


def printable(name: str) -> str:
    """A file name that can be written as UTF-8, whatever bytes the file system holds."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def _walk(folder: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
    if (real := folder.resolve()) in ancestors:  # a link that leads back up
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*ancestors, real))
            elif entry.name.lower().endswith(SUFFIXES):
                yield prefix + entry.name
