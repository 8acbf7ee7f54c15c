"""Names in scripts that the figures' font lacks, such as Chinese: numbers in the figure, and a legend."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from matplotlib import font_manager

from hkr.files import write_csv

LEGEND_FILE = "figure_names.csv"

_LEGEND: ContextVar[dict[str, str] | None] = ContextVar("legend", default=None)


@contextmanager
def numbered_names() -> Iterator[dict[str, str]]:
    """Yield the legend, from text to its number, that `drawable` fills while the block draws."""
    legend: dict[str, str] = {}
    token = _LEGEND.set(legend)
    try:
        yield legend
    finally:
        _LEGEND.reset(token)


@contextmanager
def legend_file(folder: Path) -> Iterator[None]:
    """For figures that stand in no page: write the legend beside them, if they need one."""
    with numbered_names() as legend:
        yield
    if legend:
        write_csv(folder / LEGEND_FILE, ("in the figures", "text"), zip(legend.values(), legend, strict=True))
    else:
        (folder / LEGEND_FILE).unlink(missing_ok=True)


def drawable(text: str) -> str:
    """Within `numbered_names`, each stretch that the font cannot draw becomes a number such as [#1]."""
    if (legend := _LEGEND.get()) is None or text.isascii():
        return text
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    stretches = itertools.groupby(
        text, lambda letter: letter.isspace() or font.get_char_index(ord(letter)) > 0
    )
    parts = [(has_glyphs, "".join(letters)) for has_glyphs, letters in stretches]
    return "".join(part if fits else legend.setdefault(part, f"[#{len(legend) + 1}]") for fits, part in parts)
