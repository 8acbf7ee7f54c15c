"""`hkr attack`, `explain`, `export` and `distance`, as a user types them."""

import dataclasses
import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import hkr
from hkr.cli.main import COMMANDS, main
from hkr.files import read_columns


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"$x_$": generator.normal(4e4, 1e4, 200).round(), "plan": generator.choice(["basic", "=1+1"], 200)}
    )
    frame["y"] = np.where(frame["$x_$"] / 1e4 + 3 * (frame["plan"] == "basic") > 5.5, "<script>", "no")
    path = tmp_path_factory.mktemp("table") / "rows, (é).csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def table_run(train_run, table):
    return train_run(
        "data=table", f"data.path={table}", "data.label=y", "model.layers=D8", "trainer.max_epochs=10"
    )


@pytest.fixture(scope="module")
def array_run(train_run, tmp_path_factory):
    def train(shape, dtype):
        labels = np.arange(60) % 3
        values = np.random.default_rng(0).integers(60, 100, (60, *shape)) + 40 * labels.reshape(
            -1, *[1] * len(shape)
        )
        path = tmp_path_factory.mktemp("array") / "data.npz"
        np.savez(path, x=values.astype(dtype), y=labels)
        return train_run("data=npz", f"data.path={path}", "model.layers=D8", "trainer.max_epochs=10")

    return train


@pytest.fixture(scope="module")
def image_run(array_run):
    return array_run((3, 8, 8), np.uint8)


def test_attack_draws_from_the_whole_input_whatever_the_batch_size(table_run, table, tmp_path):
    command = [
        "attack",
        f"run={table_run}",
        f"input={table}",
        "samples=11",
        "attack=pgd_l2",
        "attack.eps=0.8",
    ]
    assert main([*command, f"out={tmp_path}", "batch_size=4"]) == 0
    results = {"summary.json", "samples.csv", "counterexamples.csv", "examples.npy"}
    assert names(tmp_path) == {*results, "accuracy.png", "examples.png"}
    first = read_columns(tmp_path / "samples.csv")
    rows, labels = list(map(int, first["id"])), pd.read_csv(table)["y"]
    assert len(rows) == 11 and rows == sorted(set(rows)) and rows[-1] > len(labels) / 2
    assert first["label"] == labels[rows].tolist()

    (tmp_path / "mine.txt").touch()
    assert main([*command, f"out={tmp_path}"]) == 2
    assert main([*command, f"out={tmp_path}", "overwrite=true"]) == 0
    assert read_columns(tmp_path / "samples.csv")["outcome"] == first["outcome"]
    assert "mine.txt" in names(tmp_path)


