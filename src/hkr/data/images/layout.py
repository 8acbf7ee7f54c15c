"""Which folders of a tree are classes, and which are splits."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from hkr.data.labels import key
from hkr.data.splits import SPLIT_NAMES, TRAIN, split_named


class Place(NamedTuple):
    class_name: str
    split: int


class Layout:
    """`places` maps the folders that hold a class's images, at any depth below them, to that class."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._children: defaultdict[PurePosixPath, list[PurePosixPath]] = defaultdict(list)
        for folder in map(PurePosixPath, folders):
            self._children[folder.parent].append(folder)
        tops = self._children[self._unwrapped(PurePosixPath())]
        self.places = self._classes_in_splits(tops) or self._splits_in_classes(tops)

    def locate(self, folder: str) -> tuple[Place | None, str]:
        """The place of the images in this folder, and the subfolder of their class that they lie in."""
        below = ""
        for path in (PurePosixPath(folder), *PurePosixPath(folder).parents):
            if path in self.places:
                return self.places[path], below
            below = path.name
        return None, ""

    def _unwrapped(self, folder: PurePosixPath, classes: Iterable[str] = ()) -> PurePosixPath:
        """Past any folder that only holds one other, as unpacking an archive leaves it."""
        while len(inner := self._children[folder]) == 1 and self._children[inner[0]]:
            if key(inner[0].name) in classes:
                break
            folder = inner[0]
        return folder

    def _classes_in_splits(self, tops: list[PurePosixPath]) -> dict[PurePosixPath, Place]:
        """train/cat/, seg_test/cat/. A class may be called "train" too: a split holds several folders."""
        splits = {top: split for top in tops if (split := split_named(top.name)) is not None}
        training = [top for top in splits if splits[top] == TRAIN]
        classes = {key(f.name) for top in training for f in self._children[self._unwrapped(top)]}
        if len(classes) < 2 or (len(splits) == 1 and key(training[0].name) not in SPLIT_NAMES):
            return {}
        return {
            folder: Place(folder.name, split)
            for top, split in splits.items()
            for folder in self._children[self._unwrapped(top, classes)]
        }

    def _splits_in_classes(self, tops: list[PurePosixPath]) -> dict[PurePosixPath, Place]:
        """cat/ alone, or cat/train/ beside cat/test/."""
        places = {top: Place(top.name, TRAIN) for top in tops}
        for top in tops:
            splits = {f: split for f in self._children[top] if (split := split_named(f.name)) is not None}
            if TRAIN in splits.values():
                places |= {folder: Place(top.name, split) for folder, split in splits.items()}
        return places
