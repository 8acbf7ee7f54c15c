"""Write a table twice: every digit as CSV, and rounded, with its notes, as Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hkr.files import write_csv, write_text
from hkr.reports import text
from paper.shared.settings import TABLES


class Column(NamedTuple):
    """With `show`, a cell is a list of one number for each seed, or words that say why there is none."""

    key: str
    heading: str
    show: text.Formatter | None = None


PROTOCOL = (Column("epochs", "Epochs"), Column("steps", "Steps an epoch"), Column("seeds", "Seeds"))
PROTOCOL_NOTE = (
    "Figures are the mean ± standard deviation over seeds, on the test split. A row with a number under "
    '"Steps an epoch", or with few epochs, was cut short and does not show what its network can reach.'
)


def write_table(
    name: str,
    title: str,
    columns: Sequence[Column],
    rows: Sequence[Mapping[str, Any]],
    notes: Sequence[str],
    left: int = 2,
) -> None:
    profile = rows[0]["profile"]
    stored = [{"profile": profile, **_stored(columns, row)} for row in rows]
    write_csv(TABLES / f"{name}.csv", list(stored[0]), (row.values() for row in stored))
    shown = [[_shown(column, row.get(column.key)) for column in columns] for row in rows]
    table = text.markdown_table([column.heading for column in columns], shown, left)
    bullets = "".join(f"- {note}\n" for note in notes)
    write_text(TABLES / f"{name}.md", f"# {title}\n\nProfile: `{profile}`.\n\n{table}\n\n{bullets}")


def _stored(columns: Sequence[Column], row: Mapping[str, Any]) -> dict[str, Any]:
    cells = {}
    for key, _, show in columns:
        value, spread = (
            text.mean_and_spread(row[key]) if isinstance(row.get(key), list) else (row.get(key), None)
        )
        cells[key] = value
        if show and any(column.key == "seeds" for column in columns):
            cells[f"{key}_std"] = spread
    return cells


def _shown(column: Column, value: Any) -> str:
    if value is None:
        return text.MISSING
    if column.show is None or isinstance(value, str):
        return str(value)
    return text.with_spread(*text.mean_and_spread(value if isinstance(value, list) else [value]), column.show)
