"""The `flags` of each sample, and the stop for input that is mostly unlike the training data."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from hkr.data import quantities
from hkr.data.labels import some
from hkr.data.preprocessing import Preprocessing
from hkr.data.tables.preprocessing import TablePreprocessing
from hkr.errors import InputError

FAR = "far outside the training range"
FILLED = "filled in"
UNKNOWN = "unknown category"
UNREADABLE = "unreadable"

SAMPLES_TO_STOP = 20
_NAMED_IN_A_FLAG = 5


@dataclass
class Findings:
    """Counts of samples: `seen` and `strayed` by quantity or column, and `flagged` by cause."""

    seen: Counter[str] = field(default_factory=Counter)
    strayed: Counter[str] = field(default_factory=Counter)
    flagged: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Findings") -> None:
        self.seen.update(other.seen)
        self.strayed.update(other.strayed)
        self.flagged.update(other.flagged)

    def mostly_strayed(self) -> list[str]:
        """The worst first."""
        shares = {name: self.strayed[name] / n for name, n in self.seen.items() if n >= SAMPLES_TO_STOP}
        return sorted((name for name in shares if shares[name] > 0.5), key=lambda name: -shares[name])

    def stop_if_out_of_range(self, preprocessing: Preprocessing) -> None:
        if not (names := self.mostly_strayed()):
            return
        name, *others = names
        if not isinstance(preprocessing, TablePreprocessing):
            is_image = len(preprocessing.shape) == 3
            fault = f"The {'images' if is_image else 'samples'}' {name} is outside the training range"
            causes = "another bit depth or scale, or inverted pixels" if is_image else "another unit or order"
        elif name in quantities.names(preprocessing):
            fault, causes = (
                f"Column '{name}' is outside the training range",
                "another unit or swapped columns",
            )
        else:
            fault, causes = f"Column '{name}' has an unknown category", "other spellings or swapped columns"
        also = f" Out of range too: {some(others)}." if others else ""
        raise InputError(
            f"{fault} in {self.strayed[name]:,} of {self.seen[name]:,} samples.{also} Look for {causes}. "
            "To go on all the same, add allow_out_of_range=true."
        )


@dataclass(frozen=True)
class Inspection:
    flags: np.ndarray
    outliers: np.ndarray
    findings: Findings


def inspect(inputs: np.ndarray, preprocessing: Preprocessing, faults: np.ndarray) -> Inspection:
    """Compare network inputs with the training data. `faults` names what was unreadable in each, or is ""."""
    readable = faults == ""
    flags, outliers, findings = np.full(len(inputs), "", object), np.zeros(len(inputs), bool), Findings()

    def flag(cause: str, marks: np.ndarray, names: list[str]) -> np.ndarray:
        marked = marks.any(1) & readable
        patterns, which = np.unique(marks[marked], axis=0, return_inverse=True)
        texts = [f"{cause}: {_listed([names[i] for i in np.flatnonzero(row)])}" for row in patterns]
        separators = np.where(flags[marked] == "", "", "; ").astype(object)
        flags[marked] += separators + np.array(texts, object)[which.ravel()]
        findings.flagged[cause] += int(marked.sum())
        return marked

    def count(seen: np.ndarray, strayed: np.ndarray, names: list[str]) -> None:
        findings.seen.update(dict(zip(names, seen[readable].sum(0).tolist(), strict=True)))
        findings.strayed.update(dict(zip(names, strayed[readable].sum(0).tolist(), strict=True)))

    names = quantities.names(preprocessing)
    ranges = preprocessing.ranges
    if names and ranges:
        values = quantities.measure(inputs, preprocessing)
        outliers = flag(FAR, ranges.far.outside(values), names)
        count(ranges.usual.telling(values), ranges.usual.outside(values), names)
        flag(FILLED, np.isnan(values), names)
    if isinstance(preprocessing, TablePreprocessing) and preprocessing.categorical:
        names = [feature.name for feature in preprocessing.categorical]
        unknown = quantities.unknown_categories(inputs, preprocessing)
        flag(UNKNOWN, unknown, names)
        if ranges:
            count(np.ones_like(unknown), unknown & ~np.isin(names, ranges.open_ended), names)
    flags[~readable] = f"{UNREADABLE}: " + faults[~readable]
    findings.flagged[UNREADABLE] += int((~readable).sum())
    return Inspection(flags, outliers, findings)


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMED_IN_A_FLAG
    return ", ".join(names[:_NAMED_IN_A_FLAG]) + f" and {more:,} more" * (more > 0)
