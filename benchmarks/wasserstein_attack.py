"""The default Wasserstein attack beside our projected Sinkhorn and ART's, on a small MNIST CNN.

python -m benchmarks.wasserstein_attack [--images 100] [--no-art]

It needs MNIST and the `bench` extra. It runs on a GPU, or else on one thread. The CNN is trained once
and cached. Validity is judged on the returned images, with the exact distance.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.common import DEVICE, bare_gradients, clock
from hkr import data
from hkr.attacks import sinkhorn_attack, wasserstein_attack
from hkr.config import compose
from hkr.data import cache
from hkr.files import atomic_path
from hkr.reports.text import markdown_table
from hkr.transport import image_distance

STEPS = 30
RADII = (0.1, 0.2)
HEADER = ("Attack", "ε", "Seconds", "× its gradients", "Accuracy %", "Largest W1/ε", "Mass error", "Valid %")


def small_cnn(train: data.Samples) -> nn.Sequential:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 100), nn.ReLU(), nn.Linear(100, 10)),
    )
    path = cache.folder() / "benchmark-mnist-cnn.safetensors"
    if not path.exists():
        batches = [rows.numpy() for _ in range(2) for rows in torch.randperm(len(train)).split(128)]
        optimizer = torch.optim.Adam(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=len(batches))
        for rows in batches:
            optimizer.zero_grad()
            F.cross_entropy(model(train.inputs(rows)), torch.from_numpy(train.labels[rows])).backward()
            optimizer.step()
            schedule.step()
        with atomic_path(path) as partial_file:
            save_file(model.state_dict(), partial_file)
    model.load_state_dict(load_file(path))
    return model.eval().requires_grad_(False).to(DEVICE)


@contextmanager
def gradient_batches(model: nn.Sequential) -> Iterator[list[int]]:
    """Collect the size of each batch whose gradient is taken. Early stopping shrinks them."""
    sizes: list[int] = []
    with model[0].register_forward_pre_hook(
        lambda _, x: sizes.append(len(x[0])) if x[0].requires_grad else None
    ):
        yield sizes


def art_attack(model: nn.Module, x: Tensor, y: Tensor, eps: float) -> Tensor:
    """ART's projected Sinkhorn at a fixed ε, with sign steps. At its default λ of 3000 it gives NaN."""
    from art.attacks.evasion import Wasserstein
    from art.estimators.classification import PyTorchClassifier

    classifier = PyTorchClassifier(
        model,
        nn.CrossEntropyLoss(),
        tuple(x.shape[1:]),
        10,
        clip_values=(0, 1),
        device_type="gpu" if x.is_cuda else "cpu",
    )
    settings = {"norm": "inf", "eps_step": 0.1, "regularization": 1000, "max_iter": 10, "eps_iter": 11}
    attack = Wasserstein(classifier, eps=eps, batch_size=len(x), verbose=False, **settings)
    return torch.from_numpy(attack.generate(x.cpu().numpy().copy(), y.cpu().numpy())).to(DEVICE)


def timed(work: Callable[[], Tensor], repeats: int) -> tuple[Tensor, float]:
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return result, statistics.median(seconds)


def quality(model: nn.Module, x: Tensor, y: Tensor, attacked: Tensor, eps: float) -> list[str]:
    correct = model(attacked).argmax(1) == y
    distance = image_distance(x, attacked).to(DEVICE)
    mass_error = (attacked.double().sum((1, 2, 3)) / x.double().sum((1, 2, 3)) - 1).abs()
    valid = (distance <= eps) & (mass_error < 1e-5)
    return [
        f"{100 * correct.double().mean():.0f}",
        f"{distance.max() / eps:.3f}",
        f"{mass_error.max():.0e}",
        f"{100 * valid.double().mean():.0f}",
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--no-art", action="store_true")
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    dataset = data.load(compose("config", ["data=mnist"])["data"])
    model, first = small_cnn(dataset.train), slice(options.images)
    x, y = dataset.test.inputs(first).to(DEVICE), torch.from_numpy(dataset.test.labels[first]).to(DEVICE)

    attacks = [
        ("Default", partial(wasserstein_attack, steps=STEPS), 5),
        ("Default, no early stop", partial(wasserstein_attack, steps=STEPS, early_stop=False), 5),
        ("Projected Sinkhorn", partial(sinkhorn_attack, steps=STEPS), 3),
    ]
    if not options.no_art:
        import art.attacks.evasion  # noqa: F401 (its import is not timed)

        attacks.append(("ART, 10 steps", art_attack, 1))
    print(f"Clean accuracy: {100 * (model(x).argmax(1) == y).double().mean():.0f} %\n")
    rows = []
    for eps in RADII:
        for name, attack, repeats in attacks:
            with gradient_batches(model) as sizes:
                attacked, seconds = timed(partial(attack, model, x, y, eps), repeats)
            _, floor = timed(partial(bare_gradients, model, x, y, sizes[: len(sizes) // repeats]), 5)
            cost = [f"{seconds:.2f}", f"{seconds / floor:.1f}"]
            rows.append([name, str(eps), *cost, *quality(model, x, y, attacked, eps)])
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
