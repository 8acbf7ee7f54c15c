"""The counterexamples of an audit: all of them in a file, and the first few for its page."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hkr.analysis.output import growing_array
from hkr.certificates.boxes import BROKEN
from hkr.data import Samples
from hkr.data.reading import COUNTEREXAMPLES_FILE
from hkr.files import csv_rows
from hkr.tolerances.judge import Decisions
from hkr.tolerances.region import Region
from hkr.tolerances.tolerance import Tolerance
from hkr.tolerances.writing import Written, csv_cells, written

COUNTEREXAMPLES = COUNTEREXAMPLES_FILE, "counterexamples.npy"


@dataclass(frozen=True)
class BrokenRow:
    """A right prediction, `label`, that turns into `rival`.

    A table or a vector has `changes`, each a column with its cell before and after. An image or a signal
    has the network's two `inputs`.
    """

    id: str
    label: str
    rival: str
    changes: Sequence[tuple[str, Any, Any]] = ()
    inputs: tuple[np.ndarray, np.ndarray] | None = None


@contextmanager
def counterexample_file(folder: Path) -> Iterator[Callable[[Written], None]]:
    """Yield a function that appends counterexamples to a CSV file or, if they are an array, an .npy file."""
    table, array = (folder / name for name in COUNTEREXAMPLES)
    with ExitStack() as stack:
        write: Any = None

        def append(part: Written) -> None:
            nonlocal write
            if isinstance(part, dict):
                write = write or stack.enter_context(csv_rows(table, list(part)))
                write(csv_cells(part))
            else:
                write = write or stack.enter_context(growing_array(array, part.shape[1:], "<f8"))
                write(torch.from_numpy(part))

        yield append


def broken_row(
    samples: Samples, row: int, decisions: Decisions, tolerance: Tolerance, classes: Sequence[str]
) -> BrokenRow:
    """The sample at `row`, which is right and broken."""
    sample, position = samples.subset(slice(row, row + 1)), int((decisions.verdict[:row] == BROKEN).sum())
    names = sample.ids[0], classes[np.asarray(sample.labels)[0]], classes[decisions.rival[row]]
    region, axes = Region.of(sample, tolerance), tolerance.axes
    before: Any = written(region.own, region, sample, classes)
    after = decisions.counterexamples
    if isinstance(after, dict):
        cells = [(name, before[name][0], column[position]) for name, column in after.items()]
    elif axes.table:
        cells = list(zip(axes.columns, before[0].tolist(), after[position].tolist(), strict=True))
    else:
        is_last = getattr(axes.preprocessing, "channels_last", False)
        values = np.moveaxis(after[position], -1, 0) if is_last else after[position]
        changed = axes.inputs(values.reshape(1, -1)).reshape(values.shape)
        return BrokenRow(*names, inputs=(sample.inputs()[0].numpy(), changed))
    return BrokenRow(*names, changes=[cell for cell in cells if cell[1] != cell[2]])
