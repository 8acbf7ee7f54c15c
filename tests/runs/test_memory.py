import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import hkr
import hkr.data
from hkr.errors import InputError
from hkr.files import read_columns
from hkr.runs.memory import remember, require_same_data

FORMAT_1 = Path(__file__).with_name("format_1")


def save_images(root):
    for index, image in enumerate(np.random.default_rng(0).integers(0, 256, (30, 6, 6), np.uint8)):
        (root / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / "ab"[index % 2] / f"{index}.png")


def test_a_run_gives_its_own_test_samples_or_refuses(tmp_path, train_run):
    save_images(tmp_path)
    run = hkr.load(
        train_run("data=folder", f"data.path={tmp_path}", "trainer.max_epochs=1", "model.layers=D4")
    )
    stored, dataset = json.loads((run.path / "splits.json").read_text()), run.dataset()
    assert dataset.test.ids == stored["test"] == read_columns(run.path / "predictions.csv")["id"]
    assert sorted(stored["train"] + stored["val"] + stored["test"]) == sorted(
        path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")
    )
    Image.new("L", (6, 6)).save(tmp_path / "a/0 new.png")
    with pytest.raises(InputError, match="has changed.*input=PATH"):
        run.dataset()


@pytest.mark.parametrize("part", ["train", "val", "test"])
def test_the_hash_covers_every_pixel_of_every_split(part, tmp_path):
    save_images(tmp_path / "images")
    config = {"source": "folder", "path": tmp_path / "images"}
    remember(tmp_path, dataset := hkr.data.load(config))
    path = tmp_path / "images" / getattr(dataset, part).ids[-1]
    pixels = np.array(Image.open(path))
    Image.fromarray(pixels).save(path, compress_level=0)
    require_same_data(tmp_path, hkr.data.load(config))
    pixels[5, 5] ^= 1
    Image.fromarray(pixels).save(path)
    with pytest.raises(InputError, match="cannot be resumed"):
        require_same_data(tmp_path, hkr.data.load(config))


@pytest.mark.parametrize("name", ["table", "images", "wasserstein"])
def test_a_format_1_run_finds_its_test_samples_or_refuses(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    run = hkr.load(name)
    assert run.dataset().test.ids == read_columns(run.path / "predictions.csv")["id"]
    frame = pd.read_csv("table.csv")
    frame.assign(size=frame["size"][::-1].to_numpy()).to_csv("table.csv", index=False)
    with np.load("images.npz") as stored:
        arrays = dict(stored)
    np.savez("images.npz", **arrays | {"x": arrays["x"][::-1]})
    with pytest.raises(InputError, match="has changed"):
        run.dataset()


@pytest.mark.parametrize("factor", [1000, 1 / 1000])
def test_a_format_1_run_checks_new_rows_by_its_means_and_scales(factor):
    run, frame = hkr.load(FORMAT_1 / "table"), pd.read_csv(FORMAT_1 / "table.csv")
    frame.loc[2, "size"] = -999
    assert np.flatnonzero(run.certify(frame).outliers).tolist() == [2]
    with pytest.raises(InputError, match="Column 'size'"):
        run.certify(frame.assign(size=frame["size"] * factor))
