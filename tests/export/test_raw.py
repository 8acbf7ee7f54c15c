"""`raw=true`: onnxruntime alone, on data as the user has it, gives the answers of `hkr certify`."""

import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import hkr
from hkr.cli.main import main
from hkr.export.raw_module import FLAG_BITS

SMALL = ("model.layers=D8", "trainer.max_epochs=2")


def answers(path, feed):
    session = onnxruntime.InferenceSession(path)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def assert_same(outputs, run, raw, radius="radius"):
    expected = run.certify(raw, allow_out_of_range=True)
    assert outputs["prediction"].tolist() == expected.prediction.tolist()
    assert outputs["label"].tolist() == [run.classes[index] for index in expected.prediction]
    assert (outputs[radius] <= expected.radius.numpy()).all()
    np.testing.assert_allclose(outputs[radius], expected.radius, rtol=1e-6)
    for cause, bit in FLAG_BITS.items():
        assert (outputs["flag"] & bit > 0).tolist() == [cause in text for text in expected.flags]


def test_a_table_has_one_input_for_each_column(train_run, tmp_path, capsys):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "City (of birth)": generator.choice(["São Paulo", "Gießen", "a.b [x]", None], 200),
            "radius": generator.normal(1e6, 1, 200),
            "smoker": generator.choice(["1", "0"], 200),
            "blood": generator.choice(["AA", "Aa", "aa"], 200),
            "weight": generator.normal(70, 9, 200),
        }
    )
    frame.assign(y=np.where(frame.weight > 70, "é <yes>", "no")).to_csv(tmp_path / "t.csv", index=False)
    keys = ["data=table", f"data.path={tmp_path / 't.csv'}", "data.label=y", "data.categorical=[smoker]"]
    folder, path = train_run(*keys, *SMALL), tmp_path / "model.onnx"
    assert main(["export", f"run={folder}", "raw=true", f"out={path}"]) == 0
    assert re.search(
        r"'City \(of birth\)' string \(N\), 'radius' double.*radius_", capsys.readouterr().out, re.S
    )
    assert hkr.__path__[0].encode() not in path.read_bytes()

    new = frame[:9].copy()
    new["City (of birth)"] = [
        "SÃO\u00a0 PAULO ",
        "Sa\u0303o Paulo",
        "GIESSEN",
        "gießen",
        "A.B [X]",
        "axb x",
        "",
        "N/A",
        "Oslo",
    ]
    new["smoker"] = ["1.0", "0", "TRUE", "false", " 1", "10", "0,0", "2", "1"]
    new.loc[2:3, "weight"], new.loc[4, "blood"] = [np.nan, 70_000], "aA"
    feed = {name: new[name].to_numpy(float if name in ("radius", "weight") else object) for name in new}
    outputs = answers(path, feed)
    assert_same(outputs, hkr.load(folder), new, radius="radius_")
    assert outputs["flag"].tolist() == [0, 0, 2, 1, 4, 4, 0, 4, 4]

    outputs = answers(
        path, {name: cells[:1] for name, cells in feed.items()} | {"weight": np.array([np.inf])}
    )
    assert outputs["radius_"] == 0 and outputs["flag"] & 8


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 8, 3), np.uint8), ((2, 30), np.float64), ((5,), np.float64)]
)
def test_pixels_and_arrays_come_as_in_training(train_run, tmp_path, shape, dtype):
    x = np.random.default_rng(0).normal(120, 20, (80, *shape)).astype(dtype)
    np.savez(tmp_path / "d.npz", x=x, y=np.arange(80) % 3)
    run = hkr.load(train_run("data=npz", f"data.path={tmp_path / 'd.npz'}", *SMALL))
    hkr.export_model(run, tmp_path / "model.onnx", raw=True)
    x[0] = x[0] // 100
    outputs = answers(tmp_path / "model.onnx", {"input": x[:6]})
    assert_same(outputs, run, x[:6])
    assert outputs["flag"].tolist() == [1, 0, 0, 0, 0, 0]


def test_a_format_1_table_exports_raw(tmp_path, request):
    old = request.path.parents[1] / "runs/format_1"
    run, frame = hkr.load(old / "table"), pd.read_csv(old / "table.csv")
    hkr.export_model(run, tmp_path / "model.onnx", raw=True)
    feed = {f.name: frame[f.name].to_numpy(float) for f in run.preprocessing.numeric}
    feed |= {f.name: frame[f.name].fillna("").to_numpy(object) for f in run.preprocessing.categorical}
    assert_same(answers(tmp_path / "model.onnx", feed), run, frame)


def test_raw_needs_onnx_and_a_preprocessing(tmp_path):
    for name, cause in ("m.pt2", "ONNX"), ("m.onnx", "no preprocessing"):
        with pytest.raises(ValueError, match=cause):
            hkr.export_model(hkr.nn.Linear(2, 1), tmp_path / name, (2,), raw=True)
