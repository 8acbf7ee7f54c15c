"""Names that match whatever their case and spacing, and labels as class indices."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from hkr.data import limits

_WHOLE = re.compile(r"(-?\d+)[.,]00?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def tidy(name: str) -> str:
    """A name as it is shown: without stray spaces, and 1.0 as 1."""
    name = " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").replace("\u200b", "").split())
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def key(name: str) -> str:
    """Equal for two spellings of one name."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def some(names: Sequence[object], shown: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(repr(str(name)) for name in names[:shown]) + more


class Labels:
    """Collects labels a chunk at a time. An empty one gets the index -1."""

    def __init__(self, subject: object) -> None:
        self._subject = subject
        self._codes = {"": -1}
        self._spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._chunks: list[np.ndarray] = []

    def add(self, names: Sequence[str], which: np.ndarray) -> None:
        """Add the labels `names[i] for i in which`."""
        codes = []
        for name, count in zip(names, np.bincount(which, minlength=len(names)).tolist(), strict=True):
            codes.append(self._codes.setdefault(key(name), len(self._codes) - 1))
            self._spellings[key(name)][tidy(name)] += count
        limits.check(len(self._codes) - 1, limits.CLASSES, self._subject, "classes")
        self._chunks.append(np.array(codes, np.int64)[which])

    def finish(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """The indices, and each class's commonest spelling: numbers in order, then words."""
        keys = sorted(
            filter(None, self._codes), key=lambda k: (float(k) if _NUMBER.fullmatch(k) else np.inf, k)
        )
        index_of_code = np.full(len(keys) + 1, -1)
        index_of_code[[self._codes[k] for k in keys]] = np.arange(len(keys))
        return index_of_code[np.concatenate(self._chunks)], tuple(
            self._spellings[k].most_common(1)[0][0] for k in keys
        )


def distinct(labels: np.ndarray | Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The different labels as text, and which of them each sample has. NaN is an empty label."""
    values, which = np.unique(labels, return_inverse=True)
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "replace")
    return ["" if value != value else str(value) for value in values], which


def match(names: Sequence[str], which: np.ndarray, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Labels as indices into a model's classes, -1 for any other, and as text."""
    index_of = {key(name): index for index, name in enumerate(classes)}
    indices = [index_of.get(key(name), -1) for name in names]
    shown = [classes[index] if index >= 0 else tidy(name) for name, index in zip(names, indices, strict=True)]
    return np.array(indices, np.int64)[which], np.array(shown, object)[which]
