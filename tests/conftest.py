import os

import pytest

os.environ.update(
    WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", DVC_NO_ANALYTICS="1", ORT_DISABLE_TELEMETRY="1"
)


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """No test reads or writes the user's own data and cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HKR_CACHE", "HKR_DATA", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        yield


@pytest.fixture(scope="session")
def quick():
    """Overrides that leave out all of a run but training and certifying."""
    off = ("baseline", "report", "wasserstein")
    return [
        *(f"evaluation.{key}=false" for key in off),
        "evaluation.attack_samples=0",
        "evaluation.validations=1",
        "trainer.enable_progress_bar=false",
    ]


@pytest.fixture(scope="session")
def train_run(tmp_path_factory, quick):
    """Train in this process, on overrides as a user types them, and return the run folder."""
    from hkr.config import compose
    from hkr.config.training import TrainConfig
    from hkr.training.job import run_job

    def run(*overrides):
        out = tmp_path_factory.mktemp("run")
        return run_job(TrainConfig(**compose("config", [*quick, f"out={out}", *overrides])))

    return run


@pytest.fixture(scope="session")
def singular_values():
    """Those of a layer's dense Jacobian at a random point: the oracle for every norm."""
    import torch

    def of(layer, shape):
        x = torch.randn(1, *shape, dtype=torch.float64)
        jacobian = torch.autograd.functional.jacobian(layer, x, vectorize=True).reshape(-1, x.numel())
        return torch.linalg.svdvals(jacobian).detach()

    return of
