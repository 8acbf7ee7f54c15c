"""CSV, TSV, Parquet and data frames, each as a header and batches of columns."""

import csv
import io
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from hkr.data import limits
from hkr.data.options import TableOptions
from hkr.data.tables.header import ROWS_SEARCHED, find_header
from hkr.errors import InputError

SEPARATORS = "\t;|,"  # on a tie the first wins, since a comma may be a decimal mark
BLOCK_BYTES = 1 << 21


class Grid(NamedTuple):
    header: Sequence[Any]
    batches: Callable[[], Iterator[list[pa.Array]]]
    first_line: int = 1  # of the first row below the header, as an editor counts
    rows: int | None = None
    decimal_point: bool = True  # whether the format makes 1.234 a fraction


def open_text(path: Path, expected: Collection[str], options: TableOptions) -> Grid:
    import charset_normalizer
    from pyarrow import csv as arrow_csv

    with path.open("rb") as file:
        head = file.read(2 * BLOCK_BYTES) + file.readline(BLOCK_BYTES).removesuffix(b"\n")
    usual = ["utf_8", "utf_16", "cp1252"]
    match = charset_normalizer.from_bytes(head, cp_isolation=usual, threshold=10).best()
    encoding = options.encoding or (match.encoding if match else "utf_8")
    try:
        with path.open(encoding=encoding, newline="") as text:
            top = text.read(BLOCK_BYTES).removeprefix("\ufeff")
    except UnicodeError:
        raise _undecodable(path, encoding, options) from None
    found = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(top, newline=""), delimiter=separator)
        try:
            rows = list(itertools.islice(reader, ROWS_SEARCHED))
        except csv.Error:  # a field too long, as a wide row is under the wrong separator
            continue
        if header := find_header(rows, expected):
            found.append((header, separator))
    if not found:
        raise InputError(f"{path} holds no table.")
    header, separator = max(found, key=lambda candidate: candidate[0][:2] + (candidate[0].width > 1,))
    names = [str(index) for index in range(header.width)]

    def batches() -> Iterator[list[pa.Array]]:
        try:
            with arrow_csv.open_csv(
                path,
                arrow_csv.ReadOptions(
                    column_names=names,
                    skip_rows_after_names=header.row + 1,
                    block_size=max(BLOCK_BYTES, 1024 * header.width),
                    encoding=encoding,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=lambda row: (
                        "error" if row.text.strip(SEPARATORS + ' "\x1a') else "skip"
                    ),
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            ) as stream:
                yield from (batch.columns for batch in stream)
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise _undecodable(path, encoding, options) from None
            raise

    return Grid(header.cells, batches, header.row + 2, decimal_point=separator == ",")


def open_parquet(path: Path, expected: Collection[str], options: TableOptions) -> Grid:
    from pyarrow import parquet

    metadata, names = parquet.read_metadata(path), parquet.read_schema(path).names

    def batches() -> Iterator[list[pa.Array]]:
        # Text stays a dictionary, as it is stored: one long value repeated would otherwise fill the memory.
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16, read_dictionary=names) as file:
            for batch in file.iter_batches(limits.chunk_rows(len(names)), use_threads=False):
                yield batch.columns

    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = (
            group.total_byte_size
            // max(1, group.num_rows)
            * min(group.num_rows, limits.chunk_rows(len(names)))
        )
        limits.check(size, limits.UNPACKED_BYTES, f"A batch of rows in {path}", "bytes")
    return Grid(names, batches, rows=metadata.num_rows)


def open_frame(frame: Any) -> Grid:
    def column(series: Any) -> pa.Array:
        if series.dtype == object:
            return mixed_column(series.where(series.notna(), "").tolist())
        array = pa.array(series, from_pandas=str(series.dtype) not in ("float32", "float64"))
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    def batches() -> Iterator[list[pa.Array]]:
        step = limits.chunk_rows(frame.shape[1])
        for start in range(0, len(frame), step):
            yield [column(series) for _, series in frame.iloc[start : start + step].items()]

    return Grid(list(frame.columns), batches, rows=len(frame))


def _undecodable(path: Path, encoding: str, options: TableOptions) -> InputError:
    return InputError(
        f"{path} is not {encoding} text: name its encoding, such as {options.prefix}encoding=cp1250."
    )


def mixed_column(cells: Sequence[Any]) -> pa.Array:
    if all(type(cell) is float or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array(map(cell_text, cells), pa.string())


def cell_text(cell: Any) -> str:
    # A number stays unmistakable as text: 1.234 might be a thousand, and 1.2340 cannot.
    text = str(cell)
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
