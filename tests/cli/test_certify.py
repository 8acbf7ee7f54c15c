import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import hkr
from hkr.cli.main import main
from hkr.data import limits
from hkr.files import read_columns

SHORT = ("trainer.max_epochs=20", "model.layers=D8")


@pytest.fixture(scope="module")
def cases(tmp_path_factory, train_run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": range(100, 180), "mass": rng.normal(7e4, 1e4, 80), "ph": rng.normal(7, 0.1, 80)}
    )
    frame["ward"], frame["state"] = (
        rng.choice(["a", "b"], 80),
        np.where(frame["mass"] > 7e4, "=1+1", "<script>"),
    )
    frame.to_csv(path := tmp_path_factory.mktemp("cases") / "cases.csv", index=False)
    return frame, train_run("data=table", f"data.path={path}", "data.label=state", *SHORT)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory, train_run):
    root, pixels = (
        tmp_path_factory.mktemp("pictures"),
        np.random.default_rng(0).integers(0, 128, (20, 8, 8), np.uint8),
    )
    pixels[10:] += 100
    for index, image in enumerate(pixels):
        (folder := root / ("dark" if index < 10 else "light")).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{index:02d}.png")
    return root, pixels, train_run("data=folder", f"data.path={root}", *SHORT)


def certify(run, source, out, *more):
    assert main(["certify", f"run={run}", f"input={source}", f"out={out}", *more]) == 0
    return pd.DataFrame(read_columns(out)).set_index("id")


def test_a_table_gets_the_radii_of_the_runs_own_test_rows(cases, tmp_path, capsys):
    frame, run = cases
    frame.iloc[:, ::-1].to_csv(tmp_path / "new, é (1).csv", index=False, sep=";", decimal=",")
    result = certify(run, tmp_path / "new, é (1).csv", tmp_path / "out.csv")
    assert list(result)[:5] == ["label", "prediction", "score", "radius", "probability"]
    assert list(result)[-3:] == ["flags", "leeway mass", "leeway ph"]
    tested = pd.DataFrame(read_columns(run / "predictions.csv")).set_index("id")
    assert result.loc[tested.index, ["label", "prediction"]].equals(tested[["label", "prediction"]])
    np.testing.assert_allclose(
        result.loc[tested.index, "radius"].astype(float), tested["radius"].astype(float)
    )
    assert "standard deviations" in capsys.readouterr().out
    assert ",=1+1" not in (tmp_path / "out.csv").read_text()


def test_no_cell_changes_the_prediction_within_its_leeway(cases, tmp_path):
    frame, run = cases[0].drop(columns="state"), hkr.load(cases[1])
    frame.loc[3, "ph"] = None
    frame.to_csv(tmp_path / "new.csv", index=False)
    result = certify(run.path, tmp_path / "new.csv", tmp_path / "out.csv")
    assert "label" not in result and np.flatnonzero(result["leeway ph"] == "").tolist() == [3]
    frame, result = frame.drop(3), result.drop("103")
    leeway, before = result["leeway mass"].astype(float).to_numpy(), run.certify(frame).prediction

    def flips(factor):
        return int(
            (run.certify(frame.assign(mass=frame["mass"] + factor * leeway)).prediction != before).sum()
        )

    assert flips(1) == flips(-1) == 0 < flips(3)


def test_a_folder_and_an_array_of_its_pixels_agree(pictures, tmp_path, monkeypatch):
    root, pixels, run = pictures
    monkeypatch.setattr(limits, "CHUNK_ROWS", 6)
    np.savez(tmp_path / "x.npz", x=pixels, y=np.arange(20) // 10)
    files, array = (
        certify(run, root, tmp_path / "a.csv"),
        certify(run, tmp_path / "x.npz", tmp_path / "b.csv"),
    )
    assert files.index[-1] == "light/19.png" and files.values.tolist() == array.values.tolist()
    expected = hkr.certify(hkr.load(run).model, pixels[:, None] / 255)
    np.testing.assert_allclose(array["radius"].astype(float), expected.radius, atol=1e-6)


def test_a_late_nan_is_named_and_leaves_no_file(pictures, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 6)
    x = pictures[1] / 255
    x[17, 0, 0] = np.nan
    np.save(tmp_path / "x.npy", x)
    arguments = [
        f"run={pictures[2]}",
        f"input={tmp_path}/x.npy",
        f"out={tmp_path}/out.csv",
        "pixel_range=[0,1]",
    ]
    assert main(["certify", *arguments]) == 2
    assert "sample 17" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


def test_certify_imports_nothing_heavy(pictures, tmp_path):
    script = "import sys; from hkr.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    arguments = ["certify", f"run={pictures[2]}", f"input={pictures[0]}", f"out={tmp_path}/out.csv"]
    printed = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    ).stdout
    heavy = {"pytorch_lightning", "pandas", "sklearn", "scipy", "matplotlib", "torchvision", "torch._dynamo"}
    assert "Certified 20 samples" in printed and not heavy.intersection(printed.split())


def test_grams_for_kilograms_stop_the_command_and_write_nothing(cases, tmp_path, capsys):
    frame, run = cases
    frame.assign(mass=frame["mass"] * 1000).to_csv(tmp_path / "new.csv", index=False)
    assert main(["certify", f"run={run}", f"input={tmp_path}/new.csv", f"out={tmp_path}/out.csv"]) == 2
    assert "Column 'mass'" in (error := capsys.readouterr().err) and "allow_out_of_range=true" in error
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]
    result = certify(run, tmp_path / "new.csv", tmp_path / "out.csv", "allow_out_of_range=true")
    assert set(result["flags"]) == {"far outside the training range: mass"}
    assert "Mean radius" not in capsys.readouterr().out


def test_an_outlier_is_in_the_accuracy_and_not_in_the_mean_radius(cases, tmp_path, capsys):
    frame, run = cases[0].copy(), cases[1]
    frame.loc[5, "ph"] = -999
    frame.to_csv(tmp_path / "new.csv", index=False)
    result, printed = certify(run, tmp_path / "new.csv", tmp_path / "out.csv"), capsys.readouterr().out
    assert result.index[result["flags"] != ""].tolist() == ["105"]
    assert result["flags"].tolist() == hkr.load(run).certify(frame).flags.tolist()
    mean = float(re.search(r"right or wrong: ([\d.]+)\.", printed)[1])
    assert mean == pytest.approx(result["radius"].drop("105").astype(float).mean(), rel=0.01)
    assert "Read 80 samples" in printed and "on 80 labelled samples" in printed


def test_a_key_goes_on_past_a_corrupt_image(pictures, tmp_path, capsys):
    root, run = shutil.copytree(pictures[0], tmp_path / "images"), pictures[2]
    whole = certify(run, root, tmp_path / "whole.csv")
    (root / "dark/03.png").write_text("x")
    assert main(["certify", f"run={run}", f"input={root}", f"out={tmp_path}/out.csv"]) == 2
    assert re.search("dark/03.png.*skip_unreadable=true", capsys.readouterr().err)
    result = certify(run, root, tmp_path / "out.csv", "skip_unreadable=true")
    assert result.loc["dark/03.png"].tolist() == ["dark", *[""] * 6, "unreadable: image"]
    assert result.drop("dark/03.png").equals(whole.drop("dark/03.png"))
    certificate = hkr.load(run).certify(root, skip_unreadable=True)
    assert certificate.prediction[3] == -1 and certificate.radius.isnan().nonzero().tolist() == [[3]]
