"""Choosing a table's features: their kinds from every row, their statistics from the training rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hkr.data import limits
from hkr.data.labels import some
from hkr.data.moments import Moments
from hkr.data.tables.cells import Cells, Chunk
from hkr.data.tables.encode import category, numeric_cells
from hkr.data.tables.numbers import NumberReader
from hkr.data.tables.preprocessing import CategoricalFeature, NumericFeature, TablePreprocessing
from hkr.data.tables.survey import ColumnSurvey, Kind
from hkr.errors import InputError

MAX_CATEGORIES = 100
COUNTED_CATEGORIES = 20_000


class TableFit:
    """Call `survey`, then `features`. Several tables with the same columns are fitted as one."""

    def __init__(self, tables: Sequence[Cells], names: Sequence[str], forced: Mapping[str, Kind]) -> None:
        self._tables, self._forced = tables, forced
        self._surveys = {name: ColumnSurvey(name) for name in names}
        self.notes: list[str] = []

    def survey(self, visit: Callable[[Chunk], None] = lambda chunk: None) -> None:
        """Read every row once, and show each chunk to `visit`."""
        for table in self._tables:
            prefix = table.options.prefix
            advice = f"correct it, or list the column in {prefix}categorical." if prefix else "correct it."
            ours = {table.require(name): survey for name, survey in self._surveys.items()}
            reader = NumberReader(
                table, [n for n, s in ours.items() if self._forced.get(s.name) != "categorical"]
            )
            for chunk in table.chunks(keep=True):
                visit(chunk)
                for name, cells in reader.read(chunk):
                    ours[name].add(chunk, name, cells, advice)

    def features(self, training: np.ndarray | None = None) -> TablePreprocessing:
        """`training` is a mask of the rows to take statistics from; without it, all count."""
        kinds: defaultdict[str, list[str]] = defaultdict(list)
        for name, survey in self._surveys.items():
            kinds[self._forced.get(name) or survey.kind].append(name)
        for name in kinds["numeric"]:
            if error := self._surveys[name].first_text:
                raise error
        moments, counts, filled = self._statistics(kinds["numeric"], kinds["categorical"], training)
        numeric, categorical = [], []
        for name, mean, scale, varies in zip(
            kinds["numeric"], moments.mean, moments.scale, moments.varies, strict=True
        ):
            survey = self._surveys[name]
            if varies:
                numeric.append(
                    NumericFeature(name=name, mean=mean, scale=scale, gaps=survey.numbers < survey.rows)
                )
            else:
                kinds["constant"].append(name)
        for name, seen in counts.items():
            different = len(seen) + filled[name] - (seen.total() - seen[""])
            if len(seen) < 2:
                kinds["constant"].append(name)
            elif name not in self._forced and different > max(10, filled[name] / 2):
                kinds["free text"].append(name)
            else:
                common = sorted(seen, key=lambda value: (-seen[value], value))[:MAX_CATEGORIES]
                categorical.append(CategoricalFeature(name=name, categories=tuple(sorted(common))))
                if len(seen) > MAX_CATEGORIES:
                    self.notes.append(f"Column '{name}' keeps its {MAX_CATEGORIES} commonest categories.")
        self.notes += [
            f"Columns left out as {kind}: {some(kinds[kind])}."
            for kind in ("identifiers", "dates", "free text", "constant", "empty")
            if kinds[kind]
        ]
        if categorical:
            self.notes.append(
                f"Columns read as categories: {some([feature.name for feature in categorical])}."
            )
        if gaps := [feature.name for feature in numeric if feature.gaps]:
            self.notes.append(f"Empty cells take the training mean in {some(gaps)}.")
        if not numeric and not categorical:
            raise InputError(
                " ".join([f"{self._tables[0].subject} has no column to learn from.", *self.notes])
            )
        fitted = TablePreprocessing(
            numeric=tuple(numeric),
            categorical=tuple(categorical),
            id_column=next((name for name in kinds["identifiers"] if self._surveys[name].unique), None),
        )
        limits.check(fitted.shape[0], limits.TABLE_COLUMNS, f"{self._tables[0].subject}, encoded,", "columns")
        return fitted

    def _statistics(
        self, numeric: list[str], categorical: list[str], training: np.ndarray | None
    ) -> tuple[Moments, dict[str, Counter[str]], Counter[str]]:
        """The numbers' moments; for the other columns, the count of each category and of filled cells."""
        moments = Moments(len(numeric))
        counts: dict[str, Counter[str]] = {name: Counter() for name in categorical}
        filled: Counter[str] = Counter()
        for table in self._tables:
            reader = NumberReader(table, map(table.require, numeric))
            for chunk in table.chunks():
                rows = slice(None) if training is None else training[chunk.start : chunk.start + len(chunk)]
                moments.add(numeric_cells(chunk, reader)[rows])
                for name, seen in counts.items():
                    values, which = chunk.text(table.require(name))
                    for value, count in zip(
                        map(category, values), np.bincount(which[rows]).tolist(), strict=False
                    ):
                        filled[name] += count if value else 0
                        if count and (value in seen or len(seen) < COUNTED_CATEGORIES):
                            seen[value] += count
        return moments, counts, filled
