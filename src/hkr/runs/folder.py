"""The life of a run folder: claimed by one process, filled, then sealed with checksums."""

import hashlib
import itertools
import json
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from hkr.errors import InputError
from hkr.files import PARTIAL_PREFIX, write_text

OUTPUTS = Path("outputs")
CONFIG = "config.yaml"
MODEL = "model.json"
WEIGHTS = "model.safetensors"
METRICS = "metrics.json"
CHECKPOINT = "last.ckpt"
SEAL = "checksums.json"

_LOCK = ".lock"
_SEALED = (CONFIG, MODEL, WEIGHTS, METRICS)
_TABLES = ("predictions", "baseline", "history", "attacks", "levels", "points")
# The seal comes first, so that a folder whose clearing is cut short does not look finished.
_PRODUCTS = (SEAL, CHECKPOINT, MODEL, WEIGHTS, METRICS, "report.html", *(f"{name}.csv" for name in _TABLES))


def is_finished(folder: Path) -> bool:
    return (folder / SEAL).is_file()


def refuse_inside_finished(path: Path) -> None:
    for parent in path.resolve().parents:
        if is_finished(parent) and (parent / MODEL).exists():
            raise InputError(f"out={path} lies inside the finished run {parent}, which no command changes.")


def new_names(stem: str, suffix: str = "") -> Iterator[Path]:
    """Unused paths under outputs/, named for the present time."""
    name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{stem}"
    paths = (OUTPUTS.absolute() / f"{name}{f'_{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
    return (path for path in paths if not path.exists())


def create_new(stem: str) -> Path:
    """Create a folder under outputs/ that no other process can have been given."""
    names = new_names(stem)
    while True:
        with suppress(FileExistsError):
            folder = next(names)
            folder.parent.resolve().mkdir(parents=True, exist_ok=True)
            folder.mkdir()
            return folder


def check_usable(folder: Path, *, resume: bool, overwrite: bool) -> None:
    """Refuse a folder in which a run would destroy something that the user has not given up."""
    refuse_inside_finished(folder)
    if folder.is_file():
        raise InputError(f"out={folder} is a file; a run needs a folder.")
    content = [p for p in folder.glob("*") if p.name != _LOCK and not p.name.startswith(PARTIAL_PREFIX)]
    if not content:
        return
    if not (is_finished(folder) or (folder / _LOCK).exists()):
        raise InputError(f"out={folder} holds files that are not a run's. Choose a new or empty folder.")
    if not (resume or overwrite):
        state = (
            "a finished run. Choose another" if is_finished(folder) else "an unfinished run. Add resume=true"
        )
        raise InputError(f"out={folder} holds {state}, or add overwrite=true to replace it.")


@contextmanager
def claim(folder: Path, config: Mapping[str, Any], *, resume: bool, overwrite: bool) -> Iterator[None]:
    """Hold the folder for one run. It is sealed as finished only if the block succeeds."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _LOCK).open("a"):
        pass  # Marks the folder as an unfinished run's, also while nobody holds the lock.
    lock = filelock.FileLock(folder / f"{PARTIAL_PREFIX}lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is training in {folder}.") from None
    try:
        check_usable(folder, resume=resume and not is_finished(folder), overwrite=overwrite)
        if not resume:
            for name in _PRODUCTS:
                (folder / name).unlink(missing_ok=True)
            shutil.rmtree(folder / "figures", ignore_errors=True)
        write_text(folder / CONFIG, yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True))
        yield
        write_json(folder / SEAL, {name: _checksum(folder / name) for name in _SEALED})
        for leftover in (folder / _LOCK, *folder.rglob(f"{PARTIAL_PREFIX}*")):
            leftover.unlink(missing_ok=True)
    finally:
        lock.release()


def verify(folder: Path) -> None:
    """Refuse a folder that is unfinished, or whose model, config or metrics changed since it was sealed."""
    if not folder.is_dir():
        raise InputError(f"There is no run folder at {folder}.")
    if not is_finished(folder):
        if (folder / _LOCK).exists():
            raise InputError(f"The run in {folder} is unfinished. Repeat its command with resume=true.")
        raise InputError(f"{folder} is not a whole run folder: it has no {SEAL}.")
    checksums = read_mapping(folder / SEAL)
    for name in _SEALED:
        if not (folder / name).is_file():
            raise InputError(f"The run in {folder} has lost its {name}.")
        if checksums.get(name) != _checksum(folder / name):
            raise InputError(f"{folder / name} was cut short or edited after the run finished.")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_mapping(path: Path) -> dict[str, Any]:
    """A JSON or YAML file of a run folder."""
    parse = json.loads if path.suffix == ".json" else yaml.safe_load
    try:
        content = parse(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} cannot be read: it does not hold keys and values.")
    return content


def _checksum(path: Path) -> str:
    # Text is hashed with its line ends evened out, which git changes between systems.
    content = path.read_bytes()
    return hashlib.sha256(content if path.name == WEIGHTS else content.replace(b"\r\n", b"\n")).hexdigest()
