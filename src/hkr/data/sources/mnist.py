"""MNIST and Fashion-MNIST, in torchvision's layout and downloaded by it."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import ClassVar

import numpy as np

from hkr.data import limits
from hkr.data.samples import Dataset
from hkr.data.sources.public import PublicSource

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


class Mnist(PublicSource):
    torchvision_name: ClassVar[str] = "MNIST"
    classes: ClassVar[tuple[str, ...]] = tuple("0123456789")

    def load(self) -> Dataset:
        images, labels, test_images, test_labels = self.arrays()
        return self.dataset([images[:, None], labels, test_images[:, None], test_labels], self.classes)

    def arrays(self) -> list[np.ndarray]:
        """The content of the four files."""
        folder = self.data_root / self.torchvision_name / "raw"
        found = {name: _read_either(folder / name) for name in FILES}
        if lacking := [f"{name}.gz" for name, array in found.items() if array is None]:
            advice = f"{self.torchvision_name} is missing or damaged: put {', '.join(lacking)} in {folder}."
            self.fetch(self._download_to, advice)
            return self.model_copy(update={"download": False}).arrays()
        return [array for array in found.values() if array is not None]

    def _download_to(self, root: Path) -> None:
        import torchvision

        getattr(torchvision.datasets, self.torchvision_name)(root, download=True)


class FashionMnist(Mnist):
    torchvision_name = "FashionMNIST"
    classes = (
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    )


def _read_either(path: Path) -> np.ndarray | None:
    """The array in an IDX file, packed or not, or None when there is no whole one.

    torchvision's reader wants unpacked files, and takes any that exist. Here gzip's own checksum
    and the header's length decide, so a repacked copy such as Debian's works and a cut one does not.
    """
    for candidate, opener in ((path.with_suffix(".gz"), gzip.open), (path, open)):
        try:
            with opener(candidate, "rb") as file:
                axes = 3 if "idx3" in path.name else 1
                magic, *shape = struct.unpack(f">{axes + 1}I", file.read(4 * (axes + 1)))
                if magic == 0x800 + axes and math.prod(shape) <= limits.UNPACKED_BYTES:
                    return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
        except (OSError, EOFError, ValueError, struct.error, zlib.error):
            continue
    return None
