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


@pytest.mark.parametrize(
    "pattern",
    ["seg_{split}/{name}", "seg_{split}/seg_{split}/{name}", "all/{split}Set/{name}", "{name}/{split}"],
)
def test_split_folders_under_other_names(pattern, tmp_path):
    fill(tmp_path, [pattern.format(split=s, name=n) for s in ("train", "test") for n in ("sea", "street")])
    data = load(tmp_path)
    assert data.classes == ("sea", "street") and len(data.test) == 12
    assert all("test" in name for name in data.test.ids) and data.notes[0].startswith("Read 24 images")


def test_folders_that_differ_only_in_case_are_two_classes(tmp_path, read_all):
    fill(tmp_path, ["a", "A", "b"])
    data = load(tmp_path)
    _, ids, labels = read_all(tmp_path, data.preprocessing, data.classes)
    assert sorted(data.classes) == ["A", "a", "b"] and labels == [name[0] for name in ids]


@pytest.mark.parametrize("content", [None, "scan.dcm", "broken.png"])
@pytest.mark.parametrize("above", ["", "train/"])
def test_a_class_folder_with_no_readable_image_is_named(content, above, tmp_path):
    fill(tmp_path, [f"{above}a", f"{above}b"])
    (tmp_path / above / "rare").mkdir()
    if content:
        (tmp_path / above / "rare" / content).write_text("x")
    with pytest.raises(InputError, match="rare holds no readable image"):
        load(tmp_path, skip_unreadable=True)


def test_runs_inside_the_folder_are_no_class(tmp_path, monkeypatch):
    fill(tmp_path, ["a", "b", "outputs/attack", "run/figures"])
    for name in ("config.yaml", "checksums.json"):
        (tmp_path / "run" / name).touch()
    monkeypatch.chdir(tmp_path)
    assert load(".").classes == ("a", "b")


def test_a_patients_subfolder_and_copied_files_stay_in_one_split(tmp_path):
    fill(tmp_path / "visits", [f"{name}/{name}{patient}" for name in "ab" for patient in range(3)], count=3)
    assert "at random" in load(tmp_path / "visits").notes[1]
    data = load(tmp_path / "visits", group="subfolder")
    assert [len({name[:4] for name in part.ids}) for part in (data.train, data.val, data.test)] == [2, 2, 2]
    fill(tmp_path / "copied", ["a", "b"], count=20)
    for path in list(tmp_path.glob("copied/*/*")):
        path.with_stem(f"{path.stem} copy").write_bytes(path.read_bytes())
    ids = load(tmp_path / "copied").test.ids
    assert len({name.replace(" copy", "") for name in ids}) == len(ids) / 2


def save_classes(root, picture, suffix="png"):
    for index in range(12):
        (root / str(index % 2)).mkdir(exist_ok=True)
        picture(np.roll(GREY, index)).save(root / f"{index % 2}/{index}.{suffix}")


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_grey_stored_as_colour_has_one_channel(suffix, tmp_path):
    save_classes(tmp_path, lambda grey: Image.fromarray(grey).convert("RGB"), suffix)
    assert load(tmp_path).preprocessing.shape == (1, 8, 12)


@pytest.mark.parametrize("ink", [0, 230, 255])
def test_shapes_on_transparency_are_kept(ink, tmp_path):
    save_classes(tmp_path, lambda a: Image.fromarray(np.dstack([np.full_like(a, ink)] * 3 + [a])))
    test = load(tmp_path).test
    alpha = np.roll(GREY, int(test.ids[0][2:-4])) / 255
    np.testing.assert_allclose(test.inputs()[0, 0], alpha * ink / 255 if ink else 1 - alpha, atol=0.004)


def test_twelve_bit_images_among_eight_bit_ones_are_refused(tmp_path):
    save_classes(tmp_path, Image.fromarray)
    Image.fromarray(GREY * np.uint16(16)).save(tmp_path / "0/deep.png")
    with pytest.raises(InputError, match="deep.png has 12 or fewer"):
        load(tmp_path)


def test_five_subfolders_a_class_are_groups(tmp_path):
    for index in range(20):
        (folder := tmp_path / "ab"[index % 2] / f"patient{index % 10}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(GREY, index)).save(folder / f"{index}.png")
    assert "by the groups in 'subfolder'" in load(tmp_path).notes[1]
    assert "at random" in load(tmp_path, group="none").notes[1]


def test_a_class_called_train_inside_split_folders(tmp_path, read_all):
    fill(tmp_path, ["train/car", "train/train", "test/car", "test/train"])
    data = load(tmp_path)
    _, ids, labels = read_all(tmp_path, data.preprocessing, data.classes)
    assert data.classes == ("car", "train") and labels == [name.split("/")[1] for name in ids]
