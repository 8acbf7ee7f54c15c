"""The spellings of a category as a regular expression, in the RE2 syntax that ONNX takes."""

import re
import unicodedata
from collections.abc import Collection

from hkr.data.labels import SYNONYMS
from hkr.data.tables.encode import category
from hkr.data.tables.numbers import EMPTY
from hkr.data.tables.preprocessing import CategoricalFeature

_SPACE = r"[\s\p{Z}\x{b}\x{85}\x{200b}\x{feff}]"


def pattern(name: str, feature: CategoricalFeature, missing: Collection[str]) -> str:
    """Matches the cells that `tables.encode.category` takes for this category of the feature."""
    if not name:
        marks = [_spelt(mark, cased=True) for mark in missing if category(mark, missing=missing) == ""]
        forms = [_spelt(mark, cased=False) for mark in EMPTY] + marks
    else:
        has_synonym = name in SYNONYMS and SYNONYMS[name] not in feature.categories
        forms = [_spelt(form, feature.cased) for form in [name, SYNONYMS.get(name, "")][: 1 + has_synonym]]
    return f"{_SPACE}*(?:{'|'.join(forms)}){_SPACE}*"


def _spelt(name: str, cased: bool) -> str:
    letters = "".join(_letter(letter, cased) for letter in re.findall("ss|.", name, re.DOTALL))
    decimals = "(?:[.,]00?)?" if re.fullmatch(r"-?\d+", name) else ""
    return f"(?{'' if cased else 'i'}:{letters}{decimals})"


def _letter(letter: str, cased: bool) -> str:
    if letter == " ":
        return f"{_SPACE}+"
    if letter.isascii() and letter.isalnum() and (cased or letter != "ss"):
        return letter
    forms = dict.fromkeys([letter, "ß" if letter == "ss" else unicodedata.normalize("NFD", letter)])
    return "(?:" + "|".join("".join(rf"\x{{{ord(point):x}}}" for point in form) for form in forms) + ")"
