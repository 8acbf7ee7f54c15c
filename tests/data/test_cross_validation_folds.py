import numpy as np
import pandas as pd
import pytest

from hkr import data
from hkr.data.folds import Fold
from hkr.errors import InputError


def folds_of(tmp_path, total=3, keys=(), rows=slice(None), **columns):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame({"x": rng.normal(size=120), "y": np.arange(120) % 4 == 0}).iloc[rows].assign(**columns)
    )
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    config = {"source": "table", "path": path, "label": "y", **dict(keys)}
    folds = [data.load(config, fold=Fold(number, total)) for number in range(total)]
    return frame, folds, [[np.array(s.ids, int) for s in (f.train, f.val, f.test)] for f in folds]


def test_each_row_is_tested_once_and_never_shapes_its_own_preprocessing(tmp_path):
    frame, folds, rows = folds_of(tmp_path)
    assert sorted(np.concatenate([test for *_, test in rows])) == list(range(120))
    for fold, (train, _, test) in zip(folds, rows, strict=True):
        assert frame["y"][test].sum() == 10
        assert fold.preprocessing.numeric[0].mean == pytest.approx(frame["x"][train].mean())


def test_groups_and_copies_stay_whole(tmp_path):
    for keys, column, more in (
        ({"group": "ward"}, "ward", {"ward": np.arange(120) // 8}),
        ({}, "x", {"rows": np.arange(120) // 2, "z": np.sin(np.arange(120) // 2)}),
    ):
        frame, _, rows = folds_of(tmp_path, keys=keys, **more)
        for train, val, test in rows:
            assert not set(frame[column].iloc[test]) & set(frame[column].iloc[np.r_[train, val]])


def test_a_fold_in_time_learns_from_the_past_alone(tmp_path):
    frame, _, rows = folds_of(tmp_path, keys={"time": "day"}, day=np.arange(120)[::-1] // 2)
    for number, (train, val, test) in enumerate(rows, start=1):
        assert frame["day"][np.r_[train, val]].max() < frame["day"][test].min()
        assert (len(train) + len(val), len(test)) == (30 * number, 30)


def test_the_datas_own_test_split_is_in_no_fold(tmp_path):
    *_, rows = folds_of(tmp_path, keys={"split": "part"}, part=["train"] * 90 + ["test"] * 30)
    assert all(sorted(np.concatenate(fold)) == list(range(90)) for fold in rows)


def test_more_folds_than_groups_are_refused(tmp_path):
    with pytest.raises(InputError, match="too few groups"):
        folds_of(tmp_path, 7, {"group": "ward"}, ward=np.arange(120) // 20)
