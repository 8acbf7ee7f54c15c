"""A user's images, in a folder a class, with or without train, val and test folders above them."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt

from hkr.data import cache
from hkr.data.images import decode
from hkr.data.images.folders import list_images, printable
from hkr.data.images.store import stored_pixels
from hkr.data.labels import Labels, distinct, key, some
from hkr.data.samples import Dataset, Samples
from hkr.data.sources.own import SplitSource
from hkr.data.splits import SPLIT_NAMES, TRAIN
from hkr.errors import InputError
from hkr.schema import UserPath


class Folder(SplitSource):
    path: UserPath
    size: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None
    channels: Literal[1, 3] | None = None
    skip_unreadable: bool = False

    def load(self) -> Dataset:
        names, class_names, given, notes = self._layout(list_images(self.path))
        collected = Labels(self.path)
        collected.add(*distinct(class_names))
        labels, classes = collected.finish()
        files = [f"{self.path}/{name}" for name in names]
        preprocessing = decode.fit(files, self.size, self.channels)
        pixels, readable = stored_pixels(
            self.path,
            cache.fingerprint(files),
            files,
            preprocessing,
            self.skip_unreadable,
            "data.skip_unreadable=true leaves it out.",
        )
        ids = np.array([printable(name) for name in names], object)
        if not readable.all():
            notes.append(
                f"These images cannot be read and were left out: {some(ids[~readable].tolist(), 20)}."
            )
        channels, height, width = preprocessing.shape
        notes.append(f"Images are read as {height}x{width} {'grey' if channels == 1 else 'colour'} pixels.")
        samples = Samples(pixels, labels, ids, bounds=preprocessing.bounds).subset(readable)
        (train, val, test), split_notes = self.make_splits(
            labels[readable], classes, np.array(given)[readable]
        )
        splits = samples.subset(train), samples.subset(val), samples.subset(test)
        return Dataset(*splits, classes, preprocessing, (*notes, *split_notes))

    def _layout(self, found: list[str]) -> tuple[list[str], list[str], list[int], list[str]]:
        """The images that lie in a class folder, with their classes and splits, and notes."""
        tops = {
            top: SPLIT_NAMES.get(key(top))
            for top in {name.partition("/")[0] for name in found if "/" in name}
        }
        # A class may be called "train" too: a split folder is one that holds folders.
        has_splits = any(name.count("/") > 1 and tops[name.partition("/")[0]] == TRAIN for name in found)
        names, class_names, given, strays = [], [], [], []
        for name in found:
            folders = name.split("/")[:-1]
            part = tops[folders.pop(0)] if has_splits and folders else TRAIN
            if part is None or not folders or not folders[0].strip():
                strays.append(printable(name))
            else:
                names.append(name)
                class_names.append(printable(folders[0]))
                given.append(part)
        if len(set(class_names)) < 2:
            raise InputError(f"{self.path} needs a folder of images for each of two classes or more.")
        notes = [f"These images are in no class folder and were left out: {some(strays)}."] if strays else []
        return names, class_names, given, notes
