"""What `hkr attack` and `hkr explain` share: which samples they take, and their output folder."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt
from tqdm import tqdm

from hkr.cli.settings import output_path
from hkr.data import ReadOptions, Samples, read
from hkr.errors import InputError
from hkr.runs import Run
from hkr.schema import UserPath

_MOST_SAMPLES_AT_ONCE = 250
_VALUES_AT_ONCE = 1 << 20


class Selection(ReadOptions):
    input: UserPath | None
    samples: PositiveInt | Literal["all"] | None
    batch_size: PositiveInt | None
    seed: NonNegativeInt
    out: UserPath | None
    overwrite: bool

    def folder(self, stem: str, results: Sequence[str]) -> Path:
        """The output folder, cleared of an earlier call's `results` and of nothing else."""
        folder = output_path(self.out, stem, "", self.overwrite)
        if folder.is_file():
            raise InputError(f"out={folder} is a file, and this command writes a folder.")
        for name in results:
            if self.input is not None and self.input.resolve() == (folder / name).resolve():
                raise InputError(f"out={folder} would replace the input. Choose another folder.")
        for name in results:
            (folder / name).unlink(missing_ok=True)
        return folder

    def batches(self, run: Run, default_samples: int) -> Iterator[Samples]:
        """The start of `input`, or a seeded draw from the run's test split, behind a progress bar."""
        wanted = self.samples or (default_samples if self.input is None else "all")
        limit = None if wanted == "all" else wanted
        if self.input is not None:
            reading = read(self.input, run.preprocessing, run.classes, self)
            return self._in_batches(
                run, reading, min(filter(None, (limit, reading.total)), default=None), limit
            )
        test = run.dataset().test
        drawn = np.sort(np.random.default_rng(self.seed).permutation(len(test))[:limit])
        return self._in_batches(run, [test.subset(drawn)], len(drawn), limit)

    def _in_batches(
        self, run: Run, chunks: Iterable[Samples], total: int | None, limit: int | None
    ) -> Iterator[Samples]:
        fitting = max(1, _VALUES_AT_ONCE // math.prod(run.preprocessing.shape))
        size, done = self.batch_size or min(_MOST_SAMPLES_AT_ONCE, fitting), 0
        with tqdm(total=total, unit=" samples", leave=False, disable=None) as progress:
            for chunk in chunks:
                count = len(chunk) if limit is None else min(len(chunk), limit - done)
                for start in range(0, count, size):
                    yield chunk.subset(slice(start, min(start + size, count)))
                    progress.update(min(size, count - start))
                done += count
                if done == limit:
                    return
