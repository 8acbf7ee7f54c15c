"""The page and the terminal summary of an audit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hkr.reports.templates import embedded, write_page
from hkr.reports.verdict import requirement, verdict_text

if TYPE_CHECKING:
    from hkr.analysis.audit.auditing import Audit
    from hkr.analysis.audit.broken_rows import BrokenRow

PAGE = "report.html"

_SIGNALS_DRAWN = 4


def audit_text(summary: Mapping[str, Any]) -> str:
    return "\n".join(filter(None, (verdict_text(summary), summary["prediction_sets"], requirement(summary))))


def write_audit_page(folder: Path, audit: "Audit", bounds: tuple[float, float] | None) -> None:
    summary, has_picture = audit.summary, any(row.inputs for row in audit.broken)
    picture, legend = _picture(folder, audit.broken, bounds) if has_picture else (None, {})
    write_page(
        folder / PAGE,
        "audit.html",
        name=Path(summary["run"]).name,
        source=summary["input"] and Path(summary["input"]).name,
        summary=summary,
        broken=audit.broken,
        counterexamples=next(folder.glob("counterexamples.*")).name,
        picture=picture,
        legend=legend,
    )


def _picture(
    folder: Path, rows: Sequence["BrokenRow"], bounds: tuple[float, float] | None
) -> tuple[str, dict[str, str]]:
    # An audit of a table draws nothing, and so need not import matplotlib.
    from hkr.reports.attack_examples import Block, draw_changes, flip_caption
    from hkr.reports.names import numbered_names

    if rows[0].inputs and rows[0].inputs[0].ndim < 3:
        rows = rows[:_SIGNALS_DRAWN]
    sources, changed = map(np.stack, zip(*(row.inputs for row in rows if row.inputs), strict=True))
    block = Block("", sources, changed, [flip_caption(row.label, row.rival) for row in rows])
    with numbered_names() as legend:
        draw_changes(path := folder / "broken.png", [block], bounds, "broken")
    picture = embedded(path)
    path.unlink()
    return picture, legend
