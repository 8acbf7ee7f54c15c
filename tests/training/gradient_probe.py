"""Run by torchrun: saves the gradient that DDP gives Lightning, and the library loss's on the whole batch."""

import copy
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch

import hkr
from hkr.config import compose
from hkr.config.training import TrainConfig
from hkr.data import ArrayPreprocessing, Dataset, Samples
from hkr.fit.auto import resolve_auto
from hkr.schema import parse
from hkr.training.fit import Training


class SaveGradients(pl.Callback):
    def on_after_backward(self, trainer, module):
        if trainer.is_global_zero:
            torch.save(
                [[p.grad for p in network.parameters()] for network in (module.network, whole)],
                "gradients.pt",
            )


# In this order the first rank's four samples are all of class 0.
samples = Samples(np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32), [0] * 6 + [1] * 3)
dataset = Dataset(samples, samples, samples, ("a", "b"), ArrayPreprocessing(shape=(3,)))
overrides = [
    "model.layers=D8",
    "model.optimizer=adam",
    "model.lam=10",
    "trainer.devices=2",
    "trainer.max_epochs=1",
]
config = resolve_auto(parse(TrainConfig, compose("config", [*overrides, "trainer.accelerator=cpu"])), dataset)
training = Training(config, dataset)
training.batches._order = np.arange(9)
whole = copy.deepcopy(training.module.network)
hkr.HingeKRLoss(lam=10, margin=1)(whole(samples.inputs()), torch.from_numpy(samples.labels)).backward()
training.trainer.callbacks.append(SaveGradients())
training.fit(Path("last.ckpt"))
