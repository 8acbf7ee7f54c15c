import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hkr.data import Samples, cache
from hkr.errors import InputError

VALUES = np.arange(60_000, dtype=np.float32).reshape(6, -1)


@pytest.fixture
def build():
    def build():
        build.calls += 1
        return np.split(VALUES, 3), {"extra": np.arange(3)}

    build.calls = 0
    return build


def test_an_entry_is_built_once_for_each_settings_and_state(build, own_cache):
    for settings, state, calls in (("a", "1", 1), ("a", "1", 1), ("b", "1", 2), ("a", "2", 3), ("b", "1", 3)):
        values, extras = cache.cached(settings, state, build)
        assert np.array_equal(values, VALUES) and extras["extra"].tolist() == [0, 1, 2]
        assert build.calls == calls
    assert len(list(own_cache.glob("*/rows.bin"))) == 2


def test_runs_that_start_together_share_one_whole_entry(build):
    together = threading.Barrier(4)

    def run(_):
        together.wait()
        return cache.cached("a", "1", build)[0]

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(values, VALUES) for values in pool.map(run, range(4)))
    assert build.calls == 1


def test_an_interrupted_build_leaves_nothing(own_cache):
    def chunks():
        yield VALUES
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("a", "1", lambda: (chunks(), {}))
    assert not list(own_cache.glob("*/*"))


@pytest.mark.parametrize("name", ["rows.bin", "extras.npz"])
def test_a_cut_entry_is_rebuilt(name, build, own_cache):
    cache.cached("a", "1", build)
    (file,) = own_cache.glob(f"*/{name}")
    file.write_bytes(file.read_bytes()[:100])
    assert np.array_equal(cache.cached("a", "1", build)[0], VALUES)


@pytest.mark.parametrize("keep", [True, False])
def test_samples_pickle_as_a_reference_to_a_kept_entry(keep, build):
    pickled = pickle.dumps(Samples(cache.cached("a", "1", build, keep=keep)[0]).subset(np.array([4, 1])))
    assert np.array_equal(pickle.loads(pickled).inputs(), VALUES[[4, 1]])
    assert (len(pickled) < 5_000) == keep


def test_data_larger_than_the_disk_is_refused():
    with pytest.raises(InputError, match="HKR_CACHE"):
        cache.require_space(10**18, "big.npz")
