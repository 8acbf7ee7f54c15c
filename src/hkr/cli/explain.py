"""Show the smallest change found that flips each prediction, with counterfactuals and gradient maps.

hkr explain run=outputs/my-run input=new-cases.csv
hkr explain run=[outputs/ce,outputs/hkr] samples=6
"""

from typing import Annotated, Any

from pydantic import Field, field_validator

from hkr.analysis.explanation import check_comparable, write_explanations
from hkr.analysis.output import SHOWN
from hkr.cli.selection import Selection
from hkr.reports.explanations import draw_explanations, explanations_text
from hkr.reports.names import LEGEND_FILE, legend_file
from hkr.runs import load
from hkr.schema import UserPath

RESULTS = (
    *("explanations.csv", "changes.csv", "flipped.npy", "counterfactual.npy", "gradient.npy"),
    *("triplets.png", "counterfactuals.png", "gradients.png", "changes.png", LEGEND_FILE),
)


class Config(Selection):
    run: Annotated[list[UserPath], Field(min_length=1)]
    c: Annotated[float, Field(gt=0, le=1e15)] | None

    @field_validator("run", mode="before")
    @classmethod
    def _one_or_many(cls, run: Any) -> Any:
        return [run] if isinstance(run, str) else run


def run(config: Config) -> None:
    runs = [load(path).deciding(config) for path in config.run]
    check_comparable(runs)
    judges = [trained.judge(config.tolerance) for trained in runs]
    out = config.folder("explain", RESULTS, runs)
    names = [trained.path.name for trained in runs]
    batches = config.batches(runs[0], SHOWN)
    with out.draft() as folder, legend_file(folder):
        shown = list(zip(names, write_explanations(runs, batches, folder, config.c, judges), strict=True))
        draw_explanations(folder, shown, runs[0].preprocessing.bounds)
    boxes = dict.fromkeys(f"Changes stay within the tolerance: {j.tolerance}." for j in judges if j)
    print(
        explanations_text(shown, runs[0].preprocessing.units),
        *boxes,
        *config.decisions(runs),
        f"Wrote {out.path}",
        sep="\n\n",
    )
