import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest
import yaml
from PIL import Image

import hkr.data
from hkr.data import sources
from hkr.data.splits import hold_out
from hkr.errors import InputError


def test_mnist_08_is_the_papers_data():
    data = hkr.data.load({"source": "mnist_08"})
    assert (len(data.train), len(data.val), np.bincount(data.test.labels).tolist()) == (
        10_596,
        1_178,
        [980, 974],
    )
    x = data.test.inputs()
    assert (x.shape[1:], x.min(), x.max()) == ((1, 28, 28), -1, 1)
    centre = x[:, 0, 13:15, 13:15].mean((1, 2))
    assert centre[data.test.labels == 0].mean() < -0.8 < 0 < centre[data.test.labels == 1].mean()
    assert data.test.inputs(slice(2)).add_(5).min() > data.test.inputs(slice(2)).max()
    stored = data.preprocessing.model_dump_json()
    assert pydantic.TypeAdapter(hkr.data.Preprocessing).validate_json(stored) == data.preprocessing


def test_two_moons_are_half_circles_of_radius_ten():
    data = hkr.data.load({"source": "two_moons"})
    distance = data.test.inputs()[data.test.labels == 0].norm(dim=1)
    assert (len(data.test), distance.mean(), distance.std()) == pytest.approx((2_000, 10, 0.5), abs=0.06)


@pytest.mark.parametrize("name", sources.BUILT_IN)
def test_each_config_lists_its_sources_settings_and_defaults(name):
    config = yaml.safe_load((Path(__file__).parents[2] / f"conf/data/{name}.yaml").read_text())
    kind = sources._source_type(config["source"], trusted=False)
    assert set(config) == set(kind.model_fields)
    given = {"source": name, "seed": 0} | ({"path": "/a"} if "path" in config else {})
    assert kind(**config | given) == kind(**given)


@pytest.mark.parametrize("seed", range(10))
def test_a_split_is_stratified_seeded_and_blind_to_the_order_of_classes(seed):
    rng = np.random.default_rng(seed)
    sizes = np.array([1, 2, *rng.integers(3, 300, 4)])
    labels = rng.permutation(np.repeat(np.arange(6), sizes))
    kept, held = hold_out(labels, len(labels) // 5, seed)
    assert sorted([*kept, *held]) == list(range(len(labels)))
    counts = np.bincount(labels[held], minlength=6)
    assert counts[:2].tolist() == [0, 1] and (abs(counts - sizes / 5) < 1.5).all()
    assert np.array_equal(hold_out(5 - labels, len(labels) // 5, seed)[1], held)
    assert not np.array_equal(hold_out(labels, len(labels) // 5, seed + 1)[1], held)


def test_a_users_source_is_imported_only_when_trusted(tmp_path, monkeypatch):
    (tmp_path / "my_points.py").write_text(
        "import numpy as np, hkr.data as d\n"
        "class Points(d.Source):\n"
        "    count: int\n"
        "    def load(self):\n"
        "        s = d.Samples(np.eye(self.count), np.arange(self.count) % 2)\n"
        "        return d.Dataset(s, s, s, ('a', 'b'), d.ArrayPreprocessing(shape=(self.count,)))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    config = {"source": "my_points.Points", "count": 4}
    with pytest.raises(InputError, match="my_points.Points"):
        hkr.data.load(config, trusted=False)
    assert "my_points" not in sys.modules
    assert hkr.data.load(config).train.inputs().shape == (4, 4)
    with pytest.raises(InputError, match="Did you mean 'count'"):
        hkr.data.load({"source": "my_points.Points", "cont": 4})


def test_a_pair_of_tables_or_arrays_shares_one_standardisation(tmp_path):
    a, b = np.random.default_rng(0).normal([[[0, 0]], [[3, 50]]], [1, 20], (2, 30, 2))
    both = np.vstack([a, b])
    frame = pd.DataFrame(a, columns=["u", "v"]).assign(kind=[0, 1] * 15)
    pd.DataFrame(b[:, ::-1], columns=["V", "U"]).to_csv(tmp_path / "b.csv", index=False)
    for pair in ((a, b), (frame, tmp_path / "b.csv"), (frame, b)):
        for standardise, expected in ((True, (both - both.mean(0)) / both.std(0)), (False, both)):
            first, second, _ = hkr.data.read_pair(*pair, label="kind", standardise=standardise)
            np.testing.assert_allclose(np.vstack([first.inputs(), second.inputs()]), expected, atol=1e-5)


def test_a_pair_of_images_meets_in_one_pixel_range():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 8, 8), np.uint8)
    pictures = list(map(Image.fromarray, pixels))
    for pair in ((pixels, pixels / 255), (pixels / 255, pictures), (pictures, pictures), (pixels, pixels)):
        for side in hkr.data.read_pair(*pair)[:2]:
            np.testing.assert_allclose(side.inputs()[:, 0], pixels / 255, atol=1e-7)
