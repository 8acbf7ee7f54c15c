"""A certified model as one file that runs without hkr."""

from hkr.export.formats import FORMATS, METADATA_KEY, Format
from hkr.export.writing import ExportMismatch, export_model, export_run

__all__ = ["FORMATS", "METADATA_KEY", "ExportMismatch", "Format", "export_model", "export_run"]
