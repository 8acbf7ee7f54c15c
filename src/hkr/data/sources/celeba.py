"""CelebA's men, with and without a moustache, on the official split."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pydantic

from hkr.data import cache
from hkr.data.images.decode import ImageSource
from hkr.data.images.store import stored_pixels
from hkr.data.preprocessing import ImagePreprocessing
from hkr.data.samples import Dataset, Samples
from hkr.data.sources.celeba_lists import read_attributes, read_partition
from hkr.data.sources.public import PublicSource
from hkr.errors import InputError
from hkr.schema import parse

HOME = "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html"
ALIGNED_SIZE = (178, 218)
CLASSES = ("no mustache", "mustache")

# Where the official, torchvision and Kaggle layouts keep the images and the two lists.
_PLACES = (
    [
        f"{folder}img_align_celeba{ending}"
        for ending in ("/img_align_celeba", "", ".zip")
        for folder in ("", "Img/")
    ],
    ["list_attr_celeba.txt", "Anno/list_attr_celeba.txt", "list_attr_celeba.csv"],
    ["list_eval_partition.txt", "Eval/list_eval_partition.txt", "list_eval_partition.csv"],
)
_DOWNLOADED = ("img_align_celeba.zip", "list_attr_celeba.txt", "list_eval_partition.txt")


class CelebaMustache(PublicSource):
    download: bool = False
    size: int = pydantic.Field(default=64, ge=4, le=1024)
    crop: tuple[int, int, int, int] | None = (25, 60, 128, 128)  # left, top, width, height

    def files(self) -> list[Path] | None:
        """The images, the attribute list and the split list, or None when one is missing."""
        for base in (self.data_root / name for name in ("celeba", "CelebA", "celeba-dataset", "")):
            found = [[base / name for name in names if (base / name).exists()] for names in _PLACES]
            if all(found):
                return [paths[0] for paths in found]
        return None

    def load(self) -> Dataset:
        preprocessing = self._preprocessing()
        if (files := self.files()) is None:
            self.fetch(
                _download_to,
                f"CelebA was not found: get {', '.join(_DOWNLOADED)} from {HOME} and put them in "
                f"{self.data_root / 'celeba'}, or accept its licence (non-commercial research only) "
                "with data.download=true.",
            )
            return self.model_copy(update={"download": False}).load()
        images, attribute_list, split_list = files
        attributes = read_attributes(attribute_list, ("Male", "Mustache"))
        partition = read_partition(split_list)
        listed = sorted(name for name, (male, _) in attributes.items() if male and name in partition)
        with _contents(images) as present:
            names = [name for name in listed if name in present]
            if not names:
                raise InputError(f"{images} holds none of the men that both of CelebA's lists name.")
            sources = [present[name] for name in names]
            watched = [images] if images.is_file() else map(str, sources)
            state = cache.fingerprint([attribute_list, split_list, *watched])
            pixels, _ = stored_pixels(images, state, sources, preprocessing)
        men = Samples(pixels, [attributes[name][1] for name in names], names, bounds=preprocessing.bounds)
        parts = np.array([partition[name] for name in names])
        train, val, test = (men.subset(parts == part) for part in range(3))
        notes = []
        if len(names) < len(listed):
            notes.append(
                f"{len(listed) - len(names):,} of the {len(listed):,} men in CelebA's lists have no image."
            )
        if len(names) < 84_434:
            notes.append(f"This is a sample of CelebA: {len(names):,} of its 84,434 men.")
        return Dataset(train, val, test, CLASSES, preprocessing, tuple(notes))

    def _preprocessing(self) -> ImagePreprocessing:
        settings: dict[str, object] = {"shape": (3, self.size, self.size), "bounds": (-1, 1)}
        if self.crop is not None:
            left, top, width, height = self.crop
            settings |= {"crop": (left, top, left + width, top + height), "crop_from": ALIGNED_SIZE}
        return parse(ImagePreprocessing, settings, "data.crop")


@contextmanager
def _contents(images: Path) -> Iterator[Mapping[str, ImageSource]]:
    """The images of a folder or a zip file, by file name."""
    if images.is_dir():
        with os.scandir(images) as entries:
            yield {entry.name: entry.path for entry in entries}
        return
    try:
        archive = zipfile.ZipFile(images)
    except zipfile.BadZipFile:
        raise InputError(f"{images} is damaged or incomplete: download it again.") from None
    with archive:
        top = zipfile.Path(archive)
        yield {name.rpartition("/")[2]: top / name for name in archive.namelist()}


def _download_to(root: Path) -> None:
    from torchvision.datasets import CelebA, utils

    for file_id, md5, name in CelebA.file_list:
        if name in _DOWNLOADED:
            try:
                utils.download_file_from_google_drive(file_id, root / "celeba", name, md5)
            except Exception as error:  # gdown, which torchvision calls, has exception types of its own
                raise RuntimeError(str(error)) from None
