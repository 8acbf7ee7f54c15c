"""Opening a text table: compressed or not, and in which encoding."""

import bz2
import gzip
import lzma
import re
from pathlib import Path
from typing import IO, Any

from hkr.data.options import Dialect, TableOptions
from hkr.errors import InputError

BLOCK_BYTES = 1 << 21
UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_UNICODE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (*(f"cp{page}" for page in (*range(1250, 1258), 850, 874, 932)), "gb18030", "mac_roman")
_SIGNS_OF_UNITS = dict.fromkeys(map(ord, "°µ±²"))  # They tell chardet of no language.
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,30}[\x80-\xff][A-Za-z\x80-\xff]{0,60}")


def open_unpacked(path: Path, mode: str = "rb", **options: Any) -> IO[Any]:
    return UNPACKERS.get(path.suffix.lower(), open)(path, mode, **options)


def encoding_of(path: Path, options: TableOptions, usual: Dialect) -> str:
    """UTF-8 if the whole file is. Else the `usual` one, or Windows-1252 or UTF-16 if chardet finds so."""
    if options.encoding:
        return options.encoding
    if (block := _not_utf8(path)) is None:
        return "utf-8"
    import chardet

    if b"\0" in block[:200] and (wide := chardet.detect(block[:2000])["encoding"] or "").lower() in _UNICODE:
        return wide.lower()
    # Among digits and commas, the few words that tell code pages apart would count for little.
    words = b" ".join(list(dict.fromkeys(_FOREIGN_WORD.findall(block)))[:2000])
    guesses = chardet.detect_all(words, ignore_threshold=True, include_encodings=_CODE_PAGES)
    likely = [g["encoding"] or "ascii" for g in guesses if g["confidence"] >= 0.6 * guesses[0]["confidence"]]
    if usual.encoding not in (None, "utf-8", "utf-8-sig", *_UNICODE):
        return str(usual.encoding)
    partly_utf8 = not words.decode("utf-8", "ignore").isascii()
    western = words.decode("cp1252", "replace")
    only_units = western.translate(_SIGNS_OF_UNITS).isascii()
    if not partly_utf8 and (only_units or western in [words.decode(e, "replace") for e in likely]):
        return "cp1252"
    raise InputError(
        f"{path} is not UTF-8 text: save it as UTF-8, or name its encoding with {options.prefix}encoding. "
        f"It may be {likely[0]}, which reads {words.decode(likely[0], 'replace')[:40]!r}. "
        "Western Europe's is cp1252."
    )


def _not_utf8(path: Path) -> bytes | None:
    """The first block of the file that is not UTF-8."""
    with open_unpacked(path) as file:
        if (head := file.peek(200)[:200]).count(0) > len(head) / 5:  # type: ignore[attr-defined]
            return file.read(BLOCK_BYTES)
        while block := file.read(BLOCK_BYTES):
            try:
                block.isascii() or (block := block + file.readline(8 * BLOCK_BYTES)).decode()
            except UnicodeError:
                return block
    return None
