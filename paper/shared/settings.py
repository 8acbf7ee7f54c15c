"""A stage's settings: params.yaml, with the command line's `key=value` words on top."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import pydantic
from omegaconf import OmegaConf

from hkr.errors import InputError
from hkr.schema import Record, parse

TABLES = Path("outputs/tables")
FIGURES = Path("outputs/figures")
WORK = Path("outputs/paper")

Profile = Literal["quick", "paper", "toy"]
Plan = TypeVar("Plan", bound=Record)


class Budget(Record):
    """How much training a group of rows gets."""

    seeds: pydantic.NonNegativeInt = 1
    epochs: pydantic.PositiveInt | None = None
    steps: pydantic.PositiveInt | None = None
    attacked: pydantic.NonNegativeInt = 0
    overrides: tuple[str, ...] = ()


class Jobs(Record):
    workers: pydantic.PositiveInt
    accelerator: Literal["auto", "cpu", "gpu"]
    retrain_when_code_changes: bool


class Profiles(Record):
    profile: Profile | None
    quick: dict[str, Any]
    paper: dict[str, Any]
    toy: dict[str, Any]


class Params(Record):
    profile: Profile
    max_seeds: pydantic.PositiveInt | None
    jobs: Jobs
    table1: Profiles
    table3: Profiles
    moons: Profiles
    fig3: Profiles
    fig8: Profiles
    fig9: Profiles
    wasserstein: Profiles


@dataclass(frozen=True)
class Stage:
    name: str
    params: Params

    @property
    def profile(self) -> Profile:
        return getattr(self.params, self.name).profile or self.params.profile

    def plan(self, kind: type[Plan]) -> Plan:
        """The stage's settings in its profile."""
        values = getattr(getattr(self.params, self.name), self.profile)
        return parse(kind, values, f"{self.name}.{self.profile}")


def run_stage(name: str, main: Callable[[Stage], None]) -> None:
    try:
        merged = OmegaConf.merge(OmegaConf.load("params.yaml"), OmegaConf.from_dotlist(sys.argv[1:]))
        main(Stage(name, parse(Params, OmegaConf.to_container(merged))))
    except InputError as error:
        sys.exit(f"{name}: {error}")
