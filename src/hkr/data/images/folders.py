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
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "__pycache__")
_RUN_MARKS = ("checksums.json", ".lock")


def list_tree(root: Path) -> tuple[list[str], list[str]]:
    """The images and the folders below `root`, sorted. Hidden ones, and what hkr wrote, are left out."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder." if root.exists() else f"{root} does not exist.")
    found = sorted(_walk(root, "", ()))
    if not (names := [name for name in found if not name.endswith("/")]):
        raise InputError(f"{root} holds no image files.")
    limits.check(len(names), limits.SAMPLES, root, "images")
    return names, [name[:-1] for name in found if name.endswith("/")]


def printable(name: str) -> str:
    """A file name that can be written as UTF-8, whatever bytes the file system holds."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def _walk(folder: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
    ancestors = (*ancestors, folder.resolve())
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if not entry.is_dir():
                if entry.name.lower().endswith(SUFFIXES):
                    yield prefix + entry.name
            # A link may lead back up.
            elif (real := Path(entry).resolve()) not in ancestors and not _is_our_output(real):
                yield f"{prefix}{entry.name}/"
                yield from _walk(real, f"{prefix}{entry.name}/", ancestors)


def _is_our_output(folder: Path) -> bool:
    """With data.path=. the runs and their figures lie among the classes."""
    is_run = (folder / "config.yaml").exists() and any((folder / mark).exists() for mark in _RUN_MARKS)
    return is_run or (folder.name == "outputs" and folder.parent == Path.cwd().resolve())
