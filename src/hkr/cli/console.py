"""Output for consoles that lack some characters, as Windows' code pages do."""

import codecs
import io
import sys

_IN_ASCII = {"→": "->", "≤": "<=", "≥": ">=", "−": "-", "∞": "inf", "ℓ": "l", "Λ": "Lambda", "λ": "lambda"}


def spell_out_missing_characters() -> None:
    """Print our own symbols in ASCII, and any other character that the console lacks as an escape."""
    codecs.register_error("hkr-spell-out", _spelled_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="hkr-spell-out")


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _IN_ASCII.get(character) or ascii(character)[1:-1], error.start + 1
