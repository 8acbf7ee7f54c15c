import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import hkr.data
from hkr.data.sources.celeba_lists import read_attributes, read_partition
from hkr.errors import InputError

# File name, Male, Mustache, split. The last image is listed and absent.
FACES = [(f"{i:06d}.jpg", -1 if i % 5 == 4 else 1, 1 if i % 2 else -1, i % 3) for i in range(16)]


def lay_out(root, layout):
    folders = {"official": "Img/img_align_celeba", "kaggle": "img_align_celeba/img_align_celeba"}
    (images := root / folders.get(layout, "img_align_celeba")).mkdir(parents=True)
    for index, (name, *_) in enumerate(FACES[:-1]):
        image = Image.new("RGB", (178, 218), "white")
        image.paste((10 * index,) * 3, (25, 60, 153, 188))
        image.save(images / name, quality=100)
    attributes = [f"{name}  1 {male} {mustache}" for name, male, mustache, _ in FACES]
    splits = [f"{name} {split}" for name, *_, split in FACES]
    lists = {
        "list_attr_celeba.txt": ["16", "Bald Male Mustache ", *attributes],
        "list_eval_partition.txt": splits,
    }
    if layout == "official":
        lists = {
            "Anno/list_attr_celeba.txt": ["Bald Male Mustache", *attributes],
            "Eval/list_eval_partition.txt": splits,
        }
    if layout == "kaggle":
        lists = {
            "list_attr_celeba.csv": [
                ",".join(row.split()) for row in ["image_id Bald Male Mustache", *attributes]
            ],
            "list_eval_partition.csv": [",".join(row.split()) for row in ["image_id partition", *splits]],
        }
    for name, lines in lists.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes("\r\n".join(lines).encode())
    if layout == "zip":
        shutil.make_archive(images, "zip", root, images.name)
        shutil.rmtree(images)
    return images


def load(root, **options):
    return hkr.data.load({"source": "celeba_mustache", "root": root, **options})


@pytest.mark.parametrize("layout", ["official", "torchvision", "kaggle", "zip"])
def test_each_layout_gives_the_cropped_men_on_the_official_split(layout, tmp_path):
    lay_out(tmp_path / "celeba", layout)
    data = load(tmp_path)
    for part, split in enumerate((data.train, data.val, data.test)):
        men = [i for i, (_, male, _, where) in enumerate(FACES[:-1]) if male == 1 and where == part]
        assert list(split.ids) == [FACES[i][0] for i in men]
        assert split.labels.tolist() == [i % 2 for i in men]
        expected = np.broadcast_to(np.reshape(men, (-1, 1, 1, 1)) * 10 / 127.5 - 1, (len(men), 3, 64, 64))
        np.testing.assert_allclose(split.inputs(), expected, atol=0.02)
    assert "1 of the 13 men" in data.notes[0]


def test_the_cache_follows_the_images_and_the_settings(tmp_path, read_all):
    images = lay_out(tmp_path, "torchvision")
    assert load(tmp_path).train.inputs()[0].max() < -0.9
    assert load(tmp_path, crop=None).train.inputs()[0].max() == 1
    assert load(tmp_path, size=16).train.inputs().shape[1:] == (3, 16, 16)
    Image.new("RGB", (178, 218), "white").save(images / FACES[0][0])
    data = load(tmp_path)
    assert data.train.inputs()[0].min() == 1
    np.testing.assert_array_equal(
        read_all(images / data.test.ids[0], data.preprocessing)[0][0], data.test.inputs()[0]
    )
    with pytest.raises(InputError, match="crop is made for"):
        read_all(Image.new("RGB", (500, 500)), data.preprocessing)
    with pytest.raises(InputError, match="data.crop.*inside"):
        load(tmp_path, crop=[100, 100, 128, 128])


def test_nothing_is_downloaded_until_the_licence_is_accepted(tmp_path, monkeypatch):
    lay_out(remote := tmp_path / "remote", "zip")

    def download(file_id, folder, name, md5):
        folder.mkdir(exist_ok=True)
        shutil.copy(remote / name, folder)

    monkeypatch.setattr("torchvision.datasets.utils.download_file_from_google_drive", download)
    with pytest.raises(InputError, match="mmlab.*root/celeba.*data.download=true"):
        load(tmp_path / "root")
    assert len(load(tmp_path / "root", download=True).train) == 4


WORDS = st.sampled_from(
    [b"Male", b"Mustache", b"image_id", b"1", b"-1", b"2", b"a.jpg", b" ", b",", b"\r\n", b"\xc2\xb2"]
)


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from([b"", b"Male Mustache\n", b"a.jpg 0\n"]),
    st.lists(WORDS | st.binary(max_size=3), max_size=12),
)
def test_any_list_gives_a_result_or_a_message(tmp_path, start, words):
    (path := tmp_path / "list.txt").write_bytes(start + b" ".join(words))
    with suppress(InputError):
        assert all(len(values) == 2 for values in read_attributes(path, ("Male", "Mustache")).values())
    with suppress(InputError):
        assert set(read_partition(path).values()) <= {0, 1, 2}
