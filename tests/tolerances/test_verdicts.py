"""Verdicts against exhaustive grids of raw cells, which go through the real reader."""

import itertools
from decimal import Decimal

import numpy as np
import pytest
import torch
from torch import nn

from hkr import data
from hkr.certificates import Certifier
from hkr.data import ArrayPreprocessing, ImagePreprocessing, ReadOptions, Samples, TablePreprocessing
from hkr.data.options import Dialect
from hkr.data.tables.preprocessing import CategoricalFeature, NumericFeature
from hkr.nn import build_network
from hkr.tolerances import Judge, Tolerance, box_of

CLASSES = ("a", "b", "c")
TABLE = TablePreprocessing(
    numeric=(
        NumericFeature(name="age", mean=9.3, scale=5.1, low=0, high=20, whole=True),
        NumericFeature(name="pay", mean=1.7, scale=11.3, low=-30, high=30, gaps=True),
        NumericFeature(name="clock", mean=1.7e9, scale=0.7),
    ),
    categorical=(
        CategoricalFeature(name="town", categories=("", "oslo", "rome")),
        CategoricalFeature(name="ward", categories=("x", "y")),
    ),
    columns=("age", "pay", "clock", "town", "ward"),
)
TOWNS = ["Oslo", "Rome", None, "Lima"]


def read(raw, preprocessing=TABLE):
    options = ReadOptions(allow_out_of_range=True, pixel_range=preprocessing.bounds)
    (samples,) = data.read(raw, preprocessing, CLASSES, options)
    return samples


def random_certifier(seed, shape, outputs):
    torch.manual_seed(seed)
    width = int(np.prod(shape))
    network = nn.Sequential(nn.Flatten(), nn.Linear(width, 8), nn.ReLU(), nn.Linear(8, outputs))
    with torch.no_grad():
        network[-1].bias -= network(torch.rand(200, *shape)).median(0).values
    return Certifier(network, shape)


def random_rows(seed, count):
    rng = np.random.default_rng(seed)
    return [
        {
            "age": str(rng.integers(0, 21)),
            "pay": None if rng.random() < 0.1 else f"{rng.uniform(-30, 30):.2f}",
            "clock": f"{1.7e9 + rng.normal():.3f}",
            "town": TOWNS[rng.integers(4)],
            "ward": "xyz"[rng.integers(3)],
        }
        for _ in range(count)
    ]


def reach(cell, allowance):
    return abs(Decimal(cell)) * Decimal(allowance[:-1]) / 100 if "%" in allowance else Decimal(allowance)


def grid(row, setting):
    """In exact decimals, with the ends."""

    def cells(name):
        if setting.get(name) == "any":
            return TOWNS
        if name not in setting or row[name] is None:
            return [row[name]]
        return [str(Decimal(row[name]) + reach(row[name], setting[name]) * k / 4) for k in range(-4, 5)]

    return [dict(zip(row, each, strict=True)) for each in itertools.product(*map(cells, row))]


SETTINGS = [
    {"age": "2", "pay": "15%"},
    {"age": "10%", "town": "any"},
    {"pay": "3.3", "clock": "0.21", "town": "any"},
]


