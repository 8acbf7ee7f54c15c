import numpy as np
import pytest
import torch
from torch import nn

import hkr
from hkr.data import ArrayPreprocessing, Dataset, Samples
from hkr.fit import FitConfig, fit
from hkr.fit.certified import CertifiedSamples
from hkr.fit.objectives import HingeKRLearner
from hkr.nn.head import find_head


def blobs(sizes, gap=1.0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    values = np.random.default_rng(0).normal(size=(len(labels), 3)) + gap * labels[:, None]
    samples = Samples(values.astype(np.float32), labels)
    return Dataset(samples, samples, samples, tuple("abc"[: len(sizes)]), ArrayPreprocessing(shape=(3,)))


class HeadFirst(nn.Module):
    """No Sequential, and the head is not the last layer that it holds."""

    def __init__(self, after=lambda scores: scores):
        super().__init__()
        self.head, self.body, self.after = hkr.nn.Linear(4, 3), hkr.nn.Linear(3, 4), after

    def forward(self, x):
        return self.after(self.head(self.body(x).abs() + 1))


def test_the_plain_loop_gives_the_commands_weights_and_leaves_the_random_state(train_run):
    run = hkr.load(train_run("data=two_moons", "data.samples=600", "trainer.max_epochs=3", "adversary=l2"))
    config = FitConfig(**{key: run.config[key] for key in ("model", "adversary")}, trainer={"max_epochs": 3})
    dataset, state = run.dataset(), torch.get_rng_state()
    fitted = fit(dataset, config)
    assert torch.equal(torch.get_rng_state(), state)
    x = dataset.test.inputs()
    torch.testing.assert_close(hkr.certify(fitted.network, x).score, run.certifier(x).score)
    assert [row["epoch"] for row in fitted.history] == [1, 2, 3] and "val_radius" in fitted.history[-1]


@pytest.mark.parametrize("after", [torch.relu_, torch.tanh, lambda scores: scores[:, :2], lambda s: 2 * s])
def test_a_layer_whose_output_is_changed_is_no_head(after):
    assert find_head(HeadFirst(after), torch.randn(2, 3)) is None


def test_any_module_trains_on_its_own_forward_pass_with_its_heads_rows():
    dataset, network = blobs([5, 5, 5]), HeadFirst()
    x, y = dataset.train.inputs(), torch.from_numpy(dataset.train.labels)
    config = FitConfig(model={"lam": 10, "margin": 1, "rare_margin": 0})
    loss = HingeKRLearner(network, config, dataset, x).sample_losses(x, y, 1.0).mean()
    expected = hkr.HingeKRLoss(10, 1)(network(x), y, network.head.constrained_weight())
    torch.testing.assert_close(loss, expected)
    weights = list(network.parameters())
    torch.testing.assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(expected, weights))


@pytest.mark.parametrize("loss", ["hinge_kr", "cross_entropy"])
def test_without_balance_the_classes_count_by_their_size(loss):
    dataset, shares = blobs([900, 100], gap=0.8), {}
    for balance in True, False:
        model = {"loss": loss, "balance": balance, "layers": "D8"}
        network = fit(dataset, FitConfig(model=model, evaluation={"validations": 0})).network
        shares[balance] = hkr.certify(network, dataset.train.inputs()).prediction.float().mean()
    assert shares[False] < 0.15 and shares[True] > 0.25


def test_validation_sees_the_centred_network_that_is_returned():
    dataset = blobs([60, 60])
    model = {"layers": "D8-D8", "centring": True, "batch_size": 30, "schedule": "constant", "lr": 0.2}
    fitted = fit(dataset, FitConfig(model=model, trainer={"max_epochs": 2}))
    returned = CertifiedSamples.of(fitted.network, (3,), dataset.val).summary()["balanced_radius"]
    assert fitted.history[-1]["val_radius"] == pytest.approx(returned, rel=1e-5)
