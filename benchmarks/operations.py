"""Everything but training, in seconds, from Python and from the command line."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import foolbox
import numpy as np
import ot
import pandas as pd
import torch
import torchvision
from art.attacks.evasion import ProjectedGradientDescentPyTorch
from art.estimators.classification import PyTorchClassifier
from PIL import Image
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from torchvision import transforms

import hkr
from benchmarks.common import bare_gradients, job, median_seconds, python
from hkr.reports import write_report
from hkr.reports.text import markdown_table

HEADER = ("Work", "Reference", "hkr", "Reference", "hkr / reference")
_names = itertools.count()


def command(scratch, *arguments, suffix=""):
    return lambda: python("-m", "hkr", *arguments, f"out={scratch}/{next(_names)}{suffix}")


def start_up():
    torch_alone = ("import torch", lambda: python("-c", "import torch"))
    yield "import hkr.nn", lambda: python("-c", "import hkr.nn"), *torch_alone
    yield "hkr --help", lambda: python("-m", "hkr", "--help"), *torch_alone


def scikit_learn_table(path):
    frame = pd.read_csv(path)
    train, test = train_test_split(frame.drop(columns="y"), stratify=frame["y"])
    scaler = StandardScaler().fit(train)
    return scaler.transform(train), scaler.transform(test)


def loading(scratch, images, labels):
    def cold(source, path, **keys):
        def load():
            os.environ["HKR_CACHE"] = f"{scratch}/cache{next(_names)}"
            hkr.data.load({"source": source, "path": path, **keys})

        return load

    for count in 500, 10_000:
        folder, table, arrays = (scratch / f"{count}{suffix}" for suffix in ("", ".csv", ".npz"))
        for index in range(count):
            (folder / str(labels[index])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[index]).save(folder / str(labels[index]) / f"{index}.png")
        np.savez(arrays, x=images[:count], y=labels[:count])
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10 * count, 30)).round(4))
        frame.assign(y=np.resize(labels, len(frame))).to_csv(table, index=False)
        reader = torchvision.datasets.ImageFolder(folder, transforms.PILToTensor())
        yield (
            f"Load a folder of {count:,} images",
            cold("folder", folder),
            "ImageFolder",
            lambda r=reader: list(r),
        )
        yield (
            f"Load a CSV of {len(frame):,} rows",
            cold("table", table, label="y"),
            "read_csv, split, StandardScaler",
            lambda t=table: scikit_learn_table(t),
        )
        yield (
            f"Load an npz of {count:,} images",
            cold("npz", arrays),
            "np.load alone",
            lambda a=arrays: np.load(a)["x"],
        )
    photos = scratch / "photos"
    for index in range(300):
        (photos / str(index % 2)).mkdir(parents=True, exist_ok=True)
        scene = Image.fromarray(np.dstack(images[index : index + 3])).resize((1024, 768))
        scene.save(photos / str(index % 2) / f"{index}.jpg", quality=90)
    shrink = transforms.Compose([transforms.Resize((48, 64)), transforms.PILToTensor()])
    reader = torchvision.datasets.ImageFolder(photos, shrink)
    yield "Load 300 JPEGs of 1024×768", cold("folder", photos), "ImageFolder", lambda: list(reader)
    again = {"source": "folder", "path": photos}
    yield "The same again, from the cache", lambda: hkr.data.load(again), "ImageFolder", lambda: list(reader)


def certifying(scratch, run, x):
    for layers, shape in ("D256-D256-D256", (784,)), ("U-C32-C32-U-C64-C64-U-C128-U-C128-D128", (3, 64, 64)):
        network = hkr.nn.build_network(layers, shape, 10)
        yield f"Bound of {layers}", lambda n=network, s=shape: hkr.lipschitz_bound(n, s), "", None
    for count in 500, 10_000:
        part = x[:count]
        yield (
            f"hkr.certify, {count:,} images",
            lambda p=part: hkr.certify(run.model, p),
            "float32 forward pass",
            lambda p=part: run.model(p),
        )
        certify = command(
            scratch, "certify", f"run={run.path}", f"input={scratch}/{count}.npz", suffix=".csv"
        )
        yield (
            f"hkr certify, {count:,} images",
            certify,
            "import torch",
            lambda: python("-c", "import torch"),
        )


def attacking(scratch, run, x, y):
    wrapped = foolbox.PyTorchModel(run.model, (0, 1), device="cpu")
    classifier = PyTorchClassifier(
        run.model, torch.nn.CrossEntropyLoss(), x.shape[1:], 10, clip_values=(0, 1), device_type="cpu"
    )
    for a, b in (x[:100], y[:100]), (x[:1000], y[:1000]):
        yield (
            f"DeepFool, {len(a):,} images",
            lambda a=a, b=b: hkr.attacks.deepfool_attack(run.model, a, b, (0, 1)),
            "foolbox, following 3 classes as we do",
            lambda a=a, b=b: foolbox.attacks.L2DeepFoolAttack(candidates=3).run(wrapped, a, b),
        )
        for norm, order, eps in ("l2", 2, 2.0), ("linf", np.inf, 0.1):
            peer = ProjectedGradientDescentPyTorch(
                classifier, order, eps, eps / 16, max_iter=40, batch_size=len(a), verbose=False
            )
            yield (
                f"PGD {norm}, 40 steps, {len(a):,} images",
                lambda a=a, b=b, eps=eps, norm=norm: hkr.attacks.pgd_attack(
                    run.model, a, b, eps, norm, (0, 1)
                ),
                "ART",
                lambda a=a, b=b, peer=peer: peer.generate(a.numpy(), b.numpy()),
            )
        yield (
            f"PGD l2, 40 steps, {len(a):,} images",
            lambda a=a, b=b: hkr.attacks.pgd_attack(run.model, a, b, 2.0, "l2", (0, 1)),
            "its gradients alone",
            lambda a=a, b=b: bare_gradients(run.model, a, b, [len(a)] * 40),
        )
    for name in "deepfool", "pgd_l2", "pgd_linf", "wasserstein", "sinkhorn":
        yield (
            f"hkr attack attack={name}, 50 images",
            command(scratch, "attack", f"run={run.path}", f"attack={name}", "samples=50"),
            "",
            None,
        )


def transport_and_reports(scratch, run, x):
    for count in 300, 3000:
        a, b = x[:count].flatten(1).double().numpy(), x[-count:].flatten(1).double().numpy()
        yield (
            f"Exact W1, {count:,} a side",
            lambda a=a, b=b: hkr.transport.sample_distance(a, b),
            "POT's dist and emd2",
            lambda a=a, b=b: ot.emd2([], [], ot.dist(a, b, "euclidean"), numItermax=10**9),
        )
    yield (
        "hkr distance, 500 a side",
        command(scratch, "distance", f"a={scratch}/500.npz", f"b={scratch}/500", suffix=".json"),
        "",
        None,
    )
    copy = shutil.copytree(run.path, scratch / "copy")
    yield "Figures and report, 10,000 test images", lambda: write_report(copy), "", None
    yield "hkr explain", command(scratch, "explain", f"run={run.path}"), "", None
    yield (
        "hkr export format=onnx",
        command(scratch, "export", f"run={run.path}", "format=onnx", suffix=".onnx"),
        "",
        None,
    )
    yield "hkr train, the default job", command(scratch, "train"), "", None


def main(arguments):
    test, cache = job("data=mnist")[1].test, os.environ.get("HKR_CACHE", "")
    x, y = test.inputs(), torch.from_numpy(test.labels)
    with tempfile.TemporaryDirectory() as folder:
        scratch, rows = Path(folder), []
        run = hkr.train(
            "data=mnist", "trainer.max_epochs=2", "trainer.enable_progress_bar=false", out=scratch / "run"
        )
        for name, ours, reference_name, reference in itertools.chain(
            start_up(),
            loading(scratch, (x[:, 0] * 255).round().byte().numpy(), test.labels),
            certifying(scratch, run, x),
            attacking(scratch, run, x, y),
            transport_and_reports(scratch, run, x),
        ):
            seconds = median_seconds(ours) if reference else median_seconds(ours, repeats=1, warm_up=0)
            theirs = median_seconds(reference) if reference else None
            rows.append(
                [
                    name,
                    reference_name,
                    f"{seconds:.3f}",
                    *([f"{theirs:.3f}", f"{seconds / theirs:.2f}"] if theirs else ["", ""]),
                ]
            )
    os.environ["HKR_CACHE"] = cache
    print(markdown_table(HEADER, rows, left=2))
