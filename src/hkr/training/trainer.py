"""Lightning's Trainer, as a config describes it."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins import environments

from hkr.config.training import TrainerConfig
from hkr.errors import InputError, did_you_mean
from hkr.training.checkpoints import WholeCheckpoints
from hkr.training.progress import ProgressBar

_FIXED: dict[str, Any] = {
    "enable_checkpointing": True,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 0,
}
_OURS = ("callbacks", "logger", "plugins", "default_root_dir", "barebones", *_FIXED)


def make_trainer(
    config: TrainerConfig, callbacks: list[pl.Callback], bfloat16_pays: Callable[[], bool]
) -> pl.Trainer:
    """`bfloat16_pays` decides `precision=auto` on the CPU."""
    arguments = config.model_dump(exclude={"check_val_every_n_epoch"})
    known = [key for key in inspect.signature(pl.Trainer).parameters if key not in _OURS]
    for key in arguments.keys() - known:
        raise InputError(f"trainer: unknown key '{key}'.{did_you_mean(key, known)}")
    if config.accelerator == "auto":
        # Not Apple's GPUs, which lack the float64 that orthogonalisation needs.
        arguments["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    on_cpu = arguments["accelerator"] == "cpu"
    if not on_cpu:
        arguments.setdefault("deterministic", "warn")
    if config.precision == "auto":
        arguments["precision"] = "bf16-mixed" if on_cpu and bfloat16_pays() else "32-true"
    if config.strategy == "auto" and (config.devices != 1 or config.num_nodes > 1):
        # Plain "ddp" would start this program again for each device, and with it a whole sweep.
        arguments["strategy"] = "ddp" if _launched_externally() or config.num_nodes > 1 else "ddp_spawn"
    if config.enable_progress_bar:
        callbacks = [*callbacks, ProgressBar()]
    try:
        return pl.Trainer(
            **arguments, **_FIXED, callbacks=callbacks, logger=False, plugins=[WholeCheckpoints()]
        )
    except Exception as error:  # Lightning checks its arguments with many kinds of error.
        raise InputError(f"trainer: {' '.join(str(error).split())}") from None


def _launched_externally() -> bool:
    return (
        environments.TorchElasticEnvironment.detect()
        or environments.SLURMEnvironment.detect()
        or "LOCAL_RANK" in os.environ
    )
