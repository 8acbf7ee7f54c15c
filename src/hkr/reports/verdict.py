"""A verdict in plain words, for the terminal and for the top of a page. `summary` is that of a `Tally`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hkr.reports.intervals import percent_within
from hkr.reports.text import MISSING, counted, percent, printable, round_down

Summary = Mapping[str, Any]

_NAME_LIMIT = 60
_NAMED = 5

OUTCOME_NAMES = {
    "passed": "pass",
    "undecided": "right, but undecided",
    "broken": "right, but broken",
    "wrong": "wrong",
    "out_of_range": "far outside the training range",
    "foreign_label": "labelled with no class of the model",
    "unlabelled": "without a label",
    "unreadable": "unreadable",
}


def rough_percent(share: float | None, summary: Summary) -> str:
    """In as many digits as the verdict's own share."""
    return MISSING if share is None else percent_within(share, *summary["interval"]).partition(" (")[0]


def headline(summary: Summary, noun: str = "row") -> str:
    claim = "right, provably stable within your tolerances" if summary["tolerance"] else "right"
    share = percent_within(summary["share"], *summary["interval"])
    verb = "is" if summary["rows"] == 1 else "are"
    return f"{share} of {counted(summary['rows'], noun)} {verb} {claim} and in range."


def requirement(summary: Summary) -> str:
    if (required := summary["require"]) is None:
        return "No share was required, so this audit only measures."
    wanted = f"{100 * required:.10g} %"
    count = f"{summary['passed']:,} of {summary['rows']:,} pass, which is {percent(summary['share'])}"
    if not summary["meets_requirement"]:
        return f"The requirement of {wanted} is not met: {count}."
    doubt = " The interval reaches below it, so other rows may not meet it." * (
        summary["interval"][0] < required
    )
    return f"The requirement of {wanted} is met: {count}.{doubt}"


def comparisons(summary: Summary) -> list[tuple[str, float | None]]:
    """What stands beside the share, each counted by the same rules."""
    baseline, constant, worst = summary["baseline"], summary["constant"], summary["worst_class"]
    return [
        ("Logistic regression", baseline and baseline["share"]),
        (f"Always answering {_quoted(constant['class'])}", constant["share"]),
        (f"The worst class, {_quoted(worst['name'])} ({counted(worst['rows'], 'row')})", worst["share"]),
    ]


def cautions(summary: Summary) -> Iterator[str]:
    """What a reader must know before signing."""
    if trained_on := summary.get("trained_on"):
        yield from _trained_on(summary, **trained_on)
    if summary.get("tolerance_moves_nothing"):
        yield "These tolerances let no input of the model move, so the share says nothing about stability."
    baseline, constant = summary["baseline"], summary["constant"]
    if baseline and baseline["wins"]:
        chance = ", which could be chance" * baseline["gap_could_be_chance"]
        lead = counted(baseline["passed"] - summary["passed"], "row")
        yield f"Logistic regression wins, by {lead}{chance}."
    if constant["passed"] >= summary["passed"]:
        result = "wins" if constant["passed"] > summary["passed"] else "does as well"
        yield f"Always answering {_quoted(constant['class'])} {result}, though it finds no other class."
    if absent := [entry["name"] for entry in summary["classes"] if not entry["rows"]]:
        more = f" or {len(absent) - _NAMED:,} more" * (len(absent) > _NAMED)
        yield f"No row is of the class {', '.join(map(_quoted, absent[:_NAMED]))}{more}, which goes untested."


def radius_cautions(metrics: Mapping[str, Any]) -> list[str]:
    """Without a tolerance, the radii are all that a training run says about stability."""
    own, theirs = metrics["mean_radius"], (metrics.get("baseline") or {}).get("mean_radius", 0)
    if metrics["audit"]["tolerance"] or metrics["norm"] != "l2" or not theirs:
        return []
    if theirs > own:
        return [
            f"Logistic regression wins on the mean radius: {round_down(theirs)} against {round_down(own)}."
        ]
    is_behind_in_rows = theirs < own and metrics["audit"]["baseline"]["wins"]
    return [
        f"This model wins on the mean radius: {round_down(own)} against {round_down(theirs)}."
    ] * is_behind_in_rows


def verdict_text(summary: Summary, noun: str = "row", more: Sequence[str] = ()) -> str:
    beside = [
        f"{name}: {'none was stored with this run' if share is None else rough_percent(share, summary)}."
        for name, share in comparisons(summary)
    ]
    lines = [headline(summary, noun), " ".join(beside), *cautions(summary), *more]
    if summary["tolerance"]:
        counts = summary["outcomes"]
        others = [f"{counts[key]:,} {name}" for key, name in OUTCOME_NAMES.items() if counts[key]]
        lines += [f"Tolerances: {summary['tolerance']}.", f"Rows: {'; '.join(others)}."]
    if columns := [(name, count) for name, count in summary["breaking_columns"].items() if count][:_NAMED]:
        named = ", ".join(f"{name} ({count:,})" for name, count in columns)
        lines.append(f"Columns that break most rows, of {summary['verdicts']['broken']:,} broken: {named}.")
    return "\n".join(map(printable, lines))


def _trained_on(summary: Summary, rows: int | None, passed: int, same_path: bool) -> Iterator[str]:
    if rows is None and same_path:
        yield "The model was trained on an earlier state of this input, which may flatter the share."
    elif rows is None:
        yield "It is not known whether the model was trained on these rows: its own data is not at hand."
    elif rows == summary["rows"]:
        yield "The model was trained on all of these rows, so the share says little about new ones."
    elif rows:
        others = summary["rows"] - rows
        yield (
            f"The model was trained on {rows:,} of these rows or their equals, which may flatter the share. "
            f"Of the other {others:,}, {rough_percent((summary['passed'] - passed) / others, summary)} pass."
        )


def _quoted(name: str) -> str:
    return f"'{printable(name, _NAME_LIMIT)}'"
