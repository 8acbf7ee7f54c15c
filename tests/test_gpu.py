from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import hkr
from hkr.runs import read_results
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


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    path, data = tmp_path_factory.mktemp("digits") / "digits.npz", load_digits()
    np.savez(path, x=data.images / 16, y=data.target)
    return ["data=npz", f"data.path={path}", "model.batch_size=128", "trainer.max_epochs=2"]


@pytest.mark.parametrize("graphs", [True, False])
@pytest.mark.parametrize("adversary", ["none", "wasserstein"])
def test_a_training_step_does_not_wait_for_the_gpu(train_run, digits, monkeypatch, adversary, graphs):
    step, steps = Classifier.optimizer_step, []

    def strict_step(self, *arguments):
        with nullcontext() if graphs and len(steps) <= 4 else no_synchronisation():  # a capture waits once
            step(self, *arguments)
        steps.append(self.replays)

    monkeypatch.setattr(Classifier, "optimizer_step", strict_step)
    train_run(*digits, "model=hkr_cnn", f"adversary={adversary}", f"cuda_graphs={graphs}")
    assert steps == [graphs] * 20


@pytest.mark.parametrize(
    "job",
    [
        "model=hkr_mlp model.margin_warmup=0.5",
        "model=hkr_cnn augment.rotate=5",
        "model=hkr_cnn model.layers=C8-C8-C8-D16 model.centring=true",
        "model=hkr_cnn trainer.precision=bf16-mixed",
        "model=hkr_cnn model.optimizer=adam model.lr=0.003",
        "model=hkr_cnn recipe=paper model.layers=C8-P-D16",
        "model=hkr_wasserstein",
        "model=lip_cnn adversary=l2",
        "model=ce_cnn adversary=wasserstein trainer.precision=bf16-mixed",
        "model=hkr_mlp adversary=wasserstein",
    ],
)
def test_replayed_steps_train_as_plain_ones_do(train_run, digits, job):
    replayed, plain = (
        read_results(train_run(*digits, *job.split(), f"cuda_graphs={graphs}")).table("history")["loss"]
        for graphs in (True, False)
    )
    assert list(map(float, replayed)) == pytest.approx(list(map(float, plain)), rel=0.02)
    assert float(replayed[1]) < float(replayed[0]) or "adversary" in job  # whose radius grows


@pytest.mark.parametrize(("first", "second"), [("gpu", "cpu"), ("cpu", "gpu")])
def test_a_run_resumes_on_another_device(train_run, digits, monkeypatch, tmp_path, first, second):
    job = *digits, "model=ce_mlp", "checkpoint_seconds=0", "cuda_graphs=true"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Classifier, "on_train_epoch_start", lambda self: 1 / (1 - self.current_epoch))
        train_run(*job, f"trainer.accelerator={first}", f"out={tmp_path}")
    resumed = train_run(*job, f"trainer.accelerator={second}", f"out={tmp_path}", "resume=true")
    losses = [float(read_results(run).table("history")["loss"][1]) for run in (resumed, train_run(*job))]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


def test_a_graph_follows_its_arguments_and_leaves_other_shapes_to_the_function():
    total = torch.zeros((), device="cuda")
    graph = hkr.CudaGraph(lambda x, factor: total.add_((x * factor).sum()))
    sizes = [4] * 6 + [3, 4]
    results = [graph(torch.full((size,), 1.0 + i, device="cuda"), i).clone() for i, size in enumerate(sizes)]
    assert torch.stack(results).tolist() == np.cumsum([n * i * (1 + i) for i, n in enumerate(sizes)]).tolist()


@pytest.mark.parametrize("name", ["wasserstein_attack", "sinkhorn_attack"])
def test_wasserstein_attacks_on_the_gpu_keep_the_mass_and_raise_the_loss(name):
    torch.manual_seed(0)
    network, x = hkr.nn.build_network("C4-D16", (3, 8, 8), 4).cuda(), torch.rand(16, 3, 8, 8).cuda()
    y = network(x).argmax(1)
    attacked = getattr(hkr.attacks, name)(network, x, y, 0.3, early_stop=False)
    torch.testing.assert_close(attacked.sum((2, 3)), x.sum((2, 3)))
    assert 0 <= attacked.min() <= attacked.max() <= 1
    assert hkr.KRLoss()(network(attacked), y) > hkr.KRLoss()(network(x), y)
