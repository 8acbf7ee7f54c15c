"""Numbers and tables as text. A shown radius is rounded down and a shown bound up."""

import math
import re
import statistics
import unicodedata
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

MISSING = "–"
NOT_CERTIFIED = "not certified"

Formatter = Callable[[float], str]

_MARKUP = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])")


def round_down(value: float | None, digits: int = 4) -> str:
    """`value` to `digits` significant digits, never more than it is: for radii."""
    return _significant(value, digits, ROUND_FLOOR)


def round_up(value: float | None, digits: int = 4) -> str:
    """`value` to `digits` significant digits, never less than it is: for bounds."""
    return _significant(value, digits, ROUND_CEILING)


def number(value: float | None, digits: int = 4) -> str:
    """`value` to the nearest `digits` significant digits: for what is measured, not proved."""
    return _significant(value, digits, ROUND_HALF_EVEN)


def percent(fraction: float | None, sign: str = " %") -> str:
    """A fraction as a percentage, rounded down so that 100 % means every sample."""
    if fraction is None or math.isnan(fraction):
        return MISSING
    # The inner rounding removes binary noise: 0.29 * 10,000 is 2899.9999999999995.
    return f"{math.floor(round(fraction * 10_000, 8)) / 100:.2f}{sign}"


def bare_percent(fraction: float | None) -> str:
    """A percentage for a column whose heading holds the sign."""
    return percent(fraction, sign="")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def mean_and_spread(values: Sequence[float | None]) -> tuple[float | None, float | None]:
    """The mean and sample standard deviation of the values present. One value has no spread."""
    present = [value for value in values if value is not None]
    mean = statistics.mean(present) if present else None
    return mean, statistics.stdev(present) if len(present) > 1 else None


def with_spread(mean: float | None, spread: float | None, show: Formatter = number) -> str:
    """`mean ± spread`, the mean written by `show`."""
    if mean is None:
        return MISSING
    if spread is None:
        return show(mean)
    return f"{show(mean)} ± {number(100 * spread if show is bare_percent else spread, 2)}"


def printable(text: object, limit: int | None = None) -> str:
    """Users' text on one line, without control characters, its middle cut to fit `limit` characters."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    if limit is None or len(line) <= limit:
        return line
    return f"{line[: limit // 2]}…{line[len(line) - (limit - 1) // 2 :]}"


def plain_table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """A table for the terminal. The first `left` columns are aligned left and the others right."""
    lines = _aligned([[printable(cell) for cell in row] for row in [header, *rows]], left)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The same table in Markdown, in which no cell is taken for markup."""
    cells = [[_MARKUP.sub(r"\\\g<0>", printable(cell)) for cell in row] for row in [header, *rows]]
    rule = ["---" if column < left else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(line)} |" for line in _aligned([cells[0], rule, *cells[1:]], left))


def _aligned(rows: list[list[str]], left: int) -> list[list[str]]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return [[_padded(cell, widths[i], is_left=i < left) for i, cell in enumerate(row)] for row in rows]


def _padded(cell: str, width: int, is_left: bool) -> str:
    gap = " " * (width - _width(cell))
    return cell + gap if is_left else gap + cell


def _width(cell: str) -> int:
    """A terminal gives a Chinese character two columns."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in cell)


def _significant(value: float | None, digits: int, rounding: str) -> str:
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    rounded = Context(prec=digits, rounding=rounding).plus(Decimal(repr(float(value))))
    exponent = rounded.adjusted()
    if -5 < exponent < 6:
        return f"{rounded:.{max(0, digits - 1 - exponent)}f}"
    return f"{rounded:.{digits - 1}e}"
