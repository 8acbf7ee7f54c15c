"""The settings that decide what is learned, each with its type, default and meaning.

`hkr train --help` prints them, so this module must not import torch.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from hkr.schema import OddSize, Record
from hkr.tolerances.setting import Setting

Auto = Literal["auto"]
Fraction = Annotated[float, Field(ge=0, le=1)]
Activation = Literal["halfabs", "maxmin", "groupsort2", "fullsort", "relu", "prelu"]

SLACK = 0.002
LEARNING_RATES = {"muon": 0.05, "adam": 0.003}
# The keys of these sections describe the one network and its training, but for those listed.
TRAINING_SECTIONS = {
    "model": ("name", "family", "select", "slack", "balance"),
    "augment": (),
    "adversary": (),
    "trainer": ("enable_progress_bar", "accelerator"),
}


def setting(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


class ModelConfig(Record):
    name: str = setting("hkr_mlp", "in the names of run folders and in reports")
    loss: Literal["cross_entropy", "hinge_kr"] = setting("hinge_kr", "hinge_kr or cross_entropy")
    family: Literal["mlp", "cnn"] | Auto = setting(
        "mlp", "mlp or cnn: what layers=auto builds; auto is cnn where it selects for signals"
    )
    select: bool | Auto = setting(
        "auto",
        "choose the model on held-out samples; auto: tables, signals, textures, with no training key set",
    )
    slack: Fraction = setting(SLACK, "with select: the held-out AUC that may be given up for larger radii")
    layers: str = setting(
        "auto", "such as C32-P-D128: convolution, pooling, dense; U unshuffles, G pools all"
    )
    network: str | None = setting(None, "your own builder in place of `layers`, as my_module.build")
    embedding: Annotated[int, Field(ge=1, le=1024)] | None = setting(
        None, "features of a Wasserstein embedding before `layers`; radii are then in pixels"
    )
    constraint: Literal["orthogonal", "bjorck", "spectral", "none"] = setting(
        "orthogonal", "orthogonal, bjorck, spectral or none"
    )
    bjorck_steps: Annotated[int, Field(ge=0, le=100)] = 15
    conv_factor: Literal["strict", "tight"] = setting(
        "strict", "for bjorck and spectral convolutions: strict (k), or tight (the paper's factor)"
    )
    activation: Activation = setting("halfabs", "halfabs, maxmin, groupsort2, fullsort, relu or prelu")
    conv_activation: Activation | None = setting(None, "after convolutions; null is `activation`")
    centring: bool = setting(False, "subtract the batch's mean before each activation")
    init: Literal["random", "data"] = setting(
        "data", "data (square layers as the identity, inputs and scores centred) or random"
    )
    lam: Annotated[float, Field(ge=0, allow_inf_nan=True)] | Auto = setting(
        "auto", "the weight of the hinge; 0 is the KR classifier, inf the hinge alone"
    )
    margin: NonNegativeFloat | Auto = setting("auto", "where the hinge sits, in the units of the radius")
    rare_margin: Fraction | Auto = setting("auto", "a class's margin goes as its size to minus this power")
    margin_warmup: Fraction = setting(0.0, "the part of training over which the margin grows")
    temperature: NonNegativeFloat | None = setting(
        None, "softens the hinge, or divides the logits of cross-entropy"
    )
    optimizer: Literal["muon", "adam"] = setting("muon", "muon or adam")
    lr: PositiveFloat | Auto = setting("auto", "auto is 0.05 for muon and 0.003 for adam")
    momentum: Annotated[float, Field(ge=0, lt=1)] = setting(0.8, "of muon")
    weight_decay: NonNegativeFloat = setting(0.0, "decoupled; muon leaves orthogonal layers out")
    schedule: Literal["linear", "one_cycle", "constant"] = setting("linear", "linear, one_cycle or constant")
    batch_size: PositiveInt | Auto = setting("auto", "over all processes together")
    balance: bool | Literal["loss"] | Auto = setting(
        "auto", "classes count alike (true), in the loss alone (loss), or by size (false; auto with select)"
    )
    keep_best: Literal["val_balanced_accuracy", "val_certified_accuracy", "val_radius"] | None = setting(
        None, "keep the weights with the best val_balanced_accuracy, val_certified_accuracy or val_radius"
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _take_the_optimizers_rate(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("lr", "auto") == "auto":
            return {**values, "lr": LEARNING_RATES.get(str(values.get("optimizer", "muon")), "auto")}
        return values


class AugmentConfig(Record):
    shift: NonNegativeFloat = setting(0.0, "pixels of an image, or steps of a signal")
    rotate: NonNegativeFloat = setting(0.0, "degrees")
    zoom: Annotated[float, Field(ge=0, lt=1)] = setting(0.0, "a fraction; it stretches a signal in time")
    flip: bool = setting(False, "left to right")
    jitter: Fraction = setting(0.0, "brightness and contrast, a fraction")
    splice: Fraction = setting(0.0, "the share of images that take one side from another of their class")


class AdversaryConfig(Record):
    name: Literal["none", "l2", "linf", "wasserstein"] = "none"
    eps: NonNegativeFloat = setting(0.0, "in the units of the network's input; for wasserstein, in pixels")
    steps: PositiveInt = 1
    warmup: Fraction = setting(0.0, "the part of training over which eps grows")
    window: OddSize = setting(5, "for wasserstein: mass moves within a square of this odd size")
    step_size: PositiveFloat | None = setting(None, "for wasserstein; null follows from the steps")


class EpochsConfig(Record):
    max_epochs: PositiveInt | Auto = "auto"
    check_val_every_n_epoch: PositiveInt | None = setting(None, "null follows evaluation.validations")


class ValidationConfig(Record):
    validations: NonNegativeInt = setting(10, "times in a run")
    validation_samples: PositiveInt = 2000
    radii: list[PositiveFloat] = setting(
        [], "more radii for certified accuracy; validation uses the first, or else the margin"
    )


class FitConfig(Record):
    """The keys of `hkr train` that `hkr.fit.fit` reads. `FitConfig()` is the default hKR MLP."""

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    tolerance: Setting = setting(
        None, "how far the data may be off: {age:2,income:5%,region:any}, one number, or a YAML file"
    )
    model: ModelConfig = Field(default_factory=ModelConfig)
    augment: AugmentConfig = Field(default_factory=AugmentConfig)
    adversary: AdversaryConfig = Field(default_factory=AdversaryConfig)
    trainer: EpochsConfig = Field(default_factory=EpochsConfig)
    evaluation: ValidationConfig = Field(default_factory=ValidationConfig)
