"""Whether audited rows were trained on.

The training data is read again for this. A hash of each row in the run folder would let anyone who is
handed the model test guesses at a person's cells.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from hkr.data import Samples, limits
from hkr.data.copies import row_digests
from hkr.errors import InputError
from hkr.runs import Run
from hkr.runs.folder import data_paths


class Overlap:
    """Counts the rows of `source` that equal, as the network sees them, a training or validation row."""

    def __init__(self, run: Run, source: Path | None) -> None:
        self._step = limits.chunk_rows(math.prod(run.preprocessing.shape))
        self._rows = self._passed = 0
        self._known: np.ndarray | None = None
        own = [path.resolve() for path in data_paths(run.config)]
        self._is_own_path = source is not None and source.resolve() in own
        try:
            dataset = run.dataset()
        except (InputError, OSError):
            return
        self._known = np.sort(
            np.concatenate([self._digests(split) for split in (dataset.train, dataset.val)])
        )

    def add(self, samples: Samples, passed: np.ndarray) -> None:
        if self._known is not None:
            digests = self._digests(samples)
            nearest = self._known.take(self._known.searchsorted(digests), mode="clip")
            is_known = (nearest == digests) & ~samples.unreadable
            self._rows += int(is_known.sum())
            self._passed += int((is_known & passed).sum())

    def summary(self) -> dict[str, Any]:
        """`rows` is None where the training data has gone or changed."""
        rows, passed = (None, None) if self._known is None else (self._rows, self._passed)
        return {"rows": rows, "passed": passed, "same_path": self._is_own_path}

    def _digests(self, samples: Samples) -> np.ndarray:
        return np.concatenate(
            [row_digests(batch.flatten(1).numpy()) for batch in samples.batches(self._step)]
        )
