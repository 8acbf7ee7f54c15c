"""The paper's MNIST task, 0 against 8. The digits ship in the package: see mnist_08.LICENSE."""

import math
from importlib import resources

import numpy as np

from hkr.data.preprocessing import ImagePreprocessing
from hkr.data.samples import Dataset, Samples
from hkr.data.sources import Source
from hkr.data.splits import hold_out


class Mnist08(Source):
    def load(self) -> Dataset:
        pixels = ImagePreprocessing(shape=(1, 28, 28), bounds=(-1, 1))
        with (resources.files(__package__) / "mnist_08.npz").open("rb") as file, np.load(file) as packed:
            labels = (packed["y_train"] == 8).astype(np.int64)
            pool = Samples(packed["x_train"][:, None], labels, bounds=pixels.bounds)
            test = Samples(packed["x_test"][:, None], packed["y_test"] == 8, bounds=pixels.bounds)
        train, val = hold_out(labels, math.ceil(len(pool) / 10), self.seed)
        return Dataset(pool.subset(train), pool.subset(val), test, ("0", "8"), pixels)
