"""The whole config of `hkr train`: what is learned, and where and how the job runs."""

from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from pydantic.fields import FieldInfo

from hkr.decisions.settings import SetKeys
from hkr.fit.config import EpochsConfig, FitConfig, ValidationConfig, setting
from hkr.runs.stored_config import CONFIG_VERSION
from hkr.schema import Record, UserPath


class LoggerConfig(Record):
    name: Literal["csv", "wandb"] = "csv"
    project: str = "hkr"
    entity: str | None = None
    offline: bool = setting(False, "true keeps everything on this machine, for `wandb sync` later")
    save_dir: UserPath | None = setting(None, "where the wandb/ folder goes; null is outputs/")


class EvaluationConfig(ValidationConfig):
    attack_samples: NonNegativeInt = setting(500, "test samples for DeepFool; 0 is none")
    attack_validation: bool = setting(False, "DeepFool at each validation too")
    wasserstein: bool = setting(True, "the exact W1 between two classes")
    folds: Annotated[int, Field(ge=2, le=100)] | None = setting(
        None, "cross-validate the whole procedure as well, in this many folds"
    )
    baseline: bool = setting(True, "logistic regression")
    report: bool = True


class TrainerConfig(EpochsConfig):
    """Any further key goes to Lightning's `Trainer` as it is."""

    model_config = pydantic.ConfigDict(extra="allow")

    accelerator: str = "auto"
    devices: PositiveInt | list[NonNegativeInt] | Literal["auto", -1] = 1
    num_nodes: PositiveInt = 1
    strategy: str = "auto"
    precision: Literal["auto", 32, "32", "32-true", "bf16-mixed", "16-mixed"] = setting(
        "auto", "of training alone; auto is bf16-mixed where that is faster"
    )
    enable_progress_bar: bool = True


class TrainConfig(SetKeys, FitConfig):
    config_version: int = setting(CONFIG_VERSION, "tells a stored config from one that needs migrating")
    trainer: TrainerConfig = Field(default_factory=TrainerConfig)
    evaluation: EvaluationConfig = Field(default_factory=EvaluationConfig)
    logger: LoggerConfig = Field(default_factory=LoggerConfig)
    data: dict[str, Any] = setting({}, "the keys of the chosen data; --cfg job lists them")
    recipe: str = "best"
    threads: PositiveInt | None = setting(None, "for torch on the CPU; null leaves its default")
    cuda_graphs: bool = setting(False, "replay the training step on one GPU; see docs/training.md")
    checkpoint_seconds: NonNegativeFloat = setting(30.0, "the least time between two checkpoints")
    # A run folder's config.yaml leaves these three out, and repeats the run as it is.
    out: UserPath | None = setting(None, "the run folder; null is a new one under outputs/")
    resume: bool = setting(False, "continue an unfinished run that has the same settings")
    overwrite: bool = setting(False, "replace the run in `out`")

    @pydantic.model_validator(mode="after")
    def _refuse_a_radius_without_sets(self) -> "TrainConfig":
        if self.coverage_radius and not self.coverage:
            raise ValueError("coverage_radius has no effect without a coverage, such as coverage=0.95.")
        return self

    @pydantic.model_validator(mode="after")
    def _refuse_folds_in_several_processes(self) -> "TrainConfig":
        devices = self.trainer.devices
        is_single = (
            self.trainer.num_nodes == 1 and (len(devices) if isinstance(devices, list) else devices) == 1
        )
        if self.evaluation.folds and not is_single:
            raise ValueError(
                "evaluation.folds runs in one process. Set trainer.devices=1 and trainer.num_nodes=1."
            )
        return self


def typed_fields(
    record: type[Record] = TrainConfig, key: tuple[str, ...] = ()
) -> dict[tuple[str, ...], FieldInfo]:
    """Every setting under its whole key, with its default and meaning."""
    fields: dict[tuple[str, ...], FieldInfo] = {}
    for name, field in record.model_fields.items():
        section: Any = field.default_factory
        fields |= typed_fields(section, (*key, name)) if section else {(*key, name): field}
    return fields
