from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hkr.config import compose
from hkr.config.training import TrainConfig
from hkr.data import ArrayPreprocessing, Dataset, ImagePreprocessing, Samples
from hkr.errors import InputError
from hkr.fit.augment import DRAWS, augment
from hkr.fit.auto import resolve_auto
from hkr.fit.batches import Batches
from hkr.fit.config import AugmentConfig, FitConfig
from hkr.schema import parse

STILL = {"shift": 0, "rotate": 0, "zoom": 0, "flip": False, "jitter": 0, "splice": 0}


def prepared(values, labels, *overrides):
    samples = Samples(np.asarray(values, np.float32), labels)
    classes = tuple(map(str, np.unique(labels)))
    dataset = Dataset(
        samples, samples, samples, classes, ArrayPreprocessing(shape=samples.inputs().shape[1:])
    )
    config = parse(TrainConfig, compose("config", ["data=npz", "data.path=unused", *overrides]))
    return dataset, resolve_auto(config, dataset)


def test_balanced_batches_hold_the_classes_in_equal_parts():
    batches = Batches(
        *prepared(np.arange(120)[:, None], [0] * 100 + [1] * 14 + [2] * 6, "model.batch_size=12")
    )
    assert all(batches.batch(3, step).labels.bincount().tolist() == [4, 4, 4] for step in range(10))


def test_a_plain_epoch_visits_each_sample_once_and_ranks_share_a_batch():
    settings = "model.batch_size=10", "model.balance=false"
    batches = Batches(*prepared(np.arange(50)[:, None], np.arange(50) % 2, *settings))
    seen = torch.cat([batches.batch(0, step).inputs for step in range(5)]).flatten()
    assert sorted(seen.tolist()) == list(range(50)) != seen.tolist()
    assert torch.equal(
        torch.cat([batches.batch(0, 2, rank, 3).inputs for rank in range(3)]).flatten(), seen[20:30]
    )
    assert not torch.equal(batches.batch(1, 0).inputs.flatten(), seen[:10])


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_the_auto_margin_is_a_quarter_of_the_gap_between_classes(scale):
    points = [(position, 2.0 * label) for label in (0, 1) for position in range(20)]
    _, config = prepared(np.array(points) * scale, np.arange(40) // 20)
    assert config.model.margin == pytest.approx(scale / 2, rel=1e-2)


def test_whole_pixel_moves_and_flips_are_exact():
    images, draws = torch.rand(1, 2, 6, 8), torch.zeros(1, DRAWS)
    draws[0, [0, 4]] = torch.tensor([1.0, -1])
    moved = augment(images, draws, AugmentConfig(**{**STILL, "shift": 2}), (0, 1))
    assert torch.equal(moved[..., :-2], images[..., 2:])
    assert torch.equal(
        augment(images, draws, AugmentConfig(**{**STILL, "flip": True}), (0, 1)), images.flip(-1)
    )


def test_a_quarter_turn_and_jitter_within_the_bounds():
    images, draws = torch.rand(3, 1, 5, 5), torch.ones(3, DRAWS)
    turned = augment(images, draws, AugmentConfig(**{**STILL, "rotate": 90}), (0, 1))
    torch.testing.assert_close(turned, images.rot90(1, (2, 3)))
    brighter = augment(images, draws, AugmentConfig(**{**STILL, "jitter": 0.5}), (0, 1))
    assert brighter.mean() > images.mean() and brighter.max() == 1


def test_splicing_joins_two_images_of_one_class():
    shades = np.arange(16, dtype=np.float32) / 16
    samples = Samples(np.tile(shades[:, None, None, None], (1, 1, 6, 6)), shades >= 0.5)
    dataset = Dataset(samples, samples, samples, ("dark", "light"), ImagePreprocessing(shape=(1, 6, 6)))
    config = resolve_auto(parse(TrainConfig, compose("config", ["augment.splice=1"])), dataset)
    images, labels, *_ = Batches(dataset, config).batch(0, 0)
    assert ((images >= 0.5).flatten(1) == labels[:, None]).all()
    assert sum(len(image.unique()) == 2 for image in images) > 8


def test_large_samples_are_never_all_in_memory_at_once(monkeypatch):
    values, sizes, inputs = np.zeros((40, 1 << 20), np.float32), [], Samples.inputs
    values[:, 0] = 4 * (np.arange(40) % 2)
    samples = Samples(values, np.arange(40) % 2)
    dataset = SimpleNamespace(train=samples, preprocessing=ArrayPreprocessing(shape=(1 << 20,)))
    monkeypatch.setattr(Samples, "inputs", lambda *rows: sizes.append(len(batch := inputs(*rows))) or batch)
    model = resolve_auto(FitConfig(), dataset).model
    assert max(sizes) <= 16 and model.batch_size == 8 and model.margin == pytest.approx(1)


def test_a_signal_shifts_by_whole_steps_with_its_channels_together():
    ramps = np.tile(np.arange(40.0) + 100 * np.arange(2)[:, None], (200, 1, 1))
    batch = Batches(*prepared(ramps, np.arange(200) % 2, "augment.shift=3")).batch(0, 0).inputs
    moves = batch[:, 0, 20].long() - 20
    assert moves.unique().tolist() == list(range(-3, 4))
    expected = (torch.arange(40) + moves[:, None]).clamp(0, 39)
    assert torch.equal(batch, torch.stack([expected, expected + 100], 1).float())


@pytest.mark.parametrize(
    ("shape", "key", "cause"),
    [
        ((4,), "shift=1", "images and signals only"),
        ((1, 9), "rotate=5", "images only"),
        ((1, 9, 9), "jitter=0.1", "known range"),
    ],
)
def test_an_augmentation_that_does_not_fit_the_data_is_refused(shape, key, cause):
    values = np.random.default_rng(0).normal(size=(8, *shape))
    with pytest.raises(InputError, match=cause):
        Batches(*prepared(values, np.arange(8) % 2, f"augment.{key}"))
