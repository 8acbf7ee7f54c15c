"""Names that match whatever their case and spacing, and labels as class indices."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from hkr.data import limits
from hkr.errors import InputError
from hkr.files import escaped

Case = Literal["keep", "ignore"] | None

# A missing label as R, SAS, databases and spreadsheets write it. In exactly this case: Na is sodium.
GAPS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N", ".")
SYNONYMS = {"true": "1", "false": "0", "1": "true", "0": "false"}

_CODE = re.compile(r".{1,2}|((\w)/?\2)+")  # short, or pairs of alleles
_ANSWERS = {"y", "n", "no", "ja", "si", "ok", "m", "f", "t", "na"}
_WHOLE = re.compile(r"(-?\d+)[.,]00?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def tidy(name: str) -> str:
    """A name as it is shown: without stray spaces, and 1.0 as 1."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).replace("\ufeff", "").replace("\u200b", "")
    name = " ".join(name.split())
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def key(name: str) -> str:
    """Equal for two spellings of one name."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def some(names: Sequence[object], shown: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(repr(str(name)) for name in names[:shown]) + more


def case_matters(counts: Mapping[str, int], case: Case = None) -> bool:
    """Whether names differ by case on purpose, as AA, Aa and aa do, and not by habit, as Yes and YES do."""
    spellings = defaultdict(list)
    for name in counts:
        spellings[key(name)].append(name)
    if case is not None:
        return case == "keep" and len(spellings) < len(counts)
    codes = []
    for folded, names in spellings.items():
        common = [name for name in names if counts[name] >= max(3, max(map(counts.__getitem__, names)) / 50)]
        if len(common) > 1 and folded not in _ANSWERS:
            habits = {folded, folded.upper(), folded.title(), folded.capitalize()}
            codes.append(bool(_CODE.fullmatch(folded)) or len(set(common) - habits) > 1)
    return bool(codes) and all(codes)


class Labels:
    """Collects labels a chunk at a time. An empty one, or one of `gaps`, gets the index -1."""

    def __init__(self, subject: object, case: Case = None, gaps: Collection[str] = ()) -> None:
        self._subject, self._case = subject, case
        self._codes = dict.fromkeys(("", *gaps), -1)
        self._counts: Counter[str] = Counter()
        self._chunks: list[np.ndarray] = []
        self.merged: list[str] = []  # after `finish`, the spellings that share a class with another

    def add(self, names: Sequence[str], which: np.ndarray) -> None:
        """Add the labels `names[i] for i in which`."""
        codes = np.full(len(names), -1)
        counts = np.bincount(which, minlength=len(names))
        for index in np.flatnonzero(counts).tolist():
            codes[index] = self._codes.setdefault(name := tidy(names[index]), len(self._counts))
            if codes[index] >= 0:
                self._counts[name] += int(counts[index])
        if (
            len(self._counts) > limits.CLASSES
            and (different := len(set(map(key, self._counts)))) > limits.CLASSES
        ):
            raise InputError(
                f"{self._subject} has {different:,} classes, past the limit of {limits.CLASSES:,}. "
                "If it is a measurement, sort it into a few bands first."
            )
        self._chunks.append(codes[which])

    def finish(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """The indices, and each class's commonest spelling: numbers in order, then words."""
        fold = tidy if case_matters(self._counts, self._case) else key
        shown = {fold(name): name for name, _ in reversed(self._counts.most_common())}
        order = sorted(shown, key=lambda k: (float(k) if _NUMBER.fullmatch(k) else np.inf, key(k), k))
        index_of = {name: index for index, name in enumerate(order)}
        indices = [index_of[fold(name)] for name in self._counts]
        spellings = Counter(indices)
        self.merged = sorted(
            (n for n, i in zip(self._counts, indices, strict=True) if spellings[i] > 1), key=key
        )
        return np.array([*indices, -1])[np.concatenate(self._chunks)], tuple(shown[name] for name in order)


def refuse_slips(classes: Sequence[str], column: str) -> None:
    """Refuse two classes such as "well" and "well.", of which one is surely a slip of the hand."""
    for name in classes:
        if (bare := name.rstrip(".,;")) != name and key(bare) in map(key, classes):
            raise InputError(
                f"The labels '{bare}' and '{name}' differ only in a final mark: correct one, "
                f"or list '{column}' in data.categorical to keep both."
            )


def distinct(labels: np.ndarray | Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The different labels as text, and which of them each sample has. NaN is an empty label."""
    values, which = np.unique(labels, return_inverse=True)
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "replace")
    return ["" if value != value else str(value) for value in values], which


def match(names: Sequence[str], which: np.ndarray, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Labels as indices into a model's classes, -1 for any other, and as text."""
    exact = {name: index for index, name in enumerate(classes)}
    keys = Counter(map(key, classes))
    folded = {key(name): index for name, index in exact.items() if keys[key(name)] == 1}
    exact = {escaped(name): index for name, index in exact.items()} | exact  # as in the files that hkr writes
    names = [name if name in exact else tidy(name) for name in names]
    indices = [exact.get(n, folded.get(key(n), folded.get(SYNONYMS.get(key(n), ""), -1))) for n in names]
    shown = [
        classes[index] if index >= 0 else "" if name in GAPS else name
        for name, index in zip(names, indices, strict=True)
    ]
    return np.array(indices, np.int64)[which], np.array(shown, object)[which]
