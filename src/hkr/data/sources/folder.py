"""A user's images, in a folder a class, with or without folders for the splits."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from hkr.data import cache, limits
from hkr.data.copies import Copies
from hkr.data.images import survey
from hkr.data.images.folders import list_tree, printable
from hkr.data.images.layout import Layout, Place
from hkr.data.images.store import stored_pixels
from hkr.data.labels import Labels, distinct, key, some, tidy
from hkr.data.samples import Dataset, Samples
from hkr.data.sources.own import SplitSource
from hkr.data.splits import TRAIN, Column
from hkr.errors import InputError
from hkr.schema import UserPath

# With this many subfolders in every class they stand for patients or sessions, and not for kinds of a class.
_SUBFOLDERS_AS_GROUPS = 5


class Folder(SplitSource):
    path: UserPath
    size: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None
    channels: Literal[1, 3] | None = None
    skip_unreadable: bool = False
    group: Literal["subfolder", "none"] | None = None

    def load(self) -> Dataset:
        found, folders = list_tree(self.path)
        layout = Layout(folders)
        located = {folder: layout.locate(folder) for folder in ("", *folders)}
        names, places, subfolders, strays = [], [], [], []
        for name in found:
            place, subfolder = located[name.rpartition("/")[0]]
            if place is None or not place.class_name.strip():
                strays.append(printable(name))
            else:
                names.append(name)
                places.append(place)
                subfolders.append(subfolder)
        self._require_images(layout, places)
        labels, classes = self._labels(places)
        files = [f"{self.path}/{name}" for name in names]
        preprocessing = survey.fit(files, self.size, self.channels)
        advice = "data.skip_unreadable=true leaves it out."
        pixels, readable = stored_pixels(
            self.path, cache.fingerprint(files), files, preprocessing, self.skip_unreadable, advice
        )
        self._require_images(layout, [places[index] for index in np.flatnonzero(readable)])
        ids = np.array([printable(name) for name in names], object)
        channels, height, width = preprocessing.shape
        notes = [
            f"Read {readable.sum():,} images from {self.path}, "
            f"as {height}x{width} {'grey' if channels == 1 else 'colour'} pixels."
        ]
        if strays:
            notes.append(f"These images are in no class folder and were left out: {some(strays)}.")
        if not readable.all():
            notes.append(
                f"These images cannot be read and were left out: {some(ids[~readable].tolist(), 20)}."
            )
        kept = np.flatnonzero(readable)
        copies = Copies.of(
            pixels[rows] for rows in np.array_split(kept, 1 + pixels.size // limits.CHUNK_VALUES)
        )
        given = np.array([place.split for place in places])[kept]
        groups = self._groups(np.array(subfolders)[kept], labels[kept])
        (train, val, test), split_notes, ties, method = self.make_splits(
            labels[kept], classes, given, groups, copies=copies
        )
        all_ties = np.full((len(labels), 2), np.nan)
        all_ties[kept] = ties
        samples = Samples(pixels, labels, ids, bounds=preprocessing.bounds, ties=all_ties).subset(kept)
        splits = samples.subset(train), samples.subset(val), samples.subset(test)
        return Dataset(*splits, classes, preprocessing, (*notes, *split_notes), method)

    def _require_images(self, layout: Layout, places: Sequence[Place]) -> None:
        filled = set(places)
        for folder, place in layout.places.items():
            # An empty test/cat/ loses no class, as long as train/cat/ has images.
            if place.split == TRAIN and place not in filled and place.class_name.strip():
                raise InputError(
                    f"The class folder {printable(str(self.path / folder))} holds no readable image. "
                    "Add some, or move the folder away if it is no class."
                )
        if len({place.class_name for place in filled}) < 2:
            raise InputError(f"{self.path} needs a folder of images for each of two classes or more.")

    def _labels(self, places: Sequence[Place]) -> tuple[np.ndarray, tuple[str, ...]]:
        """a/ beside A/ are two classes, while train/cat/ and test/Cat/ are one."""
        side_by_side = Counter((key(name), split) for name, split in {(tidy(n), s) for n, s in set(places)})
        collected = Labels(self.path, "keep" if max(side_by_side.values()) > 1 else "ignore")
        collected.add(*distinct([printable(place.class_name) for place in places]))
        return collected.finish()

    def _groups(self, subfolders: np.ndarray, labels: np.ndarray) -> Column | None:
        codes = np.where(subfolders == "", -1, np.unique(subfolders, return_inverse=True)[1])
        in_each_class = np.bincount(np.unique([labels, codes], axis=1)[0])
        detected = self.group is None and in_each_class.min() >= _SUBFOLDERS_AS_GROUPS
        return Column("subfolder", codes) if detected or self.group == "subfolder" else None
