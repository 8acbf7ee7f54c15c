from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from hkr.data import TablePreprocessing


@pytest.mark.parametrize("seed", range(20))
def test_a_cell_moved_by_its_leeway_stays_within_the_radius(seed, read_all):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-8, 8)
    mean = scale * rng.normal() * 10 ** rng.uniform(0, 13)
    table = TablePreprocessing(numeric=[{"name": "a", "mean": mean, "scale": scale}])
    cells = mean + scale * rng.normal(size=100) * 10 ** rng.uniform(-2, 4, 100)
    radius = 10 ** rng.uniform(-8, 2, 100)
    inputs = read_all(pd.DataFrame({"a": cells}), table)[0]
    leeway = table.leeway(inputs, radius)[:, 0]
    assert (leeway >= 0).all() and (leeway < radius * scale).all()
    for direction in (-1, 1):
        moved = read_all(pd.DataFrame({"a": cells + direction * leeway}), table)[0]
        for before, after, allowed in zip(inputs[:, 0].tolist(), moved[:, 0].tolist(), radius, strict=True):
            assert abs(Fraction(after) - Fraction(before)) < Fraction(allowed)


@pytest.fixture
def table():
    return TablePreprocessing(
        numeric=[{"name": "a", "mean": 10, "scale": 2}, {"name": "b", "mean": 0, "scale": 5, "gaps": True}],
        categorical=[{"name": "c", "categories": ["x", "y"]}],
    )


def test_only_an_empty_cell_has_no_leeway(table, read_all):
    inputs = read_all(pd.DataFrame({"a": [10.0, 12.0], "b": [-0.0, None], "c": "x"}), table)[0]
    np.testing.assert_allclose(table.leeway(inputs, [1, 0.5]), [[2, 5], [1, np.nan]], rtol=2e-5)


def test_changes_are_in_the_users_units(table, read_all):
    before = read_all(pd.DataFrame({"a": [12.0], "b": [None], "c": "x"}), table)[0][0]
    assert table.changes(before, [-0.5, 0, 0, 1]) == [
        ("a", 12, 9, 1.5),
        ("b", None, 0, 0),
        ("c", "x", "y", 2**0.5),
    ]
