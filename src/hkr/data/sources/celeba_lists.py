"""CelebA's attribute and split lists, in the official text form and in Kaggle's CSV."""

from collections.abc import Iterator
from pathlib import Path

from hkr.data import limits
from hkr.errors import InputError

_SIGNS = {"1": True, "-1": False, "0": False}


def read_attributes(path: Path, wanted: tuple[str, ...]) -> dict[str, tuple[bool, ...]]:
    """Each image's values of the wanted attributes."""
    rows = _rows(path)
    _, header = next(rows, (0, []))
    if len(header) == 1 and header[0].isdigit():  # the count, which copies often lack
        _, header = next(rows, (0, []))
    names = [name.lower() for name in header if name.lower() != "image_id"]
    if absent := [name for name in wanted if name.lower() not in names]:
        raise InputError(f"{path} is not CelebA's attribute list: its header lacks {', '.join(absent)}.")
    columns = [1 + names.index(name.lower()) for name in wanted]
    attributes = {}
    for line, cells in rows:
        if len(cells) != 1 + len(names) or any(cells[column] not in _SIGNS for column in columns):
            raise InputError(f"{path}, line {line}: expected a file name and {len(names)} values of 1 or -1.")
        attributes[cells[0]] = tuple(_SIGNS[cells[column]] for column in columns)
    return attributes


def read_partition(path: Path) -> dict[str, int]:
    """Each image's split: 0 for training, 1 for validation, 2 for test."""
    partition = {}
    for line, cells in _rows(path):
        if cells[0].lower() == "image_id":
            continue
        if len(cells) != 2 or cells[1] not in ("0", "1", "2"):
            raise InputError(f"{path}, line {line}: expected a file name and a split of 0, 1 or 2.")
        partition[cells[0]] = int(cells[1])
    return partition


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    limits.check(path.stat().st_size, 100_000_000, path, "bytes")  # the full list has 27 MB
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line, text in enumerate(file, 1):
            if cells := text.replace(",", " ").replace('"', "").split(maxsplit=1_000):
                yield line, cells
