"""The types of the training config. Defaults and meanings are in conf/."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from hkr.nn.architecture import Activation
from hkr.nn.conv import Factor
from hkr.schema import OddSize, Record, UserPath

Auto = Literal["auto"]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]


class ModelConfig(Record):
    name: str
    loss: Literal["cross_entropy", "hinge_kr"]
    family: Literal["mlp", "cnn"]
    layers: str
    network: str | None
    embedding: Annotated[int, pydantic.Field(ge=1, le=1024)] | None
    constraint: Literal["orthogonal", "bjorck", "spectral", "none"]
    bjorck_steps: Annotated[int, pydantic.Field(ge=0, le=100)]
    conv_factor: Factor
    activation: Activation
    conv_activation: Activation | None
    init: Literal["random", "data"]
    lam: Annotated[float, pydantic.Field(ge=0, allow_inf_nan=True)] | Auto
    margin: NonNegativeFloat | Auto
    rare_margin: Fraction | Auto
    margin_warmup: Fraction
    temperature: NonNegativeFloat | None
    optimizer: Literal["muon", "adam"]
    lr: PositiveFloat
    momentum: Annotated[float, pydantic.Field(ge=0, lt=1)]
    weight_decay: NonNegativeFloat
    schedule: Literal["linear", "one_cycle", "constant"]
    batch_size: PositiveInt | Auto
    balance: bool
    stop_on: Literal["val_balanced_accuracy", "val_certified_accuracy", "val_radius"] | None


class AugmentConfig(Record):
    shift: NonNegativeFloat
    rotate: NonNegativeFloat
    zoom: Annotated[float, pydantic.Field(ge=0, lt=1)]
    flip: bool
    jitter: Fraction
    splice: Fraction


class AdversaryConfig(Record):
    name: Literal["none", "l2", "linf", "wasserstein"]
    eps: NonNegativeFloat = 0
    steps: PositiveInt = 1
    warmup: Fraction = 0
    window: OddSize = 5
    step_size: PositiveFloat | None = None


class LoggerConfig(Record):
    name: Literal["csv", "wandb"]
    project: str = "hkr"
    entity: str | None = None
    offline: bool = False
    save_dir: UserPath | None = None


class EvaluationConfig(Record):
    validations: NonNegativeInt
    validation_samples: PositiveInt
    attack_samples: NonNegativeInt
    attack_validation: bool
    wasserstein: bool
    baseline: bool
    report: bool
    radii: list[PositiveFloat]


class TrainerConfig(Record):
    """Any further key goes to Lightning's `Trainer` as it is."""

    model_config = pydantic.ConfigDict(extra="allow")

    max_epochs: PositiveInt | Auto
    accelerator: str
    devices: PositiveInt | list[NonNegativeInt] | Literal["auto", -1]
    num_nodes: PositiveInt
    strategy: str
    precision: Literal["auto", 32, "32", "32-true", "bf16-mixed", "16-mixed"]
    enable_progress_bar: bool
    check_val_every_n_epoch: PositiveInt | None = None


class TrainConfig(Record):
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**32)]
    # A run folder's config.yaml leaves these three out, and repeats the run as it is.
    out: UserPath | None = None
    resume: bool = False
    overwrite: bool = False
    threads: PositiveInt | None
    cuda_graphs: bool = False
    checkpoint_seconds: NonNegativeFloat
    recipe: str
    data: dict[str, Any]
    model: ModelConfig
    augment: AugmentConfig
    adversary: AdversaryConfig
    trainer: TrainerConfig
    logger: LoggerConfig
    evaluation: EvaluationConfig

    @pydantic.model_validator(mode="after")
    def _one_way_to_reuse_a_folder(self) -> Self:
        if self.resume and self.overwrite:
            raise ValueError("resume=true continues a run and overwrite=true replaces it. Choose one.")
        return self
