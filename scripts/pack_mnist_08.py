"""Rebuild the digits that ship in the package from the four standard MNIST files.

python scripts/pack_mnist_08.py    # reads $HKR_DATA/MNIST/raw, and downloads it if it is missing
"""

from pathlib import Path

import numpy as np

from hkr.data.sources.mnist import Mnist
from hkr.files import atomic_path

TARGET = Path(__file__).parents[1] / "src/hkr/data/sources/mnist_08.npz"


def main() -> None:
    x_train, y_train, x_test, y_test = Mnist().arrays()
    train, test = np.isin(y_train, (0, 8)), np.isin(y_test, (0, 8))
    with atomic_path(TARGET) as partial:
        np.savez_compressed(
            partial, x_train=x_train[train], y_train=y_train[train], x_test=x_test[test], y_test=y_test[test]
        )
    print(f"{TARGET}: {train.sum():,} training and {test.sum():,} test images")


if __name__ == "__main__":
    main()
