import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch

import hkr.data
from hkr.data import ArrayPreprocessing, ImagePreprocessing, limits
from hkr.errors import InputError

LABELS = np.arange(40) % 2
PIXELS = np.random.default_rng(0).integers(0, 256, (40, 3, 8, 10), np.uint8)
UNIT, SIGNED = (ImagePreprocessing(shape=(3, 8, 10), bounds=bounds) for bounds in ((0, 1), (-1, 1)))


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 7)

    def load(settings=(), **arrays):
        np.savez_compressed(tmp_path / "d.npz", **arrays)
        return hkr.data.load({"source": "npz", "path": tmp_path / "d.npz", **dict(settings)})

    return load


def rows(samples):
    return list(map(int, samples.ids))


@pytest.mark.parametrize("order", "CF")
def test_vectors_are_standardised_by_the_training_split(order, load, tmp_path, read_all):
    x = np.random.default_rng(0).normal(5, [1e-3, 1, 1e3], (40, 3))
    data = load(X=np.asarray(x, order=order), target=np.array(["no", "yes"])[LABELS])
    train = x[rows(data.train)]
    expected = (x - train.mean(0)) / train.std(0)
    np.testing.assert_allclose(data.test.inputs(), expected[rows(data.test)], atol=1e-6)
    for raw in (tmp_path / "d.npz", torch.tensor(x), x.tolist(), pd.DataFrame(x, columns=list("abc"))):
        np.testing.assert_allclose(read_all(raw, data.preprocessing)[0], expected, atol=1e-6)
    np.testing.assert_allclose(read_all(x[4], data.preprocessing)[0], expected[4:5], atol=1e-6)
    assert data.classes == ("no", "yes")


def test_signals_are_standardised_a_channel_whichever_axis_holds_it(load):
    x = np.random.default_rng(0).normal([[0], [9]], [[1], [50]], (40, 2, 30))
    first, last = (
        load(x=x, y=LABELS).train.inputs(),
        load(x=x.transpose(0, 2, 1), y=np.eye(2)[LABELS]).train.inputs(),
    )
    np.testing.assert_allclose(first, last, atol=1e-6)
    np.testing.assert_allclose(first.std((0, 2), correction=0), 1, atol=1e-5)
    assert load({"kind": "signal"}, x=x[:, 0], y=LABELS).preprocessing.shape == (1, 30)


SPELLINGS = {
    "bytes": PIXELS,
    "channels last": PIXELS.transpose(0, 2, 3, 1),
    "unit floats": PIXELS / 255,
    "whole floats": PIXELS.astype(np.float32),
    "integers": PIXELS.astype(">i4"),
    "16 bits": PIXELS * np.uint16(257),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_of_images_gives_the_same_pixels(name, load, read_all):
    data = load(images=SPELLINGS[name], labels=LABELS[:, None])
    assert (data.preprocessing.shape, data.preprocessing.bounds) == ((3, 8, 10), (0, 1))
    np.testing.assert_allclose(data.train.inputs(), PIXELS[rows(data.train)] / 255, atol=1e-7)
    np.testing.assert_allclose(read_all(SPELLINGS[name], UNIT)[0], PIXELS / 255, atol=1e-7)
    np.testing.assert_allclose(read_all(SPELLINGS[name][3], UNIT)[0], PIXELS[3:4] / 255, atol=1e-7)


def test_floats_for_a_signed_model_must_show_their_range(read_all):
    signed = PIXELS / 127.5 - 1
    for raw, options in ((PIXELS, {}), (signed, {}), (PIXELS / 255, {"pixel_range": (0, 1)})):
        np.testing.assert_allclose(read_all(raw, SIGNED, **options)[0], signed, atol=2e-7)
    doubtful = [
        (PIXELS / 255, SIGNED),
        (signed, UNIT),
        (signed * 2.8, SIGNED),
        (PIXELS.astype(int) % 2, UNIT),
    ]
    for raw, preprocessing in doubtful:
        with pytest.raises(InputError, match="pixel_range"):
            read_all(raw, preprocessing)


def test_images_in_units_of_their_own_are_standardised_and_refuse_bytes(load, read_all):
    data = load(x=(PIXELS / 255 - 0.13) / 0.31, y=LABELS)
    np.testing.assert_allclose(data.train.inputs().std((0, 2, 3), correction=0), 1, atol=1e-5)
    with pytest.raises(InputError, match="other units"):
        read_all(PIXELS, data.preprocessing)


def test_only_grey_images_may_lack_the_channel_axis(read_all):
    grey, pixels = ImagePreprocessing(shape=(1, 8, 10)), PIXELS[:, 0]
    for raw in (pixels, pixels[..., None], pixels.reshape(40, -1)):
        np.testing.assert_allclose(read_all(raw, grey)[0][:, 0], pixels / 255, atol=1e-7)
    for raw, preprocessing in (
        (pixels.transpose(0, 2, 1), grey),
        (PIXELS.reshape(40, -1), UNIT),
        (PIXELS, grey),
    ):
        with pytest.raises(InputError, match="the model takes"):
            read_all(raw, preprocessing)


@pytest.mark.parametrize("preprocessing", [UNIT, ArrayPreprocessing(shape=(3, 8, 10))])
def test_a_nan_names_its_sample(preprocessing, load, read_all):
    x = PIXELS / 255
    x[23, 1, 2, 3] = np.nan
    with pytest.raises(InputError, match="sample 23 holds NaN"):
        read_all(x, preprocessing)
    with pytest.raises(InputError, match="sample 23 holds NaN"):
        load(x=x, y=LABELS)


def test_a_files_own_splits_are_kept(load, tmp_path, read_all):
    data = load(x_train=PIXELS[:30], y_train=LABELS[:30], x_test=PIXELS[30:], y_test=LABELS[30:])
    np.testing.assert_allclose(data.test.inputs(), PIXELS[30:] / 255, atol=1e-7)
    assert len(data.train) + len(data.val) == 30
    assert read_all(tmp_path / "d.npz", UNIT, ("cat", "dog"))[2] == ["cat", "dog"] * 5
    assert read_all(tmp_path / "d.npz", UNIT, ("0", "8"))[2] == ["0", "1"] * 5


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.array([{}] * 40), "y": LABELS}, "never unpickled"),
        ({"x": PIXELS}, "no labels"),
        ({"x": PIXELS, "y": LABELS[1:]}, "one value each"),
        ({"x": np.array(["a"] * 40), "y": LABELS}, "must hold numbers"),
        ({"a": PIXELS, "b": LABELS}, "named x"),
        ({"x": PIXELS, "y": np.arange(40) / 7}, "not classes"),
        ({"x": PIXELS[:, None], "y": LABELS}, "shape"),
    ],
)
def test_a_bad_file_gives_its_cause(arrays, cause, load):
    with pytest.raises(InputError, match=cause):
        load(**arrays)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((10**12, 2), "limit"), ((2, 10**12), "limit"), ((9, 2), "damaged"), ((-4, 2), "shape")],
)
def test_a_header_is_not_trusted(shape, cause, tmp_path, read_all):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue() + bytes(16))
    with pytest.raises(InputError, match=cause):
        read_all(tmp_path / "d.npz", ArrayPreprocessing(shape=(2,)))
