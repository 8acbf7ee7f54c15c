"""The largest inputs that are accepted, and the size of the pieces in which they are read."""

from hkr.errors import InputError

CLASSES = 1_000
SAMPLES = 20_000_000
SAMPLE_VALUES = 3 * 1024 * 1024
IMAGE_PIXELS = 80_000_000
TABLE_COLUMNS = 20_000
TABLE_CELLS = 5_000_000_000
SHEET_CELLS = 20_000_000
UNPACKED_BYTES = 500_000_000

CHUNK_VALUES = 1 << 21
CHUNK_ROWS = 1 << 15


def check(count: int, limit: int, subject: object, unit: str) -> None:
    if count > limit:
        raise InputError(f"{subject} has {count:,} {unit}, past the limit of {limit:,}.")


def chunk_rows(sample_values: int) -> int:
    """How many samples of this size to hold in memory at a time."""
    return max(1, min(CHUNK_ROWS, CHUNK_VALUES // max(1, sample_values)))
