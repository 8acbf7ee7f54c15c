"""Decoded data on disk, mapped into memory, so that its size is bounded by the disk alone."""

import hashlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import filelock
import numpy as np
import platformdirs

from hkr.errors import InputError
from hkr.files import PARTIAL_PREFIX

# Raise this whenever the same source and settings would decode to other values.
FORMAT = 4
# A smaller source is decoded afresh each time: that is quick, and leaves nothing on disk.
WORTH_KEEPING_BYTES = 20_000_000

Extras = dict[str, np.ndarray]
Build = Callable[[], tuple[Iterable[np.ndarray], Extras]]


def folder() -> Path:
    path = Path(os.environ.get("HKR_CACHE") or platformdirs.user_cache_path("hkr") / "decoded").expanduser()
    path.mkdir(parents=True, exist_ok=True)
    return path.absolute()


def fingerprint(paths: Iterable[str | Path]) -> str:
    """Changes when one of the files is edited, replaced, added or removed."""
    digest = hashlib.sha256()
    for path in paths:
        with suppress(OSError):  # whoever reads the file reports it
            stat = os.stat(path)  # noqa: PTH116 (a Path for each of a million files is slow)
            digest.update(repr((str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return digest.hexdigest()[:16]


def spool(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """The chunks end to end, mapped from a file that disappears with the array."""
    with tempfile.TemporaryFile(dir=folder()) as file:
        shape, dtype = _write(file, chunks)
        return np.memmap(file, dtype, "r", shape=shape)


def cached(settings: object, state: str, build: Build, *, keep: bool = True) -> tuple[np.ndarray, Extras]:
    """The rows and the small extra arrays that `build` gives, built once for each settings and state.

    The extras are read after the last chunk, so the chunks' generator may fill them in. An entry
    is built under a lock and renamed when whole, and replaces those of the source's earlier states.
    """
    if not keep:
        chunks, extras = build()
        return spool(chunks), extras
    name = hashlib.sha256(repr((FORMAT, settings)).encode()).hexdigest()[:16]
    entry, partial = folder() / f"{name}-{state}", folder() / f"{PARTIAL_PREFIX}{name}"
    with filelock.FileLock(folder() / f"{name}.lock"):
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return _open(entry)
        for stale in (partial, *folder().glob(f"{name}-*")):
            shutil.rmtree(stale, ignore_errors=True)
        try:
            partial.mkdir()
            chunks, extras = build()
            with (partial / "rows.bin").open("wb") as file:
                shape, dtype = _write(file, chunks)
                os.fsync(file.fileno())
            np.savez(partial / "extras.npz", allow_pickle=False, shape=shape, dtype=dtype.str, **extras)
            partial.rename(entry)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return _open(entry)


def require_space(size: int, subject: object) -> None:
    """Refuse at once what would fill the disk after minutes of decoding."""
    if size > (free := shutil.disk_usage(folder()).free):
        raise InputError(
            f"{subject} decodes to {size / 1e9:,.1f} GB, and {folder()} has {free / 1e9:,.1f} GB free: "
            "set HKR_CACHE to a folder on a larger disk."
        )


def _write(file: IO[bytes], chunks: Iterable[np.ndarray]) -> tuple[tuple[int, ...], np.dtype]:
    # Plain writes: on a full disk they raise an error, where a write through a map kills the process.
    count, dtype = 0, None
    for chunk in chunks:
        if count and chunk.dtype != dtype:
            raise InputError(
                "The splits hold pixels of different types: save them all as uint8, or all as floats."
            )
        dtype = chunk.dtype
        file.write(chunk.tobytes())
        count += len(chunk)
    if not count:
        raise InputError("The data holds no sample that can be used.")
    file.flush()
    return (count, *chunk.shape[1:]), chunk.dtype


def _open(entry: Path) -> tuple[np.ndarray, Extras]:
    with (entry / "extras.npz").open("rb") as file, np.load(file) as stored:
        extras = dict(stored)
    shape, dtype = tuple(extras.pop("shape").tolist()), extras.pop("dtype").item()
    return np.memmap(entry / "rows.bin", dtype, "r", shape=shape), extras
