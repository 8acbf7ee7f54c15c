"""This process's place among those that a launcher such as torchrun or SLURM started."""

import os

_RANK_VARIABLES = ("RANK", "SLURM_PROCID", "NODE_RANK", "LOCAL_RANK")


def is_first_process() -> bool:
    """The one process that writes the run folder."""
    return all(os.environ.get(name, "0") == "0" for name in _RANK_VARIABLES)
