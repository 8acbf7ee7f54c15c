"""Replace the results in a folder only once their successor is whole, and never an input.

A successor is written in a hidden draft folder. One rename declares it whole, and its files then move into
place. If that is cut short, whoever opens the folder next completes it.
"""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hkr.errors import InputError
from hkr.files import PARTIAL_PREFIX, write_text

_DRAFT = f"{PARTIAL_PREFIX}draft"
_WHOLE = f"{PARTIAL_PREFIX}whole"
_LOCK = f"{PARTIAL_PREFIX}lock"
_STALE = "stale.txt"


def draft_folder(folder: Path) -> Path:
    """Where the successor of `folder` is written. It has the same name, which reports show."""
    return folder / _DRAFT / "new" / folder.resolve().name


def discard_draft(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder / _DRAFT)


def publish_draft(folder: Path, results: Sequence[str]) -> None:
    """Move the draft's files into `folder`, and remove those `results` that the draft lacks."""
    draft = draft_folder(folder)
    written = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
    write_text(folder / _DRAFT / _STALE, "\n".join(name for name in results if name not in written))
    (folder / _DRAFT).replace(folder / _WHOLE)
    finish_publishing(folder, [*results, *written])


def finish_publishing(folder: Path, results: Sequence[str]) -> None:
    """Put a whole successor in place, if one waits.

    The folder may come from a stranger, so nothing is touched but `results`, and nothing fetched by a link.
    """
    whole = folder.resolve() / _WHOLE
    if (whole / _STALE).is_file():
        stale = (whole / _STALE).read_text(encoding="utf-8", errors="replace").splitlines()
        try:
            for name in results:
                if name in stale:
                    (folder / name).unlink(missing_ok=True)
                for source in whole.glob(f"new/*/{glob.escape(name)}"):
                    if source.resolve() == source:
                        _move(source, folder / name)
        except PermissionError as error:
            raise InputError(
                f"The new results wait in {whole}, and the next command on {folder} puts them in place: "
                f"{error}. Close that file if another program has it open."
            ) from None
    shutil.rmtree(whole, ignore_errors=True)


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # Another process that opened the folder has moved it.
        source.replace(destination)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Create `folder` if need be, and keep other commands from writing in it."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is writing in {folder}.") from None
    try:
        yield
    finally:
        lock.release()  # first, since Windows deletes no open file
        with suppress(OSError):
            (folder / _LOCK).unlink()


def content(folder: Path) -> list[Path]:
    """What a folder holds, apart from the traces of writes that were cut short."""
    return [path for path in folder.glob("*") if not path.name.startswith(PARTIAL_PREFIX)]


def refuse_to_replace_inputs(out: Path, targets: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse if a target is an input, or a file in an input folder, under any name or link."""
    at_risk = {_identity(target) for target in targets if target.exists()}
    for source in filter(None, inputs) if at_risk else ():
        for path in _files_of(source):
            if path.exists() and _identity(path) in at_risk:
                raise InputError(f"out={out} would replace the input {path}. Choose another.")


def refuse_inside_inputs(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a folder of results within an input folder, where its figures would be read as samples."""
    enclosing = {_identity(path) for path in (out.resolve(), *out.resolve().parents) if path.exists()}
    for source in filter(None, inputs):
        if source.is_dir() and _identity(source) in enclosing:
            raise InputError(f"out={out} lies in the input folder {source}. Choose one outside it.")


def _files_of(source: Path) -> Iterator[Path]:
    yield source
    seen = set()
    for parent, folders, files in os.walk(source, followlinks=True):
        if (identity := _identity(Path(parent))) in seen:  # Links can form a circle.
            folders.clear()
        seen.add(identity)
        yield from (Path(parent, name) for name in files)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
