"""Networks of deel-torchlip and orthogonium, certified as they are."""

import pytest
import torch
from torch import nn

import hkr

lip = pytest.importorskip("deel.torchlip")
ortho = pytest.importorskip("orthogonium.layers")

from orthogonium.layers import custom_activations as activations  # noqa: E402
from orthogonium.layers import normalization, residual  # noqa: E402
from orthogonium.layers.channel_shuffle import ChannelShuffle  # noqa: E402
from orthogonium.layers.conv import AOC, AOL  # noqa: E402
from orthogonium.layers.conv.SLL import sll_layer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
IMAGE = (4, 8, 8)


class LipResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch, self.mix = lip.SpectralConv2d(4, 4, 3, padding=1), lip.LipResidual()

    def forward(self, x):
        return self.mix(x, self.branch(x))


def conv(channels=4, **options):
    return AOC.AdaptiveOrthoConv2d(channels, channels, 3, **options)


def tutorial_cnn():
    return lip.Sequential(
        lip.SpectralConv2d(4, 8, (3, 3), padding="same"),
        lip.GroupSort2(),
        lip.ScaledL2NormPool2d((2, 2)),
        nn.Flatten(),
        lip.SpectralLinear(128, 16),
        lip.FullSort(),
        lip.FrobeniusLinear(16, 1),
    )


def staged_cnn():
    return nn.Sequential(
        *(conv(), activations.MaxMin(), normalization.BatchCentering2D(4)),
        *(AOC.AdaptiveOrthoConv2d(4, 8, 3, stride=2, padding=1), activations.MaxMin(), nn.LPPool2d(2, 2)),
        *(nn.Flatten(), ortho.OrthoLinear(32, 10)),
    )


NETWORKS = {
    "tutorial": tutorial_cnn,
    "exported tutorial": lambda: tutorial_cnn().vanilla_export(),
    "staged": staged_cnn,
    "MaxMin": lip.MaxMin,
    "GroupSort": lambda: lip.GroupSort(4),
    "LPReLU": lip.LPReLU,
    "HouseHolder": lambda: lip.HouseHolder(4, theta_initializer="normal"),
    "scaled pools": lambda: nn.Sequential(lip.ScaledAvgPool2d(2), lip.ScaledAdaptiveAvgPool2d((1, 1))),
    "adaptive norm": lip.ScaledAdaptativeL2NormPool2d,
    "shuffles": lambda: nn.Sequential(lip.InvertibleDownSampling(2), lip.InvertibleUpSampling(2)),
    "centring": lambda: nn.Sequential(lip.LayerCentering(4), lip.BatchCentering(4)),
    "circular": lambda: lip.SpectralConv2d(4, 4, 3, padding=1, padding_mode="circular"),
    "transposed": lambda: lip.SpectralConvTranspose2d(4, 4, 2, stride=2),
    "LipResidual": LipResidual,
    "Abs and SoftHuber": lambda: nn.Sequential(activations.Abs(), activations.SoftHuber()),
    "their HouseHolder": lambda: activations.HouseHolder(4),
    "LayerCentering2D": lambda: normalization.LayerCentering2D(4),
    "ChannelShuffle": lambda: ChannelShuffle(2, 2),
    "ConcatResidual": lambda: residual.ConcatResidual(conv(2)),
    "L2NormResidual": lambda: residual.L2NormResidual(conv()),
    "AdditiveResidual": lambda: residual.AdditiveResidual(conv()),
    "PrescaledAdditiveResidual": lambda: residual.PrescaledAdditiveResidual(conv(), 2.0),
    "AOL": lambda: AOL.aol.AOLConv2D(4, 4, 3, padding=1),
    "their transposed": lambda: AOC.AdaptiveOrthoConvTranspose2d(4, 4, 2, stride=2),
    "SLL": lambda: sll_layer.SDPBasedLipschitzResBlock(4, 2, 3),
    "dense SLL": lambda: nn.Sequential(nn.Flatten(), sll_layer.SDPBasedLipschitzDense(256, 256, 32)),
}


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", NETWORKS)
def test_the_bound_is_true_and_near_one(name, training, singular_values):
    torch.manual_seed(0)
    network, x = NETWORKS[name](), torch.randn(6, *IMAGE)
    network(x)
    network.train(training and name not in ("staged", "centring"))
    frozen = hkr.freeze(network, IMAGE)
    torch.testing.assert_close(frozen(x), network(x), atol=1e-4, rtol=1e-4)
    assert singular_values(frozen, IMAGE)[0] <= hkr.lipschitz_bound(frozen, IMAGE) <= 1.01


def test_centring_by_the_batch_is_refused_until_eval_mode():
    with pytest.raises(ValueError, match=r"BatchCentering.*\.eval\(\)"):
        hkr.freeze(nn.Sequential(lip.BatchCentering(4)), IMAGE)


def test_a_peers_name_alone_earns_nothing():
    class GroupSort2(lip.GroupSort2):
        def forward(self, x):
            return super().forward(x) + 3 * (x - 1e6).relu()

    assert hkr.lipschitz_bound(GroupSort2(), IMAGE) == pytest.approx(4)
