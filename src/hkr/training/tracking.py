"""`logger=wandb`: one wandb run for each training job. The curves always go to history.csv as well."""

import importlib.util
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hkr.config.training import TrainConfig
from hkr.errors import InputError
from hkr.runs.folder import OUTPUTS


@contextmanager
def tracking(config: TrainConfig, folder: Path) -> Iterator[Any]:
    """Yield the Lightning logger, or None. Leaving ends its run, so a sweep's next job gets its own."""
    if config.logger.name == "csv":
        yield None
        return
    if importlib.util.find_spec("wandb") is None:
        raise InputError("logger=wandb needs the wandb package: pip install wandb")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb
    from pytorch_lightning.loggers import WandbLogger

    settings = config.logger
    save_dir = settings.save_dir or OUTPUTS.absolute()
    save_dir.mkdir(parents=True, exist_ok=True)
    logger = WandbLogger(
        name=folder.name,
        save_dir=save_dir,
        offline=settings.offline,
        project=settings.project,
        entity=settings.entity,
        config=config.model_dump(mode="json"),
    )
    try:
        run = logger.experiment
    except wandb.Error as error:
        raise InputError(
            f"wandb did not start ({error}). Run `wandb login`, or add logger.offline=true."
        ) from None
    with run:
        yield logger


def log_results(logger: Any, metrics: Mapping[str, Any], folder: Path) -> None:
    for figure in sorted(folder.glob("figures/*.png")):
        logger.log_image(f"figures/{figure.stem}", [str(figure)])
    logger.experiment.summary.update(dict(metrics))
