"""What `hkr attack` and `hkr explain` share: which samples they take, and their output folder."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from hkr.cli.output import OutputFolder
from hkr.cli.progress import with_progress
from hkr.data import ReadOptions, Samples, read
from hkr.data.reading import Reading
from hkr.decisions.settings import DecisionKeys
from hkr.reports.text import printable
from hkr.runs import Run
from hkr.runs.folder import data_paths
from hkr.schema import UserPath
from hkr.tolerances.setting import Setting

_MOST_SAMPLES_AT_ONCE = 250
_VALUES_AT_ONCE = 1 << 20


class Selection(ReadOptions, DecisionKeys):
    input: UserPath | None
    tolerance: Setting
    samples: PositiveInt | Literal["all"] | None
    batch_size: PositiveInt | None
    seed: NonNegativeInt
    out: UserPath | None
    overwrite: bool

    def folder(self, stem: str, results: Sequence[str], runs: Sequence[Run]) -> OutputFolder:
        inputs = [self.input] if self.input else [path for run in runs for path in data_paths(run.config)]
        return OutputFolder.checked(self.out, stem, results, self.overwrite, inputs)

    def decisions(self, runs: Sequence[Run]) -> set[str]:
        """The sentence on a threshold or costs given here, which is the same for all runs."""
        return {printable(run.decision) for run in runs if self.threshold or self.costs}

    def batches(self, run: Run, default_samples: int) -> Iterator[Samples]:
        """A seeded draw from `input` or the run's test split, in their order and behind a progress bar.

        It first reads all of the input, so that a refusal comes before the work, and prints what it read.
        """
        test = None
        if self.input is None:
            test = (dataset := run.dataset()).test
            for note in dataset.notes:
                if note.startswith("Read "):
                    print(note)
        survey = self._read(run, test)
        total = sum(map(len, survey))
        print(*survey.account(), sep="\n")
        wanted = self.samples or (default_samples if self.input is None else "all")
        rows = np.random.default_rng(self.seed).permutation(total)[: None if wanted == "all" else wanted]
        return with_progress(self._in_batches(run, _only(np.sort(rows), self._read(run, test))), len(rows))

    def _read(self, run: Run, test: Samples | None) -> Reading:
        if test is None:
            return read(self.input, run.preprocessing, run.classes, self)
        return Reading(iter([test]), len(test), "the run's test split")

    def _in_batches(self, run: Run, chunks: Iterable[Samples]) -> Iterator[Samples]:
        fitting = max(1, _VALUES_AT_ONCE // math.prod(run.preprocessing.shape))
        size = self.batch_size or min(_MOST_SAMPLES_AT_ONCE, fitting)
        for chunk in chunks:
            for start in range(0, len(chunk), size):
                yield chunk.subset(slice(start, start + size))


def _only(rows: np.ndarray, chunks: Iterable[Samples]) -> Iterator[Samples]:
    for chunk in chunks:
        yield chunk.subset(rows[rows < len(chunk)])
        rows = rows[rows >= len(chunk)] - len(chunk)
        if not len(rows):
            return
