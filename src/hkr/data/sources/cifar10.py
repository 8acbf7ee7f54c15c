"""CIFAR-10 through torchvision, which compares each file's checksum before it unpickles it."""

import shutil
from pathlib import Path

import numpy as np
from torchvision.datasets import CIFAR10
from torchvision.datasets.utils import check_integrity

from hkr.data.samples import Dataset
from hkr.data.sources.public import PublicSource


class Cifar10(PublicSource):
    def load(self) -> Dataset:
        try:
            return self._read()
        except RuntimeError:  # torchvision's word for a missing or damaged file
            archive = self.data_root / CIFAR10.filename
            advice = (
                f"CIFAR-10 is missing or damaged: put {CIFAR10.filename} ({CIFAR10.url}) in {archive.parent}."
            )
            at_hand = check_integrity(archive, CIFAR10.tgz_md5)

        def unpack_to(root: Path) -> None:
            if at_hand:
                shutil.copy(archive, root)
            CIFAR10(root, download=True)

        self.model_copy(update={"download": self.download or at_hand}).fetch(unpack_to, advice)
        return self._read()

    def _read(self) -> Dataset:
        arrays = []
        for train in (True, False):
            part = CIFAR10(self.data_root, train=train)
            arrays += [np.ascontiguousarray(part.data.transpose(0, 3, 1, 2)), np.array(part.targets)]
        return self.dataset(arrays, part.classes)
