"""Dates and times in their common spellings."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pyarrow as pa

from hkr.data.tables.chunk import Text
from hkr.data.tables.numbers import NO_NUMBER

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
# For text in lower case.
DATE = re.compile(
    rf"([a-z]+,? )?(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}"
    rf"|{_DAY}[ -]{_MONTH},?[ -]\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})"
    r"(,?[ t]\d.*)?|\d{1,2}:\d\d(:[\d.]+)?( ?[ap]m)?"
)
MONTH = re.compile(rf"(19|20)\d\d[-/]\d\d|\d\d?/(19|20)\d\d|{_MONTH}[ -]\d{{4}}|\d{{4}}-?q[1-4]")


def readings(text: Text) -> list[np.ndarray]:
    """The column as points in time, with NaN for a gap. 01/02/2024 has two readings, and other text none."""
    cells = [None if cell.lower() in NO_NUMBER else cell for cell in map(str.strip, text.values)]
    for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            pa.array(cells[:20], pa.string()).cast(kind)  # a cast that fails is slow: fail on few cells
            column = pa.array(cells, pa.string()).cast(kind)
            column = column if kind == pa.float64() else column.cast(pa.int64())
            return [column.to_numpy(zero_copy_only=False).astype(np.float64)[text.which]]
    import pandas as pd

    filled, found = sum(cell is not None for cell in cells), []
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on the order that it was asked for
        for spelling in (None, "mixed"):
            for day_first in (False, True):
                times = pd.to_datetime(cells, errors="coerce", dayfirst=day_first, utc=True, format=spelling)
                if times.notna().sum() == filled:
                    found.append(np.asarray((times - times.min()).total_seconds())[text.which])
            if found:
                break
    return found


def in_order(times: np.ndarray) -> float:
    """The share of the steps that go the usual way, forward or back. It is 0 with few steps."""
    steps = np.diff(times[~np.isnan(times)])
    forward, back = (steps > 0).sum(), (steps < 0).sum()
    return max(forward, back) / (forward + back) if forward + back >= 4 and len(steps) >= 19 else 0.0
