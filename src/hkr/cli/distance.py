"""Measure the Wasserstein distance between two data sets: exactly on samples, and from below by a network.

hkr distance a=last-year.csv b=this-year.csv standardise=true
"""

import dataclasses
import json
import logging
import math
import warnings
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from hkr.analysis.lower_bound import DUAL_SAMPLE_LIMIT, LEAST_SAMPLES, network_lower_bound
from hkr.cli.output import output_file
from hkr.data import Preprocessing, ReadOptions, Samples, quantities, read_pair
from hkr.files import write_text
from hkr.reports.text import counted, number, printable, round_down, round_up
from hkr.schema import UserPath
from hkr.transport.samples import SAMPLE_LIMIT, SubsampleWarning, sample_distance

_VALUES_A_SET = 1 << 25  # held in memory at once
_LINE = 100  # characters


class Config(ReadOptions):
    a: UserPath
    b: UserPath
    standardise: bool
    samples: Annotated[int, Field(ge=1, le=SAMPLE_LIMIT)]
    steps: PositiveInt
    confidence: Annotated[float, Field(gt=0, lt=1)]
    seed: NonNegativeInt
    out: UserPath | None
    overwrite: bool


def run(config: Config) -> None:
    out = output_file(config.out, "distance", ".json", config.overwrite, inputs=[config.a, config.b])
    *sets, preprocessing = read_pair(
        config.a, config.b, config.label, standardise=config.standardise, options=config
    )
    if preprocessing.kind != "table":  # A table's reader gives its own count, with the sheet and encoding.
        for path, samples in zip((config.a, config.b), sets, strict=True):
            logging.getLogger("hkr").info("Read %s from %s.", counted(len(samples), "sample"), path)
    most = int(np.clip(_VALUES_A_SET // math.prod(preprocessing.shape), LEAST_SAMPLES, DUAL_SAMPLE_LIMIT))
    generator = np.random.default_rng(config.seed)
    a, b = (samples.inputs(np.sort(generator.permutation(len(samples))[:most])) for samples in sets)
    with warnings.catch_warnings(action="ignore", category=SubsampleWarning):  # The summary says so.
        exact = sample_distance(a, b, limit=config.samples, seed=config.seed)
    bound = None
    if min(len(a), len(b)) >= LEAST_SAMPLES:
        bound = network_lower_bound(a, b, steps=config.steps, confidence=config.confidence, seed=config.seed)
    result = {
        "a": str(config.a),
        "b": str(config.b),
        "units": preprocessing.units,
        "samples": [len(samples) for samples in sets],
        "outside_the_range_of_a": _range_check(a, b, preprocessing),
        "exact": exact,
        "exact_samples": [min(len(points), config.samples) for points in (a, b)],
        "lower_bound": bound and dataclasses.asdict(bound),
    }
    write_text(out, json.dumps(result, indent=2) + "\n")
    print(*_summary(result), f"Wrote {out}", sep="\n")


def _range_check(a: Tensor, b: Tensor, preprocessing: Preprocessing) -> dict[str, Any]:
    """Set `b` against the ranges of `a`. Drift is what this command measures, so it stops nothing."""
    ranged = preprocessing.model_copy(update={"ranges": quantities.fit([a.numpy()], preprocessing)})
    first, second = (Samples(points.numpy()).compared_with(ranged) for points in (a, b))
    return {
        "far_samples": [int(samples.outliers.sum()) for samples in (first, second)],
        "mostly_in_b": second.findings.mostly_strayed(),
    }


def _summary(result: dict[str, Any]) -> Iterator[str]:
    counts = "{:,} and {:,}".format
    outside = result["outside_the_range_of_a"]
    if names := outside["mostly_in_b"]:
        listed = printable(", ".join(names), _LINE)
        yield f"Mostly outside the range of a in b, as after a change of unit: {listed}."
    elif any(outside["far_samples"]):
        far = "{:,} of a and {:,} of b".format(*outside["far_samples"])
        yield f"Samples far outside the usual range of a, which can decide the distance alone: {far}."
    yield f"Wasserstein-1 distance between {counts(*result['samples'])} samples, in {result['units']}."
    yield ""
    is_whole = result["exact_samples"] == result["samples"]
    scope = "all samples" if is_whole else f"a random subsample of {counts(*result['exact_samples'])}"
    yield f"Exact W1: {number(result['exact'])}, on {scope}."
    yield "  Biased upward: even two draws from one distribution lie apart, the more so in many dimensions."
    if bound := result["lower_bound"]:
        estimate, held_out = round_down(bound["estimate"]), counts(*bound["held_out"])
        low, high = round_down(bound["low"]), round_up(bound["high"])
        interval = f"{100 * bound['confidence']:g} % interval {low} to {high}"
        yield f"Lower bound: {estimate} ({interval}), on {held_out} held-out samples."
        yield "  Biased downward: the network is one 1-Lipschitz function, and W1 is the best of them all."
        if bound["low"] <= 0:
            yield "  The interval reaches 0, so the network shows no difference between the distributions."
    else:
        yield f"Lower bound: none, since it needs {LEAST_SAMPLES} samples in each set."
    yield ""
