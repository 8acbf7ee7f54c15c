import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import hkr
from hkr.certificates import Certifier
from hkr.export import FORMATS, ExportMismatch, export_model
from hkr.ops import GradientStep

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


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.step = GradientStep(nn.Conv2d(2, 3, 3, padding=1, padding_mode="circular"), torch.ones(3))
        self.rest = nn.Sequential(
            nn.ConvTranspose2d(4, 4, (3, 2), (2, 1), (1, 0), (1, 0), groups=2),
            nn.BatchNorm2d(4),
            hkr.nn.MaxMin(),
            nn.PixelUnshuffle(1),
            hkr.nn.HalfAbs(),
            nn.Conv2d(4, 2, 2, padding=1, padding_mode="reflect"),
            nn.PReLU(2),
            nn.MaxPool2d((2, 1), 2),
            hkr.nn.L2Pool2d((2, 1), ceil_mode=True),
            nn.GELU(),
            nn.Flatten(),
            nn.ReLU6(),
            hkr.nn.GroupSort(4),
            nn.Linear(60, 3),
            nn.Softmax(1),
        )

    def forward(self, x):
        x = self.step(x - x.mean(3, keepdim=True)).clamp(-3.3, 4.1) * 0.3
        return self.rest(torch.cat([x.relu(), (-x).relu()], 1) + F.pad(x[:, :1, 1:], (0, 0, 1, 0)).tanh())


@pytest.mark.parametrize("format", FORMATS)
def test_a_branching_graph_exports_and_runs_without_hkr(format, tmp_path):
    torch.manual_seed(0)
    network = Branching().eval()
    certifier = Certifier(network, SHAPE)
    path = tmp_path / f"model.{format}"
    hkr.export_model(network, path, SHAPE)
    assert list(tmp_path.iterdir()) == [path]
    assert hkr.__path__[0].encode() not in path.read_bytes()

    x = 5 * torch.randn(7, *SHAPE)
    expected = certifier(x[:5])
    x[5, 0, 0, 0], x[6, 1, 2, 2] = torch.nan, torch.inf
    np.save(tmp_path / "x.npy", x)
    printed = subprocess.check_output([sys.executable, "-c", RUN_ALONE, path, tmp_path / "x.npy"])
    metadata, scores, radius, prediction = json.loads(printed)
    assert metadata["lipschitz_bound"] == certifier.bound
    assert prediction[:5] == expected.prediction.tolist()
    np.testing.assert_allclose(np.max(scores[:5], axis=1), expected.score, rtol=1e-12)
    np.testing.assert_allclose(radius[:5], expected.radius, rtol=1e-6)
    assert (np.float32(radius[:5]) < expected.radius.numpy()).all() and radius[5:] == [0, 0]


@pytest.mark.parametrize("format", FORMATS)
def test_a_wasserstein_model_gives_no_radius_to_an_image_that_is_no_distribution(format, tmp_path):
    torch.manual_seed(0)
    embedding = hkr.nn.WassersteinEmbedding((3, 5, 4), 8, bounds=(-1, 1))
    certifier = Certifier(nn.Sequential(embedding, hkr.nn.Linear(8, 1)), (3, 5, 4))
    export_model(certifier.graph, tmp_path / "model", (3, 5, 4), format=format)
    x = torch.rand(3, 3, 5, 4)
    x[1], x[2, 0, 0, 0] = -1, -1.5
    _, radius, _ = FORMATS[format].open((tmp_path / "model").read_bytes())(x)
    assert radius[0] > 0 and radius.tolist() == [pytest.approx(float(certifier(x).radius[0])), 0, 0]


def test_a_bound_that_is_one_in_float32_gives_no_radius_past_the_true_distance(tmp_path):
    network = nn.Linear(1, 1, bias=False, dtype=torch.float64)
    nn.init.constant_(network.weight, 1 + 5e-8)
    export_model(network, tmp_path / "model.onnx", (1,))
    x = torch.linspace(-3, 3, 50)[:, None]
    _, radius, _ = FORMATS["onnx"].open((tmp_path / "model.onnx").read_bytes())(x)
    assert (radius <= x[:, 0].abs()).all() and (radius > 0.999 * x[:, 0].abs()).all()


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("hkr.export.certifying.RADIUS_FACTOR", 1 + 1e-8)
    with pytest.raises(ExportMismatch, match="radii"):
        export_model(nn.Linear(3, 1), tmp_path / "model.pt2", (3,))
    assert not list(tmp_path.iterdir())


def test_a_runtime_that_lowers_the_precision_gets_no_radius(tmp_path):
    torch.manual_seed(0)
    path, x = tmp_path / "model.onnx", torch.randn(9, 3)
    export_model(nn.Linear(3, 2), path, (3,))
    model = onnx.load(path)
    scores, radius, _ = FORMATS["onnx"].open(model.SerializeToString())(x)
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if node.op_type in ("MatMul", "Gemm"):
            output, node.output[0] = node.output[0], f"{node.name}_full"
            nodes.append(
                onnx.helper.make_node("Cast", node.output, [f"{node.name}_low"], to=onnx.TensorProto.FLOAT)
            )
            nodes.append(
                onnx.helper.make_node("Cast", [f"{node.name}_low"], [output], to=onnx.TensorProto.DOUBLE)
            )
    lowered = onnx.helper.make_graph(
        nodes, "lowered", model.graph.input, model.graph.output, model.graph.initializer
    )
    model.graph.CopyFrom(lowered)
    low_scores, low_radius, _ = FORMATS["onnx"].open(model.SerializeToString())(x)
    assert radius.all() and not low_radius.any()
    assert 0 < (low_scores - scores).abs().max() < 1e-6
