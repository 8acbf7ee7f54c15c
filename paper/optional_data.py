"""Say whether a data set that does not ship with the package is at hand.

DVC cannot depend on a path that may be absent, so this check runs every time. The stages that need the
data depend on the small file that it writes, and rerun only when that changes.
"""

import hashlib

import numpy as np

import hkr
from hkr.config import compose
from hkr.errors import InputError
from hkr.files import write_text
from hkr.schema import Record
from paper.shared.settings import WORK, Stage, run_stage

_PIXEL_CHECKS = 64


class DataState(Record):
    """`digest` changes with the samples, and is None when the data is absent."""

    digest: str | None = None
    summary: str


def data_state(name: str) -> DataState:
    try:
        dataset = hkr.data.load(compose("config", [f"data={name}"])["data"])
    except InputError as error:
        print(f"The rows on data={name} will not be run. {error}")
        return DataState(summary=f"`data={name}` was not found, so its rows were not run.")
    splits = (dataset.train, dataset.val, dataset.test)
    contents = hashlib.sha256()
    for split in splits:
        contents.update(repr(list(split.ids)).encode() + np.asarray(split.labels).tobytes())
        contents.update(split.inputs(slice(_PIXEL_CHECKS)).numpy().tobytes())
    sizes = "{:,} training, {:,} validation and {:,} test images".format(*map(len, splits))
    return DataState(
        digest=contents.hexdigest(), summary=" ".join([f"`data={name}`: {sizes}.", *dataset.notes])
    )


def main(stage: Stage) -> None:
    digits = getattr(stage.params.wasserstein, stage.profile)["data"]
    for key, name in (("celeba", "celeba_mustache"), ("digits", digits)):
        write_text(WORK / f"{key}.json", data_state(name).model_dump_json(indent=2))


if __name__ == "__main__":
    run_stage("wasserstein", main)
