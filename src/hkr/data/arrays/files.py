"""Arrays in npz and npy files, read a chunk at a time and never unpickled."""

import math
import re
import tokenize
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hkr.data import cache, limits
from hkr.data.labels import some
from hkr.data.splits import SPLIT_NAMES, TRAIN
from hkr.errors import InputError

SUFFIXES = (".npz", ".npy")
IN_MEMORY = "The array"
_ROLES = {
    **dict.fromkeys(("x", "images", "image", "data", "inputs", "features", "signals", "arr_0"), "x"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target", "arr_1"), "y"),
    **dict.fromkeys(("id", "ids"), "ids"),
}
_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


@dataclass(frozen=True)
class Array:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: Callable[[], Iterator[np.ndarray]]

    @classmethod
    def of(cls, values: np.ndarray, name: str = IN_MEMORY) -> "Array":
        step = limits.chunk_rows(math.prod(values.shape[1:]))
        return cls(
            name,
            values.shape,
            values.dtype,
            lambda: (values[i : i + step] for i in range(0, len(values), step)),
        )

    def whole(self) -> np.ndarray:
        limits.check(math.prod(self.shape) * self.dtype.itemsize, limits.UNPACKED_BYTES, self.name, "bytes")
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *self.chunks()])

    def checked(self) -> "Array":
        """This array, if it can hold samples."""
        if self.dtype.kind not in "buif" or min(self.shape, default=0) < 1:
            raise InputError(
                f"{self.name} must hold numbers, and has the type {self.dtype} and shape {self.shape}."
            )
        limits.check(self.shape[0], limits.SAMPLES, self.name, "samples")
        limits.check(math.prod(self.shape[1:]), limits.SAMPLE_VALUES, f"A sample of {self.name}", "values")
        return self

    def finite(self, advice: str = "") -> "Array":
        """This array, whose reading stops at the first sample that is not finite."""

        def chunks() -> Iterator[np.ndarray]:
            start = 0
            for chunk in self.chunks():
                require_finite(chunk, start, self.name, advice)
                start += len(chunk)
                yield chunk

        return replace(self, chunks=chunks)

    def with_zeros_for_non_finite(self) -> tuple["Array", np.ndarray]:
        """The mended array, and a mask of the samples that were whole."""
        whole = np.concatenate([_finite_samples(chunk) for chunk in self.chunks()])
        return replace(
            self, chunks=lambda: (np.nan_to_num(c, posinf=0, neginf=0) for c in self.chunks())
        ), whole


def require_finite(chunk: np.ndarray, start: int, name: str, advice: str = "") -> None:
    if chunk.dtype.kind == "f" and not (finite := _finite_samples(chunk)).all():
        raise InputError(
            f"{name}: sample {start + finite.argmin()} holds NaN or an infinite value. {advice}".strip()
        )


def _finite_samples(chunk: np.ndarray) -> np.ndarray:
    return np.asarray(np.isfinite(chunk).reshape(len(chunk), -1).all(1))


@dataclass(frozen=True)
class Part:
    """The samples of one split, with their labels and ids if the file has them, and its other arrays."""

    x: Array
    y: Array | None = None
    ids: Array | None = None
    others: Mapping[str, Callable[[], Array]] = field(default_factory=dict)

    def labels(self) -> np.ndarray | None:
        """One a sample, also from a column or from one-hot rows."""
        if self.y is None:
            return None
        labels = self.y.whole()
        if (
            labels.ndim == 2
            and labels.shape[1] > 1
            and np.isin(labels, (0, 1)).all()
            and (labels.sum(1) == 1).all()
        ):
            labels = labels.argmax(1)
        return self._one_a_sample(self.y, labels)

    def names(self) -> np.ndarray:
        """The ids, or else the positions."""
        return self._one_a_sample(self.ids, self.ids.whole()) if self.ids else np.arange(len(self))

    def column(self, name: str) -> np.ndarray | None:
        """The other array of this name, if it has one value a sample."""
        array = self.others[name]() if name in self.others else None
        return array.whole().ravel() if array and array.shape in ((len(self),), (len(self), 1)) else None

    def __len__(self) -> int:
        return self.x.shape[0]

    def _one_a_sample(self, array: Array, values: np.ndarray) -> np.ndarray:
        if values.shape not in ((len(self),), (len(self), 1)):
            raise InputError(
                f"{array.name} has the shape {array.shape}: {len(self)} samples need one value each."
            )
        return values.ravel()


def open_parts(path: Path, label: str | None) -> dict[int, Part]:
    """The file's samples by split. Arrays that name no split are under TRAIN."""
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.suffix.lower() == ".npy":
        return {TRAIN: Part(_stored(str(path), lambda: path.open("rb")).checked())}
    with _reading(path), zipfile.ZipFile(path) as archive:
        members = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    roles = _ROLES if label is None else {w: r for w, r in _ROLES.items() if r != "y"} | {label.lower(): "y"}
    found: dict[int, dict[str, str]] = {}
    extras: defaultdict[int, dict[str, Callable[[], Array]]] = defaultdict(dict)

    def stored(member: str) -> Array:
        return _stored(f"{path} ({member})", partial(_member, path, member))

    for member in sorted(members):
        words = re.split(r"[_\-. ]", member.lower())
        split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), TRAIN)
        word = (
            member.lower() if member.lower() in roles else "_".join(w for w in words if w not in SPLIT_NAMES)
        )
        if role := roles.get(word):
            if other := found.setdefault(split, {}).get(role):
                raise InputError(f"{path} has both '{other}' and '{member}': keep one of them.")
            found[split][role] = member
        else:
            extras[split][word] = partial(stored, member)
    known = {member for part in found.values() for member in part.values()}
    if len(others := [m for m in members if m not in known]) == 1 and set(found) <= {TRAIN}:
        found.setdefault(TRAIN, {}).setdefault("x", others[0])
    if not found or any("x" not in part for part in found.values()):
        raise InputError(
            f"{path} needs its samples in an array named x, and has {some(members) or 'no array'}."
        )
    if label is not None and not any("y" in part for part in found.values()):
        raise InputError(f"{path} has no array '{label}', only {some(members)}.")
    parts = {}
    for split, part in sorted(found.items()):
        arrays = {role: stored(member) for role, member in part.items()}
        parts[split] = Part(arrays["x"].checked(), arrays.get("y"), arrays.get("ids"), extras[split])
    return parts


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        yield file


@contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{name} is damaged or is no NumPy file: {' '.join(str(error).split())[:100]}"
        ) from None


def _stored(name: str, opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> Array:
    with _reading(name), opened() as file:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, fortran_order, dtype = read_header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise InputError(
            f"{name} holds Python objects, which are never unpickled: save it as numbers or as str."
        )
    shape = shape or (1,)

    def pieces(total: int, piece_shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        step = limits.chunk_rows(math.prod(piece_shape))
        with _reading(name), opened() as file:
            file.read(offset)
            for start in range(0, total, step):
                size = (min(step, total - start), *piece_shape)
                yield np.frombuffer(file.read(math.prod(size) * dtype.itemsize), dtype).reshape(size)

    def by_columns() -> Iterator[np.ndarray]:
        # No sample is contiguous in the file, so it is unpacked to the disk first.
        cache.require_space(math.prod(shape) * dtype.itemsize, name)
        return Array.of(cache.spool(pieces(math.prod(shape), ())).reshape(shape, order="F")).chunks()

    return Array(name, shape, dtype, by_columns if fortran_order else partial(pieces, shape[0], shape[1:]))
