"""The step that a GPU replays, taken on the CPU. tests/test_gpu.py has the replay itself."""

import pytest
import torch

import hkr
from hkr.training.modules import Classifier


@pytest.mark.parametrize("job", ["model=hkr_cnn", "model=ce_mlp", "model=hkr_mlp adversary=wasserstein"])
def test_a_step_taken_whole_gives_the_weights_that_lightning_does(train_run, monkeypatch, job):
    job = *job.split(), "trainer.max_steps=6", "model.batch_size=16", "trainer.accelerator=cpu"
    plain = hkr.load(train_run(*job)).model
    monkeypatch.setattr(Classifier, "_can_replay", lambda self: True)
    whole = hkr.load(train_run(*job)).model
    torch.testing.assert_close(whole.state_dict(), plain.state_dict(), rtol=0, atol=0)
