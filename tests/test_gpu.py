from contextlib import contextmanager

import pytest
import torch

import hkr
from hkr.training.modules import Classifier

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@contextmanager
def no_synchronisation():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.fixture
def tf32():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("constraint", ["orthogonal", "bjorck"])
def test_radii_agree_with_the_cpus_under_tf32_and_autocast(tf32, constraint):
    torch.manual_seed(0)
    network, x = (
        hkr.nn.build_network("U-C16-C16-D64", (3, 8, 8), 5, constraint=constraint),
        torch.rand(64, 3, 8, 8),
    )
    expected = hkr.certify(network, x)
    with torch.autocast("cuda", torch.bfloat16):
        result = hkr.certify(network.cuda(), x.cuda())
    torch.testing.assert_close(result.radius.cpu(), expected.radius, atol=1e-6, rtol=0)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_a_model_trained_on_the_gpu_has_a_tight_bound(train_run, tf32, precision):
    job = "model=hkr_cnn", "trainer.max_epochs=2", "trainer.accelerator=gpu", f"trainer.precision={precision}"
    metrics = hkr.load(train_run(*job)).metrics
    assert metrics["lipschitz_bound"] <= 1.001 and metrics["accuracy"] > 0.98 and metrics["mean_radius"] > 6


def test_a_training_step_does_not_wait_for_the_gpu(train_run, monkeypatch):
    step, steps = Classifier.optimizer_step, []

    def strict_step(self, *arguments):
        with no_synchronisation():
            steps.append(step(self, *arguments))

    monkeypatch.setattr(Classifier, "optimizer_step", strict_step)
    train_run("model=hkr_cnn", "trainer.max_epochs=1", "trainer.accelerator=gpu")
    assert len(steps) > 50


@pytest.mark.parametrize("name", ["wasserstein_attack", "sinkhorn_attack"])
def test_wasserstein_attacks_on_the_gpu_keep_the_mass_and_raise_the_loss(name):
    torch.manual_seed(0)
    network, x = hkr.nn.build_network("C4-D16", (3, 8, 8), 4).cuda(), torch.rand(16, 3, 8, 8).cuda()
    y = network(x).argmax(1)
    attacked = getattr(hkr.attacks, name)(network, x, y, 0.3, early_stop=False)
    torch.testing.assert_close(attacked.sum((2, 3)), x.sum((2, 3)))
    assert 0 <= attacked.min() <= attacked.max() <= 1
    assert hkr.KRLoss()(network(attacked), y) > hkr.KRLoss()(network(x), y)
