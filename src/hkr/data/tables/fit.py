"""Fitting a table's features to its typed columns."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from hkr.data import limits
from hkr.data.labels import Case, case_matters, key, some, tidy
from hkr.data.tables.columns import Columns
from hkr.data.tables.encode import category
from hkr.data.tables.preprocessing import CategoricalFeature, NumericFeature, TablePreprocessing
from hkr.errors import InputError

# Text that fewer rows hold may identify a person, and teaches little.
FEWEST_ROWS = 5
# By default the one-hot inputs of all rows stay within this many values.
_ONE_HOT_VALUES = 1 << 30


def fit_features(
    columns: Columns,
    training: np.ndarray | slice = slice(None),
    *,
    case: Case = None,
    max_categories: int | None = None,
    fewest_rows: int = FEWEST_ROWS,
    missing: Collection[str] = (),
) -> tuple[TablePreprocessing, list[str]]:
    """The features, with statistics from the `training` rows, and sentences for the user.

    >>> preprocessing, notes = fit_features(typed_columns(table, ["age", "town"]), np.arange(80))
    """
    left_out = {kind: list(names) for kind, names in columns.left_out.items()}
    numeric, categorical, notes = [], [], []
    share = min(_ONE_HOT_VALUES // columns.rows, limits.TABLE_COLUMNS // 2)
    crowded = sum(len(cells) > 100 for cells in columns.categories.values())
    cap = max_categories or max(100, share // max(1, crowded))
    feature: NumericFeature | CategoricalFeature | str
    for name, values in columns.values.items():
        if name in columns.categories:
            feature, remarks = _categorical(columns, name, training, case, cap, fewest_rows, missing)
            notes += remarks
        else:
            feature = _numeric(name, values, training, columns.units.get(name, ""))
        if isinstance(feature, str):
            left_out.setdefault(feature, []).append(name)
        elif isinstance(feature, NumericFeature):
            numeric.append(feature.model_copy(update={"percent": name in columns.in_percent}))
        else:
            categorical.append(feature)
    notes += [f"Columns left out as {kind}: {some(names)}." for kind, names in left_out.items()]
    if categorical:
        notes.append(f"Columns read as categories: {some([feature.name for feature in categorical])}.")
    if gaps := [feature.name for feature in numeric if feature.gaps]:
        notes.append(f"Empty cells take the training mean in {some(gaps)}.")
    if not numeric and not categorical:
        raise InputError(" ".join([f"{columns.subject} has no column to learn from.", *notes]))
    fitted = TablePreprocessing(
        numeric=tuple(numeric), categorical=tuple(categorical), id_column=columns.id_column
    )
    limits.check(fitted.shape[0], limits.TABLE_COLUMNS, f"{columns.subject}, encoded,", "columns")
    return fitted, notes


def _numeric(name: str, values: np.ndarray, training: np.ndarray | slice, unit: str) -> NumericFeature | str:
    """The feature, or why there is none."""
    gaps, seen = bool(np.isnan(values).any()), values[training]
    seen = seen[~np.isnan(seen)] if gaps else seen
    low, high = seen.min(initial=np.inf), seen.max(initial=-np.inf)
    if len(seen) and max(high, -low) > 1e140:
        raise InputError(f"Column '{name}' holds numbers past 1e140, which are too large to standardise.")
    if low >= high or not (scale := seen.std()):
        return "constant"
    whole = bool(low % 1 == 0 and (seen == np.rint(seen)).all())
    return NumericFeature(
        name=name, mean=seen.mean(), scale=scale, gaps=gaps, low=low, high=high, whole=whole, unit=unit
    )


def _categorical(
    columns: Columns,
    name: str,
    training: np.ndarray | slice,
    case: Case,
    cap: int,
    fewest_rows: int,
    missing: Collection[str],
) -> tuple[CategoricalFeature | str, list[str]]:
    """The feature or why there is none, and notes. They quote only text that is common enough to store."""
    cells, which = columns.categories[name], columns.values[name].astype(np.intp)

    def counted(names: list[str], rows: np.ndarray) -> Counter[str]:
        counts: Counter[str] = Counter()
        for text, count in zip(names, np.bincount(rows).tolist(), strict=False):
            counts[text] += count
        return +counts

    spellings = counted(list(map(tidy, cells)), which)
    cased = case_matters(spellings, case)
    names = [category(cell, cased, missing) for cell in cells]
    seen, held = counted(names, which[training]), counted(names, which)
    if len(seen) < 2:
        return "constant", []
    common = [text for text in seen if held[text] >= fewest_rows or not text]
    varied = len(seen) > max(10, (seen.total() - seen[""]) / 2) and name not in columns.forced
    if varied or not any(common):
        return "free text" if varied else "too rare to learn from", []
    notes = []
    if len(common) > cap:
        notes.append(
            f"Column '{name}' keeps its {cap:,} commonest categories: data.max_categories sets that."
        )
    if rare := len(seen) - len(common):
        notes.append(f"Categories of '{name}' that under {fewest_rows} rows hold count as unknown: {rare:,}.")
    shown = [text for text, count in spellings.items() if count >= FEWEST_ROWS]
    variants = Counter(map(key, shown))
    if not cased and (merged := sorted((text for text in shown if variants[key(text)] > 1), key=key)):
        notes.append(f"Case does not count in '{name}' ({some(merged, 6)}): data.case=keep makes it.")
    kept = sorted(common, key=lambda text: (-seen[text], text))[:cap]
    return CategoricalFeature(name=name, categories=tuple(sorted(kept)), cased=cased), notes
