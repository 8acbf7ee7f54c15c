"""Data sets, and the preprocessing that turns a user's files into network inputs."""

from hkr.data.options import ReadOptions
from hkr.data.pair import read_pair
from hkr.data.preprocessing import ArrayPreprocessing, ImagePreprocessing, Preprocessing
from hkr.data.reading import read
from hkr.data.samples import Dataset, Samples
from hkr.data.sources import Source, load
from hkr.data.tables.preprocessing import TablePreprocessing

__all__ = [
    "ArrayPreprocessing",
    "Dataset",
    "ImagePreprocessing",
    "Preprocessing",
    "ReadOptions",
    "Samples",
    "Source",
    "TablePreprocessing",
    "load",
    "read",
    "read_pair",
]
