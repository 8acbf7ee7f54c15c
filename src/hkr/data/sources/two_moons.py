"""scikit-learn's two moons, ten times as large, so that a margin of 1 fits between them."""

import pydantic
from sklearn.datasets import make_moons

from hkr.data import limits
from hkr.data.preprocessing import ArrayPreprocessing
from hkr.data.samples import Dataset, Samples
from hkr.data.sources import Source

SCALE = 10
VAL_SAMPLES, TEST_SAMPLES = 1_000, 2_000


class TwoMoons(Source):
    samples: int = pydantic.Field(default=4_000, ge=2, le=limits.SAMPLES)
    noise: pydantic.NonNegativeFloat = 0.05

    def load(self) -> Dataset:
        plane = ArrayPreprocessing(shape=(2,))
        splits = []
        for part, count in enumerate((self.samples, VAL_SAMPLES, TEST_SAMPLES)):
            points, labels = make_moons(count, noise=self.noise, random_state=(3 * self.seed + part) % 2**32)
            splits.append(Samples(plane.standardise(SCALE * points), labels))
        train, val, test = splits
        return Dataset(train, val, test, ("upper", "lower"), plane, split="random")
