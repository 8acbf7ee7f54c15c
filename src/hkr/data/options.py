"""Settings for input that can be read in more than one way."""

import codecs
from typing import Annotated, ClassVar, Literal

import pydantic

from hkr.schema import Record


class Dialect(Record):
    """How a table file is written. None leaves a matter to what the file shows."""

    sheet: str | None = None
    encoding: str | None = None
    separator: Annotated[str, pydantic.Field(min_length=1, max_length=1)] | None = None
    header: bool | None = None
    quotes: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    missing: tuple[str, ...] = ()  # marks of a gap, beside the usual ones

    @pydantic.field_validator("encoding")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"'{name}' is not a text encoding that Python knows.") from None
        return name and codecs.lookup(name).name


class TableOptions(Dialect):
    # What the user types before these keys, for messages.
    prefix: ClassVar[str] = ""

    label: str | None = None

    @property
    def first_rules(self) -> bool:
        """Whether to read as the runs of format 1 did, so that they get their own data again."""
        return False


class ReadOptions(TableOptions):
    """`pixel_range` is the values of black and white in an array of images."""

    pixel_range: tuple[float, float] | None = None
    allow_out_of_range: bool = False
    skip_unreadable: bool = False

    @pydantic.field_validator("pixel_range")
    @classmethod
    def _rising(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends is not None and ends[0] >= ends[1]:
            raise ValueError("black must be below white.")
        return ends
