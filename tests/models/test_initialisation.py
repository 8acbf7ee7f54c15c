import pytest
import torch

import hkr
from hkr.fit import FitConfig, fit
from hkr.models import build_network, fit_to_data


@pytest.mark.parametrize("centring", [False, True])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_start_does_not_depend_on_an_offset_and_freezes_to_itself(offset, centring):
    def started(x):
        torch.manual_seed(0)
        fit_to_data(network := build_network("D8-D8", (5,), 3, centring=centring), x)
        return network.eval()

    x = torch.randint(-8, 8, (8, 5), generator=torch.Generator().manual_seed(0)).float()
    x = torch.cat([x, -x])  # so that float32 holds the mean exactly
    scores = started(x)(x)
    torch.testing.assert_close(scores.mean(0), torch.zeros(3))
    torch.testing.assert_close(started(x + offset)(x + offset), scores)
    frozen = hkr.freeze(started(x + offset), samples=x + offset)
    torch.testing.assert_close(frozen(x.double() + offset).float(), scores, atol=1e-4, rtol=0)


def test_a_centred_network_ends_with_the_means_of_its_last_weights():
    moons = hkr.data.load({"source": "two_moons", "samples": 400, "noise": 0.05})
    settings = {"centring": True, "batch_size": 400, "balance": False, "schedule": "constant"}
    network = fit(moons, FitConfig(model=settings, trainer={"max_epochs": 5})).network
    x = moons.train.inputs()
    torch.testing.assert_close(network(x), network.train()(x), atol=1e-4, rtol=0)
