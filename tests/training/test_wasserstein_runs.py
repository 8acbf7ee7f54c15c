import numpy as np
import onnxruntime
import pytest
import torch

import hkr
from hkr.attacks import wasserstein_attack
from hkr.errors import InputError
from hkr.export import export_model


@pytest.fixture(scope="module")
def colour_data(tmp_path_factory):
    """Faint noise, and a square in the red channel whose column gives the class."""
    random = np.random.default_rng(0)
    y = np.arange(150) % 3
    x = random.integers(0, 8, (150, 8, 10, 3), dtype=np.uint8)
    for image, label in zip(x, y, strict=True):
        image[2:6, 3 * label : 3 * label + 4, 0] = 200
    path = tmp_path_factory.mktemp("colour") / "images.npz"
    np.savez(path, x=x, y=y)
    return ["data=npz", f"data.path={path}"]


@pytest.mark.parametrize("colour", [True, False], ids=["colour", "grey in [-1, 1]"])
def test_a_wasserstein_run_certifies_in_pixels_and_exports(train_run, colour_data, colour, tmp_path):
    data = [*colour_data, "trainer.max_epochs=40"] if colour else ["data=mnist_08", "trainer.max_epochs=2"]
    run = hkr.load(train_run("model=hkr_wasserstein", "model.layers=D32", *data))
    assert run.metrics["norm"] == "wasserstein"
    assert run.metrics["accuracy"] > 0.95 and run.metrics["median_radius"] > 0.1

    x, bounds = run.dataset().test.inputs(slice(12)), run.preprocessing.bounds
    result = run.certifier(x)
    attacked = wasserstein_attack(run.model, x, result.prediction, result.radius, bounds, steps=10)
    assert run.certifier(attacked).prediction.equal(result.prediction)

    x[0] = bounds[0]
    x[1, 0, 0, 0] = bounds[0] - 1e-3
    export_model(run, tmp_path / "model.onnx", format="onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    (radius,) = session.run(["radius"], {session.get_inputs()[0].name: x.numpy()})
    assert radius[:2].tolist() == [0, 0]
    np.testing.assert_allclose(radius[2:], result.radius[2:], rtol=1e-6)


def test_adversarial_training_withstands_the_attack_better(train_run):
    def accuracy_under_attack(*overrides):
        run = hkr.load(train_run("model=ce_mlp", "model.layers=D32", "trainer.max_epochs=1", *overrides))
        test = run.dataset().test
        x, y = test.inputs(slice(200)), torch.from_numpy(test.labels[:200])
        attacked = wasserstein_attack(run.model, x, y, 0.5, run.preprocessing.bounds, steps=10)
        return (run.certifier(attacked).prediction == y).double().mean()

    robust = accuracy_under_attack("adversary=wasserstein", "adversary.eps=0.5", "adversary.steps=2")
    assert robust > accuracy_under_attack() + 0.1


@pytest.mark.parametrize("setting", ["model=hkr_wasserstein", "adversary=wasserstein"])
def test_both_need_images(train_run, setting):
    with pytest.raises(InputError, match="needs images"):
        train_run("data=two_moons", setting)
