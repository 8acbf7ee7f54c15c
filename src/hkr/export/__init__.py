"""A certified model as one file that runs without hkr."""

from hkr.export.checking import ExportMismatch
from hkr.export.formats import FORMATS, METADATA_KEY, Format
from hkr.export.writing import choose_format, export_model

__all__ = ["FORMATS", "METADATA_KEY", "ExportMismatch", "Format", "choose_format", "export_model"]
