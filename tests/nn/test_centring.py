import copy
import subprocess
import sys

import pytest
import torch
from torch import distributed

import hkr


@pytest.mark.parametrize("shape", [(3,), (3, 5), (3, 4, 2)])
def test_it_is_batch_norm_without_the_division(shape):
    torch.manual_seed(0)
    layer, x = hkr.nn.BatchCentering(3), torch.randn(8, *shape) + 2
    mean, variance = torch.zeros(3), torch.ones(3)
    normalised = torch.nn.functional.batch_norm(x, mean, variance, training=True, eps=1e-12)
    deviations = x.std([0, *range(2, x.ndim)], correction=0, keepdim=True)
    torch.testing.assert_close(layer(x), normalised * deviations)
    expected = torch.nn.functional.batch_norm(x, mean, torch.ones(3), eps=1e-12)
    torch.testing.assert_close(hkr.freeze(layer, shape)(x), expected)
    torch.testing.assert_close(layer.eval()(x), expected)
    assert hkr.lipschitz_bound(layer, shape) == pytest.approx(1)


@pytest.mark.parametrize(("shape", "cause"), [((4, 1), r"takes \(N, 3"), ((1, 3), "single sample")])
def test_a_batch_that_cannot_be_centred_is_refused(shape, cause):
    with pytest.raises(ValueError, match=cause):
        hkr.nn.BatchCentering(3)(torch.zeros(shape))


def test_recomputed_means_are_those_of_all_the_batches():
    torch.manual_seed(0)
    fixed, first, second = hkr.nn.BatchCentering(4, fixed=True), *(hkr.nn.BatchCentering(4) for _ in "12")
    network, x = torch.nn.Sequential(fixed, first, torch.nn.ReLU(), second), torch.randn(10, 4) + 3
    hkr.nn.recompute_means(network, batches := x.split([7, 3]))
    torch.testing.assert_close(first.running_mean, x.mean(0))
    torch.testing.assert_close(
        second.running_mean, torch.cat([b - b.mean(0) for b in batches]).relu().mean(0)
    )
    assert network.training and torch.equal(fixed(x), x)


def compare_a_share_with_the_whole(rank, store):
    torch.manual_seed(0)
    network, x = hkr.nn.build_network("C4-D6", (2, 5), 3, centring=True), torch.randn(7, 2, 5)
    whole = copy.deepcopy(network)
    whole(x).sin().sum().backward()
    distributed.init_process_group("gloo", store=distributed.FileStore(store, 2), rank=rank, world_size=2)
    shared = torch.nn.parallel.DistributedDataParallel(network)
    (2 * shared(x.split([5, 2])[rank]).sin().sum()).backward()  # DDP halves the sum of the gradients
    torch.testing.assert_close(*([p.grad for p in net.parameters()] for net in (network, whole)))
    torch.testing.assert_close(network.state_dict(), whole.state_dict())
    distributed.destroy_process_group()


def test_two_processes_with_unequal_shares_get_the_means_and_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    commands = [[sys.executable, __file__, str(rank), tmp_path / "store"] for rank in range(2)]
    processes = [subprocess.Popen(command) for command in commands]
    try:
        assert [process.wait(120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()


if __name__ == "__main__":
    compare_a_share_with_the_whole(int(sys.argv[1]), sys.argv[2])
