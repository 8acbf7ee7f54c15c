import pickle

import numpy as np
import pandas as pd
import pytest

import hkr
from hkr.cli.main import main
from hkr.errors import InputError


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "customer_id": np.arange(300),
            "income": generator.normal(40_000, 9_000, 300),
            "town": generator.choice(["Oslo", "Bergen", None], 300),
            "ward": pd.Categorical(generator.integers(3, size=300)),
            "member": generator.random(300) < 0.5,
        }
    )
    leaves = (frame["income"] - 40_000) / 3_000 + 3 * (frame["town"] == "Oslo") + generator.logistic(
        size=300
    ) > 4
    frame.loc[::25, "income"] = np.nan
    return frame, leaves.map({True: "leaves", False: "stays"}).rename("outcome")


@pytest.fixture(scope="module")
def model(table, short_search):
    return hkr.HKRClassifier(random_state=0).fit(*table)


def test_it_learns_from_text_and_gaps_and_leaves_identifiers_out(model, table):
    features = model.run_.preprocessing
    assert [feature.name for feature in features.numeric] == ["income"]
    assert [feature.name for feature in features.categorical] == ["town", "ward", "member"]
    assert model.score(*table) > 0.85


def test_predictions_probabilities_and_certificates_agree(model, table):
    predictions, certificate = model.predict(table[0]), model.certify(table[0])
    assert (predictions == model.classes_[model.predict_proba(table[0]).argmax(1)]).all()
    assert (predictions == model.classes_[certificate.prediction]).all()
    assert certificate.flags[0] == "filled in: income" and certificate.radius.min() > 0


def test_rows_may_come_in_any_form(model, table):
    frame = table[0].iloc[1:6]
    for rows in frame.iloc[:, ::-1].assign(extra=1), frame.to_numpy(), frame.to_dict("records"):
        assert (model.predict_proba(rows) == model.predict_proba(frame)).all()
    assert (pickle.loads(pickle.dumps(model)).predict_proba(frame) == model.predict_proba(frame)).all()
    with pytest.raises(InputError, match="no column 'town'"):
        model.predict(frame.drop(columns="town"))


def test_an_array_gives_the_same_model_as_its_frame():
    x = np.random.default_rng(0).normal(size=(80, 3))
    y, x[::9, 1] = x[:, 0] > 0, np.nan
    frame = pd.DataFrame(x, columns=["a", "b", "c"])
    of_array, of_frame = (hkr.HKRClassifier(random_state=0).fit(rows, y) for rows in (x, frame))
    assert (of_array.predict_proba(x) == of_frame.predict_proba(frame)).all()
    assert (of_array.certify(x).radius == of_frame.certify(frame).radius).all()


def test_another_unit_warns_a_prediction_and_stops_a_certificate(model, table):
    in_cents = table[0].assign(income=100 * table[0]["income"])
    with pytest.warns(UserWarning, match="'income'"):
        model.predict(in_cents)
    with pytest.raises(InputError, match="'income'"):
        model.certify(in_cents)


def test_weights_move_the_probabilities(model, table):
    frame, y = table
    shares = [
        fitted.predict_proba(frame)[:, 0].mean()
        for fitted in (
            model,
            hkr.HKRClassifier(class_weight={"leaves": 5}, random_state=0).fit(frame, y),
            hkr.HKRClassifier(random_state=0).fit(frame, y, sample_weight=1 + 4 * (y == "leaves")),
        )
    ]
    assert shares[0] == pytest.approx((y == "leaves").mean(), abs=0.03)
    assert shares[0] + 0.08 < shares[1] == pytest.approx(shares[2])


def test_a_missing_label_is_refused_by_its_row(table):
    with pytest.raises(InputError, match="row 7"):
        hkr.HKRClassifier().fit(table[0], table[1].mask(np.arange(300) == 7))


def test_a_saved_model_is_a_run_for_the_commands(model, table, tmp_path, capsys):
    run, rows = tmp_path / "run", tmp_path / "rows.csv"
    model.save(run)
    table[0].assign(outcome=table[1]).head(12).to_csv(rows, index=False)
    expected = model.certify(table[0].head(12)).radius
    np.testing.assert_allclose(hkr.load(run).certify(rows).radius, expected, rtol=1e-6)
    for command, out in ("certify", "c.csv"), ("attack", "attacked"), ("explain", "explained"):
        assert main([command, f"run={run}", f"input={rows}", f"out={tmp_path / out}"]) == 0
    assert main(["attack", f"run={run}", f"out={tmp_path}/none"]) == 2
    assert "input=PATH" in capsys.readouterr().err
    with pytest.raises(InputError, match="overwrite"):
        model.save(run)


def test_its_tolerance_gives_verdicts_also_once_saved(table, tmp_path):
    model = hkr.HKRClassifier(tolerance={"income": "5%"}, random_state=0).fit(*table)
    model.save(tmp_path / "run")
    verdicts = model.certify(table[0]).verdict
    assert {"proved", "broken"} <= set(verdicts)
    assert (hkr.load(tmp_path / "run").certify(table[0]).verdict == verdicts).all()
    with pytest.raises(InputError, match="salary"):
        hkr.HKRClassifier(tolerance={"salary": 1}).fit(*table)
