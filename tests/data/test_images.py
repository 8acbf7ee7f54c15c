import numpy as np
import pytest
from PIL import Image

import hkr.data
from hkr.data import ImagePreprocessing, limits
from hkr.errors import InputError

GREY = np.random.default_rng(0).integers(0, 256, (8, 12), np.uint8)


def fill(root, folders, count=6):
    for number, folder in enumerate(folders):
        (root / folder).mkdir(parents=True)
        for index in range(count):
            Image.new("L", (12, 8), 40 * number + index).save(root / folder / f"{index}.png")


def load(path, **settings):
    return hkr.data.load({"source": "folder", "path": path, **settings})


def save_turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif)


SAVERS = {
    "grey.PNG": Image.fromarray(GREY).save,
    "colour.bmp": Image.fromarray(GREY).convert("RGB").save,
    "palette.gif": Image.fromarray(GREY).convert("P").save,
    "opaque.png": Image.fromarray(GREY).convert("RGBA").save,
    "ink.png": Image.fromarray(np.dstack([0 * GREY, 255 - GREY])).save,
    "deep.png": Image.fromarray(GREY * np.uint16(257)).save,
    "deep.tiff": Image.fromarray(GREY * np.uint16(257)).save,
    "float.tif": Image.fromarray(GREY / np.float32(255)).save,
    "cmyk.tif": Image.fromarray(GREY).convert("CMYK").save,
    "turned.png": save_turned,
    "turned.tif": save_turned,
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", SAVERS)
def test_every_mode_gives_the_same_pixels(name, channels, tmp_path, read_all):
    SAVERS[name](tmp_path / name)
    with (tmp_path / name).open("rb") as file, Image.open(file) as image:
        for raw in (tmp_path / name, image):
            inputs = read_all(raw, ImagePreprocessing(shape=(channels, 8, 12)))[0]
            np.testing.assert_allclose(inputs, np.broadcast_to(GREY / 255, (1, channels, 8, 12)), atol=1e-7)


def test_class_folders_with_stray_files(tmp_path, read_all):
    fill(tmp_path, ["train", "<script>", ".ipynb_checkpoints"])
    for stray in (".DS_Store", "train/Thumbs.db", "train/._0.png", "README.md"):
        (tmp_path / stray).write_text("x")
    (tmp_path / "train/loop").symlink_to(tmp_path)
    data = load(tmp_path)
    assert (data.classes, data.preprocessing.shape) == (("<script>", "train"), (1, 8, 12))
    assert sorted(len(split) for split in (data.train, data.val, data.test)) == [2, 3, 7]
    inputs, ids, labels = read_all(tmp_path, data.preprocessing, data.classes)
    np.testing.assert_array_equal(inputs[[ids.index(name) for name in data.test.ids]], data.test.inputs())
    assert labels == [name.split("/")[0] for name in ids]
    assert read_all(tmp_path / "train", data.preprocessing, ("a", "b"))[2] is None


@pytest.mark.parametrize("held", ["Test", "valid"])
def test_a_folders_own_splits_are_kept(held, tmp_path):
    fill(tmp_path, ["train/cat", "train/dog", f"{held}/Cat", f"{held}/dog"], count=4)
    Image.new("RGB", (300, 200), "red").save(tmp_path / "train/cat/big.JPG")
    data = load(tmp_path)
    assert (data.classes, data.preprocessing.shape) == (("cat", "dog"), (3, 8, 12))
    assert data.test.labels.tolist() == [0] * 4 + [1] * 4
    assert all(name.startswith("train/") for name in [*data.train.ids, *data.val.ids])


def test_sixteen_bit_images_keep_their_depth(tmp_path):
    for index in range(12):
        (folder := tmp_path / str(index % 2)).mkdir(exist_ok=True)
        Image.fromarray(GREY.astype(np.uint16)).save(folder / f"{index}.png")
    np.testing.assert_allclose(load(tmp_path).test.inputs()[0, 0], GREY / 65535, rtol=1e-6)


def test_an_unreadable_image_is_named(tmp_path):
    fill(tmp_path, ["a", "b"])
    Image.fromarray(GREY).save(cut := tmp_path / "a/0 cut.png")
    cut.write_bytes(cut.read_bytes()[:90])
    with pytest.raises(InputError, match="a/0 cut.png"):
        load(tmp_path)
    data = load(tmp_path, skip_unreadable=True)
    assert "a/0 cut.png" in " ".join(data.notes)
    brightness = [40 * (name[0] == "b") + int(name[2]) for name in data.train.ids]
    np.testing.assert_allclose(data.train.inputs()[:, 0, 0, 0] * 255, brightness, atol=1e-4)


@pytest.mark.parametrize("side", [10_000, 60_000])
def test_an_image_past_the_limit_is_refused_from_its_header(side, tmp_path, read_all, recwarn):
    (tmp_path / "huge.pgm").write_bytes(b"P5 %d %d 255 \0" % (side, side))
    with pytest.raises(InputError, match=f"huge.pgm.*limit of {limits.IMAGE_PIXELS:,}"):
        read_all(tmp_path, ImagePreprocessing(shape=(1, 8, 8)))
    assert not recwarn.list