@pytest.mark.parametrize("has_cells", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_no_false_verdict_on_a_table(seed, has_cells):
    setting, rows = SETTINGS[seed % 3], random_rows(seed, 60)
    certifier, tolerance = (
        random_certifier(seed, TABLE.shape, 1 + seed // 3 * 2),
        Tolerance.of(setting, TABLE),
    )
    samples = read(rows) if has_cells else Samples(read(rows).inputs().numpy())
    prediction, box = certifier(samples.inputs()).prediction, box_of(samples, tolerance)
    found = Judge(certifier, tolerance, CLASSES, budget=2000)(samples)
    assert {"proved", "broken"} <= set(found.verdict)
    for index, row in enumerate(rows):
        inputs = read(grid(row, setting)).inputs()
        assert (inputs >= box.lower[index]).all() and (inputs <= box.upper[index]).all()
        if found.verdict[index] == "proved":
            assert (certifier(inputs).prediction == prediction[index]).all()
            assert row["pay"] is not None or "pay" not in setting
    broken = np.flatnonzero(found.verdict == "broken")
    replayed = certifier(read(found.counterexamples).inputs()).prediction
    assert (replayed != prediction[broken]).all() and replayed.tolist() == found.rival[broken].tolist()
    assert found.counterexamples["id"] == list(map(str, broken))
    for place, row in enumerate(rows[index] for index in broken):
        new = {name: column[place] for name, column in found.counterexamples.items()}
        assert isinstance(new["age"], int) and 0 <= new["age"] <= 20 and abs(new["pay"] or 0) <= 30
        assert (new["pay"] is None) == (row["pay"] is None)
        for name in ("age", "pay", "clock") if row["pay"] else ("age", "clock"):
            change = abs(Decimal(str(new[name])) - Decimal(row[name]))
            assert change <= reach(row[name], setting.get(name, "0"))
        assert new["ward"] == (row["ward"] if has_cells or row["ward"] != "z" else "(unknown)")


def test_a_flip_outside_the_range_or_between_whole_numbers_is_neither_proved_nor_broken():
    table = TablePreprocessing(numeric=TABLE.numeric[:1], columns=("age",))
    network = nn.Sequential(nn.Linear(1, 1))
    with torch.no_grad():
        network[0].weight.fill_(1), network[0].bias.fill_((9.3 + 0.5) / 5.1)  # flips at age -0.5
    judge = Judge(Certifier(network, (1,)), Tolerance.of({"age": 2}, table), CLASSES)
    found = judge(read({"age": [1, 2, -1, -2]}, table))
    assert found.verdict.tolist() == ["undecided", "proved", "broken", "broken"]
    assert found.counterexamples["age"] == [1, 0]
    judge = Judge(Certifier(network, (1,)), Tolerance.of({"age": 0.9}, table), CLASSES)
    assert judge(read({"age": [-1, -1.2]}, table)).verdict.tolist() == ["undecided", "broken"]


@pytest.mark.parametrize("percent", [10, 99, 100, 250])
def test_the_inverse_box_holds_every_value_that_could_have_been_read_so(percent):
    rng, tolerance = np.random.default_rng(0), Tolerance.of({"pay": f"{percent}%"}, TABLE)
    true = rng.normal(0, 20, 500)
    observed = true + np.abs(true) * percent / 100 * rng.choice([-1, -0.5, 0.3, 1], 500)
    true, observed = (read([{**random_rows(0, 1)[0], "pay": v} for v in pay]) for pay in (true, observed))
    box = box_of(observed, tolerance, inverse=True)
    assert (box.lower <= true.inputs()).all() and (true.inputs() <= box.upper).all()
    assert (box_of(observed, tolerance).upper < true.inputs()).any()
    if percent == 10:
        assert torch.isclose(box.upper[:, 1], true.inputs()[:, 1], atol=1e-5).sum() > 100


@pytest.mark.parametrize(
    ("preprocessing", "in_own_units"),
    [
        (ImagePreprocessing(shape=(1, 2, 2)), 0.07),
        (ImagePreprocessing(shape=(1, 2, 2), bounds=(-1, 1)), 0.07),
        (
            ArrayPreprocessing(shape=(2, 2), mean=(0.3, 0.4), scale=(0.5, 2), channels_last=True),
            [0.035, 0.14],
        ),
        (ArrayPreprocessing(shape=(4,), mean=(0.3, 0.1, 0, 1), scale=(0.5, 2, 1, 0.7)), 0.07),
    ],
)
def test_no_false_verdict_on_images_signals_and_vectors(preprocessing, in_own_units):
    shape, ends = preprocessing.shape, preprocessing.bounds or (-np.inf, np.inf)
    raw = np.random.default_rng(0).uniform(-0.1, 1.1, (80, *shape)).clip(*ends)
    certifier, samples = random_certifier(1, shape, 1), read(raw, preprocessing)
    prediction, tolerance = certifier(samples.inputs()).prediction, Tolerance.of(0.07, preprocessing)
    found, box = Judge(certifier, tolerance, CLASSES)(samples), box_of(samples, tolerance)
    steps = np.array(list(itertools.product([-1, -0.5, 0, 0.5, 1], repeat=4))).reshape(-1, *shape)
    for index in range(len(raw)):
        inputs = read((raw[index] + steps * in_own_units).clip(*ends), preprocessing).inputs()
        assert (inputs >= box.lower[index]).all() and (inputs <= box.upper[index]).all()
        is_stable = (certifier(inputs).prediction == prediction[index]).all()
        assert found.verdict[index] == ("proved" if is_stable else "broken")
    is_broken, new = found.verdict == "broken", found.counterexamples
    assert 0 < is_broken.sum() < len(raw) and ends[0] <= box.lower.min() and box.upper.max() <= ends[1]
    assert (np.abs(new - raw[is_broken]) <= in_own_units).all() and (new == new.clip(*ends)).all()
    assert (certifier(read(new, preprocessing).inputs()).prediction != prediction[is_broken]).all()


def test_a_network_that_unshuffles_gets_verdicts():
    image = ImagePreprocessing(shape=(1, 4, 4))
    torch.manual_seed(0)
    network = build_network("U-C4-D4", image.shape, 2)
    samples = read(np.full((3, *image.shape), 0.5), image)
    found = Judge(Certifier(network, image.shape), Tolerance.of(1e-6, image))(samples)
    assert set(found.verdict) == {"proved"} and found.counterexamples.shape == (0, *image.shape)


def test_a_box_that_holds_the_code_of_a_gap_is_not_proved_if_the_gap_flips():
    table = TablePreprocessing(numeric=TABLE.numeric[:1], columns=("age",), dialect=Dialect(missing=("0",)))
    network = nn.Sequential(nn.Linear(1, 1))
    (
        network[0].weight.data.fill_(1),
        network[0].bias.data.fill_(0.3),
    )  # the mean is of another class than 0 to 7
    certifier = Certifier(network, (1,))
    assert certifier(read({"age": [2, 0]}, table).inputs()).prediction.tolist() == [0, 1]
    judge = Judge(certifier, Tolerance.of({"age": 2}, table))
    assert judge(read({"age": [2, 3]}, table)).verdict.tolist() == ["undecided", "proved"]
