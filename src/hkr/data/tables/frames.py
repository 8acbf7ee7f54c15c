"""Tables whose columns have names and types already: Parquet files, data frames, dicts and lists of dicts."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hkr.data import limits
from hkr.data.tables.grid import Batch, Grid, mixed_column
from hkr.errors import InputError


def open_parquet(path: Path) -> Grid:
    from pyarrow import parquet

    metadata, names = parquet.read_metadata(path), parquet.read_schema(path).names
    step = limits.chunk_rows(len(names))

    def batches() -> Iterator[Batch]:
        # Text stays a dictionary, as it is stored: one long value repeated would otherwise fill the memory.
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16, read_dictionary=names) as file:
            line = 1
            for batch in file.iter_batches(step, use_threads=False):
                yield batch.columns, np.arange(line, line := line + len(batch))

    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = group.total_byte_size // max(1, group.num_rows) * min(group.num_rows, step)
        limits.check(size, limits.UNPACKED_BYTES, f"A batch of rows in {path}", "bytes")
    return Grid(names, batches, rows=metadata.num_rows)


def open_frame(raw: Any) -> Grid:
    """A data frame, a dict of columns, a dict that is one row, or a list of such rows."""
    if isinstance(raw, list | tuple):
        raw = {name: [row.get(name) for row in raw] for name in {name: 0 for row in raw for name in row}}
    names = list(raw.keys())
    if isinstance(raw, Mapping):
        columns = [
            _column(v if hasattr(v, "__len__") and not isinstance(v, str) else [v]) for v in raw.values()
        ]
    elif len(raw) == 1:  # taking a frame apart by column costs more than all the rest of one row's encoding
        columns = [_column([cell]) for cell in raw.to_numpy(object)[0].tolist()]
    else:
        columns = [_column(series) for _, series in raw.items()]
    if len(lengths := set(map(len, columns))) != 1:
        raise InputError(f"The table needs columns of one length, and has the lengths {sorted(lengths)}.")
    rows, step = lengths.pop(), limits.chunk_rows(len(names))

    def batches() -> Iterator[Batch]:
        for start in range(0, rows, step):
            parts = columns if rows <= step else [column.slice(start, step) for column in columns]
            yield parts, start + 1 + np.arange(len(parts[0]))

    return Grid(names, batches, rows=rows)


def _column(cells: Any) -> pa.Array:
    """NaN is an empty cell, as it is when the frame is saved. An Arrow array stays as it is."""
    try:
        column = cells if isinstance(cells, pa.Array) else pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # cells of several types
        import pandas as pd

        return mixed_column([None if pd.isna(cell) is True else cell for cell in cells])
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