def test_attack_says_when_a_norm_is_not_certified(image_run, tmp_path, capsys):
    assert (
        main(["attack", f"run={image_run}", "attack=wasserstein", "attack.steps=2", f"out={tmp_path}"]) == 0
    )
    assert capsys.readouterr().out.count("not certified") == 6
    assert (
        json.loads((tmp_path / "summary.json").read_text())["samples"]
        == hkr.load(image_run).metrics["test_samples"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["attack", "attack=wasserstein"], "needs a model of images"),
        (["attack", "attack.eps=[1,-1]"], "attack.eps"),
        (["attack", "attack.step=3"], "Did you mean 'steps'"),
        (["explain", "samples=0"], "samples"),
        (["export", "format=pt2"], "ends in .onnx"),
    ],
)
def test_a_wrong_setting_is_one_line_and_writes_nothing(table_run, tmp_path, capsys, arguments, message):
    assert main([*arguments, f"run={table_run}", f"out={tmp_path / 'result.onnx'}"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not names(tmp_path)


def test_the_changes_that_explain_lists_flip_the_users_own_rows(table_run, table, tmp_path):
    assert main(["explain", f"run={table_run}", f"input={table}", "samples=30", f"out={tmp_path}"]) == 0
    assert "changes.png" in names(tmp_path)
    explained, changes = (read_columns(tmp_path / name) for name in ("explanations.csv", "changes.csv"))
    edited = pd.read_csv(table, dtype=str).loc[map(int, explained["id"])].reset_index(drop=True)
    for sample, feature, after in zip(changes["id"], changes["feature"], changes["after"], strict=True):
        edited.loc[explained["id"].index(sample), feature] = after
    edited.to_csv(tmp_path / "edited.csv", index=False)
    run = hkr.load(table_run)
    predictions = [run.classes[i] for i in run.certify(tmp_path / "edited.csv").prediction]
    assert predictions == explained["flipped_prediction"]
    assert all(map(str.__ne__, predictions, explained["prediction"]))


def test_explain_compares_runs_only_on_the_same_data(image_run, table_run, tmp_path, capsys):
    assert main(["explain", f"run=[{image_run},{table_run}]", f"out={tmp_path}"]) == 2
    assert "differ in their classes or preprocessing" in capsys.readouterr().err
    assert main(["explain", f"run=[{image_run},{image_run}]", "samples=2", f"out={tmp_path}"]) == 0
    assert {"triplets.png", "counterfactuals.png", "gradients.png"} < names(tmp_path)
    flipped = np.load(tmp_path / "flipped.npy")
    assert flipped.shape == (4, 3, 8, 8) and flipped.min() >= 0 and flipped.max() <= 1


@pytest.mark.parametrize(("shape", "figure"), [((5,), "changes.png"), ((2, 16), "gradients.png")])
def test_explain_takes_vectors_and_signals(array_run, tmp_path, shape, figure):
    assert main(["explain", f"run={array_run(shape, np.float32)}", "samples=1", f"out={tmp_path}"]) == 0
    rows = read_columns(tmp_path / "explanations.csv")
    assert figure in names(tmp_path) and float(rows["radius"][0]) <= float(rows["distance"][0])


def test_an_exported_table_model_carries_what_it_takes_to_encode_a_row(table_run, table, tmp_path):
    assert main(["export", f"run={table_run}", f"out={tmp_path / 'model.onnx'}"]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["hkr.json"])
    frame, features = pd.read_csv(table), metadata["preprocessing"]
    columns = [(frame[f["name"]] - f["mean"]) / f["scale"] for f in features["numeric"]]
    columns += [frame[f["name"]] == category for f in features["categorical"] for category in f["categories"]]
    _, radius, prediction = session.run(None, {"input": np.column_stack(columns).astype(np.float32)})
    run = hkr.load(table_run)
    expected = run.certify(table)
    assert metadata["classes"] == run.classes and prediction.tolist() == expected.prediction.tolist()
    np.testing.assert_allclose(radius, expected.radius, rtol=1e-6)


def test_distance_brackets_a_known_shift_and_says_when_it_subsamples(tmp_path, capsys):
    a, b = np.random.default_rng(0).normal(size=(2, 400, 4))
    for name, points in {"a": a + 50, "b": b, "few": a[:3] + 50, "same": a[:3]}.items():
        np.save(tmp_path / f"{name}.npy", points)

    def distance(a, b):
        out = tmp_path / f"{a}.json"
        assert (
            main(
                ["distance", f"a={tmp_path / a}", f"b={tmp_path / b}", "samples=300", "steps=3", f"out={out}"]
            )
            == 0
        )
        return json.loads(out.read_text()), capsys.readouterr().out

    result, text = distance("a.npy", "b.npy")
    assert result["exact"] == pytest.approx(100, rel=0.01) and "subsample of 300 and 300" in text
    assert 99 < result["lower_bound"]["low"] < 100 and "upward" in text and "downward" in text
    assert result["outside_the_range_of_a"]["mostly_in_b"] == [f"feature {i}" for i in range(4)]
    result, text = distance("few.npy", "same.npy")
    assert result["exact"] == pytest.approx(100) and result["lower_bound"] is None and "all samples" in text


@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_distance_is_exact_beside_a_huge_value_and_counts_its_rows(tmp_path, capsys, suffix):
    a, b = np.append(np.random.default_rng(0).normal(size=(2, 200)), [[9999999999]] * 2, axis=1)
    for name, values in (("a", a), ("b", b)):
        np.save(tmp_path / f"{name}.npy", values[:, None])
        pd.DataFrame({"x": values}).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "a.csv").write_text((tmp_path / "a.csv").read_text() + "\n")
    sides = [f"{name}={tmp_path / name}.{suffix}" for name in "ab"]
    assert main(["distance", *sides, "steps=1", f"out={tmp_path / 'out.json'}"]) == 0
    exact = json.loads((tmp_path / "out.json").read_text())["exact"]
    assert exact == pytest.approx(np.abs(np.sort(a) - np.sort(b)).mean(), rel=1e-5)
    text = "".join(capsys.readouterr())
    assert text.count("Lines passed over") == (suffix == "csv")
    assert text.count("Read 201 ") == 2 and "alone: 1 of a and 1 of b" in text


@pytest.mark.parametrize(("command", "rows"), [("attack", "samples.csv"), ("explain", "explanations.csv")])
def test_new_input_is_counted_flagged_and_checked(table_run, table, tmp_path, capsys, command, rows):
    frame = pd.read_csv(table).head(30).astype(object)
    frame.loc[:1, "$x_$"] = [9e9, "4x4"]
    frame.to_csv(tmp_path / "odd.csv", index=False)
    arguments = [command, f"run={table_run}", "skip_unreadable=true"]
    assert main([*arguments, f"input={tmp_path / 'odd.csv'}", f"out={tmp_path / 'odd'}"]) == 0
    assert "Read 30 " in capsys.readouterr().out
    written = read_columns(tmp_path / "odd" / rows)
    assert "far outside" in written["flags"][0] and "unreadable" in written["flags"][1]
    assert not any(written["flags"][2:])
    assert all(len(np.load(path)) == 30 for path in (tmp_path / "odd").glob("*.npy"))
    if command == "attack":
        summary = json.loads((tmp_path / "odd" / "summary.json").read_text())
        ordinary = [float(cell) for cell in written["distance"][1:] if cell]
        assert summary["mean_distance"] == pytest.approx(np.mean(ordinary)) and summary["samples"] == 30

    frame[2:].assign(**{"$x_$": frame["$x_$"][2:] * 1000}).to_csv(tmp_path / "cents.csv", index=False)
    arguments += [f"input={tmp_path / 'cents.csv'}", "samples=2", f"out={tmp_path / 'cents'}"]
    assert main(arguments) == 2 and not (tmp_path / "cents").exists()
    assert "allow_out_of_range" in capsys.readouterr().err
    assert main([*arguments, "allow_out_of_range=true"]) == 0


@pytest.mark.filterwarnings("error:Glyph")
def test_figures_number_the_names_that_their_font_lacks(table_run, table, tmp_path, monkeypatch):
    run = hkr.load(table_run)
    monkeypatch.setattr("hkr.cli.explain.load", lambda _: dataclasses.replace(run, classes=["猫", "狗"]))
    assert main(["explain", f"run={table_run}", f"input={table}", "samples=4", f"out={tmp_path}"]) == 0
    assert set(read_columns(tmp_path / "figure_names.csv")["text"]) == {"猫", "狗"}


def test_a_console_that_lacks_a_character_still_gets_the_text(table_run, tmp_path, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", console)
    assert all(main([command, "--help"]) == 0 for command in COMMANDS)
    assert main(["explain", f"run={table_run}", f"out={tmp_path}"]) == 0
    assert b" -> " in console.buffer.getvalue()
