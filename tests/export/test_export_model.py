import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import hkr
from hkr.certificates import Certifier
from hkr.export import FORMATS, ExportMismatch, export_model
from hkr.export.lowering import LOWERINGS
from hkr.nn.embedding import MassEmbedding
from hkr.nn.plain import ARGUMENTS

SHAPE = (2, 9, 10)

RUN_ALONE = """
import json, sys
import numpy as np
sys.modules["hkr"] = None
path, x = sys.argv[1], np.load(sys.argv[2])
if path.endswith("onnx"):
    sys.modules["torch"] = None
    import onnxruntime
    session = onnxruntime.InferenceSession(path)
    outputs, metadata = session.run(None, {"input": x}), session.get_modelmeta().custom_metadata_map
else:
    import torch
    metadata = {"hkr.json": ""}
    outputs = torch.export.load(path, extra_files=metadata).module()(torch.from_numpy(x))
print(json.dumps([json.loads(metadata["hkr.json"]), *(output.tolist() for output in outputs)]))
"""


def every_layer():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(2, 4, (2, 1), stride=(1, 2), padding=(2, 1), dilation=(2, 1), groups=2),
        hkr.nn.MaxMin(),
        nn.ZeroPad2d((0, 0, 0, 1)),
        nn.PixelUnshuffle(2),
        hkr.nn.HalfAbs(),
        nn.Conv2d(16, 4, (2, 1), padding=1, padding_mode="circular"),
        nn.PReLU(4),
        nn.MaxPool2d((2, 1), 1),
        nn.AvgPool2d((1, 2), 1),
        hkr.nn.AvgPool2d((2, 1)),
        hkr.nn.L2Pool2d((2, 1), ceil_mode=True),
        hkr.nn.MaxPool2d(1),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        hkr.nn.GroupSort(4),
        nn.Unflatten(1, (2, 8)),
        nn.Conv1d(2, 2, 2, padding=1, padding_mode="reflect", bias=False),
        hkr.nn.GroupSort(2),
        nn.Flatten(),
        nn.LeakyReLU(0.3),
        nn.Tanh(),
        hkr.nn.FullSort(),
        nn.Sigmoid(),
        nn.Identity(),
        nn.ReLU(),
        nn.Linear(18, 3),
    )


def test_the_fixture_holds_every_frozen_layer_but_the_embedding():
    assert {type(layer) for layer in every_layer()} == set(ARGUMENTS) - {MassEmbedding}


@pytest.mark.parametrize("format", FORMATS)
def test_every_layer_exports_and_runs_without_hkr(format, tmp_path):
    certifier = Certifier(every_layer(), SHAPE)
    path = tmp_path / f"model.{format}"
    export_model(certifier, path, format, {"classes": ["<é>", "b", "c"]})
    assert list(tmp_path.iterdir()) == [path]
    assert hkr.__path__[0].encode() not in path.read_bytes()

    x = 5 * torch.randn(7, *SHAPE)
    expected = certifier(x[:5])
    x[5, 0, 0, 0], x[6, 1, 2, 2] = torch.nan, torch.inf
    np.save(tmp_path / "x.npy", x)
    printed = subprocess.check_output([sys.executable, "-c", RUN_ALONE, path, tmp_path / "x.npy"])
    metadata, scores, radius, prediction = json.loads(printed)
    assert metadata["classes"][0] == "<é>" and metadata["lipschitz_bound"] == certifier.bound
    assert prediction[:5] == expected.prediction.tolist()
    np.testing.assert_allclose(np.max(scores[:5], axis=1), expected.score, rtol=1e-12)
    np.testing.assert_allclose(radius[:5], expected.radius, rtol=1e-6)
    assert (np.float32(radius[:5]) < expected.radius.numpy()).all() and radius[5:] == [0, 0]


@pytest.mark.parametrize("format", FORMATS)
def test_a_wasserstein_model_gives_no_radius_to_an_image_that_is_no_distribution(format, tmp_path):
    torch.manual_seed(0)
    embedding = hkr.nn.WassersteinEmbedding((3, 5, 4), 8, bounds=(-1, 1))
    certifier = Certifier(nn.Sequential(embedding, hkr.nn.Linear(8, 1)), (3, 5, 4))
    export_model(certifier, tmp_path / "model", format, bounds=(-1, 1))
    x = torch.rand(3, 3, 5, 4)
    x[1], x[2, 0, 0, 0] = -1, -1.5
    _, radius, _ = FORMATS[format].open((tmp_path / "model").read_bytes())(x)
    assert radius[0] > 0 and radius.tolist() == [pytest.approx(float(certifier(x).radius[0])), 0, 0]


def test_a_bound_that_is_one_in_float32_gives_no_radius_past_the_true_distance(tmp_path):
    network = nn.Linear(1, 1, bias=False, dtype=torch.float64)
    nn.init.constant_(network.weight, 1 + 5e-8)
    export_model(Certifier(network, (1,)), tmp_path / "model.onnx", "onnx")
    x = torch.linspace(-3, 3, 50)[:, None]
    _, radius, _ = FORMATS["onnx"].open((tmp_path / "model.onnx").read_bytes())(x)
    assert (radius <= x[:, 0].abs()).all() and (radius > 0.999 * x[:, 0].abs()).all()


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("hkr.export.writing.RADIUS_FACTOR", 1 + 1e-8)
    with pytest.raises(ExportMismatch, match="radii"):
        export_model(Certifier(nn.Linear(3, 1), (3,)), tmp_path / "model.pt2", "pt2")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(40))
def test_lowered_windows_match_torchs_kernels(seed):
    generator = np.random.default_rng(seed)
    kernel, stride, dilation = generator.integers(1, 4, (3, 2)).tolist()
    padding, ceil_mode = [int(generator.integers(0, k // 2 + 1)) for k in kernel], bool(seed % 2)
    x = torch.tensor(generator.normal(size=(2, 4, *generator.integers(7, 12, 2))))
    weight, bias = torch.tensor(generator.normal(size=(6, 2, *kernel))), torch.arange(6.0).double()
    aten = torch.ops.aten
    for operator, arguments in [
        (aten.convolution.default, (weight, bias, stride, padding, dilation, False, [0, 0], 2)),
        (aten.avg_pool2d.default, (kernel, stride, padding, ceil_mode, True, 3)),
        (aten.max_pool2d.default, (kernel, stride, padding, dilation, ceil_mode)),
    ]:
        torch.testing.assert_close(LOWERINGS[operator](x, *arguments), operator(x, *arguments))
    torch.testing.assert_close(LOWERINGS[aten.avg_pool2d.default](x, [2]), F.avg_pool2d(x, 2))
