"""Rows that belong together: those of one patient, say, and copies."""

import re
from collections.abc import Sequence

import numpy as np

from hkr.data.copies import Copies, row_digests
from hkr.data.labels import key
from hkr.data.splits import Column
from hkr.data.tables.columns import ID_NAME, Columns
from hkr.data.tables.numbers import EMPTY
from hkr.data.tables.whole import WholeTable

_STUDIED = ("patient", "pat", "subject", "subj", "participant", "proband")
_WHO = "|".join(_STUDIED) + (
    "|person|individual|customer|client|user|member|student|employee"
    "|account|household|family|animal|mouse|speaker|driver|player|donor|specimen|case|session|recording|mrn"
)
_WHO_NAME = re.compile(rf"({_WHO})[\W_]*(id|no|nr|nbr|num|number|code|key|name|ref)?\W*|[ps]id")
_CAMEL_ID = re.compile(r"[a-z](ID|Id)$")
_FRACTION = re.compile(r"(^| )-?\d*[.,]\d*[1-9]\d*($| )")
_FEWEST_GROUPS = 20
_CACHED_VALUES = 1 << 16  # pieces that fit the processor's cache hash twice as fast
_COLUMNS_COMPARED = 20


def read_groups(table: WholeTable, name: str) -> Column:
    """A number for each value, and -1 for an empty cell."""
    cells, which = table.text(name)
    codes = dict.fromkeys(EMPTY, -1)
    numbers = [codes.setdefault(key(cell), len(codes) - len(EMPTY)) for cell in cells]
    return Column(name, np.array(numbers)[which])


def find_groups(table: WholeTable, names: Sequence[str]) -> Column | None:
    """A column that is named as an identifier, and repeats. Of several: a person's, then the coarsest."""
    found = []
    for name in names:
        who, named_id = _WHO_NAME.fullmatch(key(name)), ID_NAME.search(key(name)) or _CAMEL_ID.search(name)
        if not (who or named_id) or table.never_repeats(name):
            continue
        if _FRACTION.search(first := " ".join(table.text(name, 100).values)):
            continue
        groups = read_groups(table, name)
        sizes = np.bincount(groups.values[groups.values >= 0])
        # "subject" may hold a few school subjects, "region id" a few regions, and "account" a balance.
        coded = who and (who[2] or any(map(str.isdigit, first)))
        fewest = _FEWEST_GROUPS if not (who and coded) else 5 if who[2] or who[1] in _STUDIED else 10
        if (
            len(sizes) >= fewest
            and 1 < sizes.max() <= len(table) / 4
            and (named_id or (who and who[2]) or sizes.mean() >= 1.5)
        ):
            found.append((not who, len(sizes), groups))
    return min(found, key=lambda candidate: candidate[:2])[2] if found else None


def find_lookalikes(columns: Columns, among_numbers: bool) -> str | None:
    """A column of text or whole numbers whose many small groups are each alike in most numeric columns."""
    numeric = [name for name in columns.values if name not in columns.categories][:_COLUMNS_COMPARED]
    codes = [name for name in numeric if among_numbers and not (columns.values[name][:100] % 1).any()]
    for name in (*columns.categories, *codes):
        others, values = [other for other in numeric if other != name], columns.values[name]
        if name in columns.forced or len(others) < 2 or not np.ptp(values) + 1 >= columns.rows / 100:
            continue
        _, which, sizes = np.unique(values, return_inverse=True, return_counts=True)
        if len(sizes) < _FEWEST_GROUPS or not 1.5 <= sizes.mean() <= 100 or sizes.max() > columns.rows / 10:
            continue
        if _are_alike([columns.values[other] for other in others], which, name in codes):
            # Copies are alike whatever column groups them.
            digests = row_digests(columns.matrix(_compared_for_copies(columns), slice(None)).T)
            distinct = np.unique(digests, return_index=True)[1]
            if _are_alike([columns.values[o][distinct] for o in others], which[distinct], name in codes):
                return name
    return None


def _are_alike(compared: list[np.ndarray], groups: np.ndarray, ordered: bool) -> bool:
    """Neighbours among `ordered` groups must differ: those of an age, say, are alike too."""
    alike = [
        (share := _share_within(values, groups)) < 0.5
        and not (ordered and _share_within(values, groups // 4) < share + 0.25)
        for values in compared
    ]
    return sum(alike) > len(alike) / 2


def _share_within(values: np.ndarray, groups: np.ndarray) -> float:
    """The variance within the groups as a share of the whole, both without bias."""
    values, groups = values[~np.isnan(values)], groups[~np.isnan(values)]
    sizes = np.bincount(groups)
    freedom = len(values) - np.count_nonzero(sizes)
    if not freedom or not (variance := values.var(ddof=1)):
        return 1.0
    means = np.bincount(groups, values) / np.maximum(sizes, 1)
    return float(np.square(values - means[groups]).sum() / freedom / variance)


def find_copies(columns: Columns) -> Copies | None:
    """Of the rows' features."""
    names = _compared_for_copies(columns)
    copies, step = Copies(), max(256, _CACHED_VALUES // max(1, len(names)))
    for start in range(0, columns.rows if names else 0, step):
        copies.add(columns.matrix(names, slice(start, start + step)).T)
    return copies if names else None


def _compared_for_copies(columns: Columns) -> list[str]:
    """Free text is no feature, and would hide copies."""
    return [name for name in columns.values if len(columns.categories.get(name, ())) <= columns.rows / 2]
