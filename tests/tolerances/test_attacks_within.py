"""`hkr attack` and `hkr explain` keep to fixed columns, ranges and whole numbers."""

import json

import numpy as np
import pandas as pd
import pytest

import hkr
from hkr.cli.main import main

AGE = "Âge (years)"
BOX = "tolerance={âge (years):4,income:30%}"


def command(name, run, source, out, *more):
    assert main([name, f"run={run.path}", f"input={source}", f"out={out}", "samples=150", *more]) == 0


@pytest.mark.parametrize("attack", ["deepfool", "pgd_linf"])
@pytest.mark.parametrize("box", [BOX, "tolerance=null"])
def test_an_attacks_examples_are_valid_rows_that_replay(
    people, people_file, people_run, tmp_path, attack, box
):
    command("attack", people_run, people_file, tmp_path, f"attack={attack}", box)
    rows, new = (
        pd.read_csv(tmp_path / name, index_col="id") for name in ("samples.csv", "counterexamples.csv")
    )
    fooled, old = rows[rows["outcome"] == "fooled"], people.set_index("id").loc[new.index]
    assert list(new.index) == list(fooled.index) and len(new) > 5
    assert new[AGE].dtype.kind == "i" and new[AGE].between(18, 69).all() and new["rate"].min() > 0
    assert new["income"].isna().equals(old["income"].isna())
    replayed = people_run.certify(tmp_path / "counterexamples.csv")
    assert [people_run.classes[i] for i in replayed.prediction] == list(fooled["attacked_prediction"])
    examples = np.load(tmp_path / "examples.npy")[rows["outcome"] == "fooled"]
    assert people_run.certifier(examples).score.tolist() == pytest.approx(replayed.score.tolist())
    if box == BOX:
        assert (new[AGE] - old[AGE]).abs().max() <= 4
        assert not ((new["income"] - old["income"]).abs() > 0.3 * old["income"].abs() + 1e-12).any()
        assert list(new["mass"].astype(float).astype(str) + " kg") == list(old["mass"])
        right = rows[rows["outcome"] != "misclassified"]
        assert (right["outcome"] == "fooled").equals(right["verdict"] == "broken")
        assert json.loads((tmp_path / "summary.json").read_text())["tolerance"].startswith(f"{AGE} ±4")


@pytest.mark.parametrize("box", [BOX, "tolerance=null"])
def test_explanations_keep_to_ranges_and_the_tolerance(people_file, people_run, tmp_path, capsys, box):
    command("explain", people_run, people_file, tmp_path, box)
    rows, changes = (pd.read_csv(tmp_path / name) for name in ("explanations.csv", "changes.csv"))
    for feature in people_run.preprocessing.numeric:
        own = changes[changes["feature"] == feature.name][["before", "after"]].astype(float)
        low, high = own["before"].clip(upper=feature.low), own["before"].clip(lower=feature.high)
        assert own["after"].between(low, high).all() and not (feature.whole and (own["after"] % 1).any())
    if box == BOX:
        assert set(changes["feature"]) == {AGE, "income"} and f"{AGE} ±4" in capsys.readouterr().out
        assert rows["distance"].notna().equals(rows["verdict"] == "broken")
    else:
        assert rows["distance"].notna().all()


def test_an_attack_that_is_free_takes_no_tolerance(people_file, people_run, tmp_path, capsys):
    command("attack", people_run, people_file, tmp_path / "free", "attack.clip=false")
    assert "examples are not clipped" in capsys.readouterr().out
    assert main(["attack", f"run={people_run.path}", "attack.clip=false", BOX, f"out={tmp_path / 'no'}"]) == 2
    assert "tolerance has no effect with attack.clip=false" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "array"), [("attack", "examples.npy"), ("explain", "flipped.npy")])
def test_images_stay_in_the_box_that_the_run_remembers(train_run, tmp_path, name, array):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 8, 8)).astype(np.uint8)
    np.savez(path := tmp_path / "images.npz", x=pixels, y=pixels.mean((1, 2)) > 127)
    run = train_run(
        "data=npz", f"data.path={path}", "model.layers=D8", "trainer.max_epochs=3", "tolerance=8/255"
    )
    command(name, hkr.load(run), path, tmp_path / "out")
    changed = np.load(tmp_path / "out" / array)[:, 0]
    assert 4 / 255 < np.abs(changed - pixels / 255).max() <= 8 / 255 and (changed == changed.clip(0, 1)).all()
