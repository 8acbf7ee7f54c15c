"""The life of a run folder: claimed by one process, filled, then sealed with checksums."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from hkr import replacing
from hkr.errors import InputError
from hkr.files import partial_files, write_text

OUTPUTS = Path("outputs")
CONFIG = "config.yaml"
MODEL = "model.json"
WEIGHTS = "model.safetensors"
METRICS = "metrics.json"
SPLITS = "splits.json"
BASELINE = "baseline.safetensors"
CHECKPOINT = "last.ckpt"
SEAL = "checksums.json"

_UNFINISHED = ".lock"
_REQUIRED = (CONFIG, MODEL, WEIGHTS, METRICS)
_SEALED = (*_REQUIRED, SPLITS, BASELINE)
_TABLES = ("predictions", "baseline", "history", "selection", "attacks", "levels", "points")
_FIGURES = ("certified_accuracy", "scores", "robustness", "levels", "training")
# Any other file in the folder is the user's.
_PRODUCTS = (
    *(SEAL, CHECKPOINT, *_SEALED, "report.html"),
    *(f"{name}.csv" for name in _TABLES),
    *(f"figures/{name}.png" for name in _FIGURES),
)


def is_finished(folder: Path) -> bool:
    return (folder / SEAL).is_file()


def refuse_inside_finished(path: Path) -> None:
    with suppress(FileNotFoundError):
        path.stat()  # A path below a file, or through a circle of links, fails here and not after the work.
    for parent in path.resolve().parents:
        if is_finished(parent) and (parent / MODEL).exists():
            raise InputError(f"out={path} lies inside the finished run {parent}, which no command changes.")


def working_folder(folder: Path) -> Path:
    """Where a run for `folder` trains: the folder itself, or a draft while it holds a finished run."""
    return replacing.draft_folder(folder) if is_finished(folder) else folder


def new_name(stem: str, suffix: str = "") -> Path:
    """A path under outputs/, named for the present time. A random part sets simultaneous commands apart."""
    return OUTPUTS.absolute() / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(3)}_{stem}{suffix}"


def create_new(stem: str) -> Path:
    """Create a folder under outputs/ that no other process can have been given."""
    OUTPUTS.resolve().mkdir(parents=True, exist_ok=True)
    (folder := new_name(stem)).mkdir()
    return folder


def data_paths(config: Mapping[str, Any]) -> list[Path]:
    """The user's own files and folders that a run's config reads."""
    paths = (value for key, value in config.get("data", {}).items() if key.endswith("path"))
    return [Path(path).expanduser() for path in paths if isinstance(path, str | Path)]


def check_usable(folder: Path, *, resume: bool, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder in which a run would destroy its `inputs`, or what the user has not given up."""
    refuse_inside_finished(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={folder} is a file; a run needs a folder.")
    replacing.refuse_inside_inputs(folder, inputs := list(inputs))
    replacing.refuse_to_replace_inputs(folder, (folder / name for name in _PRODUCTS), inputs)
    replacing.finish_publishing(folder, _PRODUCTS)
    if all(path.name == _UNFINISHED for path in replacing.content(folder)):
        return
    if not (is_finished(folder) or (folder / _UNFINISHED).exists()):
        raise InputError(f"out={folder} holds files that are not a run's. Choose a new or empty folder.")
    if not (resume or overwrite):
        state = (
            "a finished run. Choose another" if is_finished(folder) else "an unfinished run. Add resume=true"
        )
        raise InputError(f"out={folder} holds {state}, or add overwrite=true to replace it.")


@contextmanager
def writing_run(folder: Path, config: Mapping[str, Any], *, resume: bool, overwrite: bool) -> Iterator[Path]:
    """Hold `folder` for one run, and yield its `working_folder`, in which to write every file.

    The run is sealed only if the block succeeds. Until then, a finished run in `folder` stays as it is.
    """
    with replacing.sole_writer(folder):
        work = working_folder(folder)
        check_usable(folder, resume=resume and (work == folder or work.exists()), overwrite=overwrite)
        work.mkdir(parents=True, exist_ok=True)
        (work / _UNFINISHED).touch()
        for name in () if resume else _PRODUCTS:
            (work / name).unlink(missing_ok=True)
        write_text(work / CONFIG, yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True))
        yield work
        sealed = [name for name in _SEALED if name in _REQUIRED or (work / name).exists()]
        write_json(work / SEAL, {name: checksum(work / name) for name in sealed})
        for leftover in (work / _UNFINISHED, *partial_files(work)):
            leftover.unlink(missing_ok=True)
        if work != folder:
            replacing.publish_draft(folder, _PRODUCTS)


def verify(folder: Path) -> None:
    """Refuse a folder that is unfinished, or whose sealed files have changed."""
    if not folder.is_dir():
        raise InputError(f"There is no run folder at {folder}.")
    replacing.finish_publishing(folder, _PRODUCTS)
    if not is_finished(folder):
        if (folder / _UNFINISHED).exists():
            raise InputError(f"The run in {folder} is unfinished. Repeat its command with resume=true.")
        raise InputError(f"{folder} is not a whole run folder: it has no {SEAL}.")
    checksums = read_mapping(folder / SEAL)
    for name in _SEALED:
        if not (name in _REQUIRED or name in checksums):
            continue
        if not (folder / name).is_file():
            raise InputError(f"The run in {folder} has lost its {name}.")
        if checksums.get(name) != checksum(folder / name):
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


def checksum(path: Path) -> str:
    # Text is hashed with its line ends evened out, which git changes between systems.
    content = path.read_bytes()
    is_text = path.suffix in (".json", ".yaml", ".csv")
    return hashlib.sha256(content.replace(b"\r\n", b"\n") if is_text else content).hexdigest()
