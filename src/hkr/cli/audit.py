"""Measure the share of labelled rows that are right, provably stable and in range, and gate on it.

    hkr audit run=outputs/my-run input=this-month.csv 'tolerance={age:2,income:5%}' require=0.8 out=audit
    hkr audit run=outputs/my-run tolerance=0.01

The exit status is 3 when that share is under `require`.
"""

import math
from typing import Annotated, Any

import pydantic

from hkr.analysis.audit.auditing import ROWS, audit_run
from hkr.analysis.audit.broken_rows import COUNTEREXAMPLES
from hkr.cli.output import OutputFolder
from hkr.cli.progress import with_progress
from hkr.data import ReadOptions, read
from hkr.data.reading import Reading
from hkr.decisions.settings import SetKeys
from hkr.errors import InputError
from hkr.reports.audit import PAGE, audit_text, write_audit_page
from hkr.runs import load
from hkr.runs.folder import data_paths, write_json
from hkr.schema import UserPath
from hkr.tolerances.setting import EXAMPLE, Setting

SUMMARY = "audit.json"
UNDER_THE_REQUIREMENT = 3


def _share(given: Any) -> float | None:
    if given is None:
        return None
    text = str(given).strip()
    try:
        share = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise ValueError(f"'{text[:80]}' is not a share from 0 to 1, such as 0.8 or 80%.")
    return share


class Config(ReadOptions, SetKeys):
    run: UserPath
    input: UserPath | None = None
    tolerance: Setting = None
    require: Annotated[float | None, pydantic.PlainValidator(_share)] = None
    out: UserPath | None = None
    overwrite: bool = False


def run(config: Config) -> int:
    trained = load(config.run).deciding(config)
    if (judge := trained.judge(config.tolerance)) is None:
        raise InputError(
            "An audit needs a tolerance, which says how far each value may be off. "
            f"Give {EXAMPLE} for a table, or one number, such as tolerance=0.01, for images and signals."
        )
    inputs = [config.input] if config.input else data_paths(trained.config)
    results = (SUMMARY, ROWS, PAGE, *COUNTEREXAMPLES)
    out = OutputFolder.checked(config.out, "audit", results, config.overwrite, inputs)
    if config.input:
        reading = read(config.input, trained.preprocessing, trained.classes, config)
    else:
        reading = Reading(iter([test := trained.dataset().test]), len(test), "the run's test split")
    with out.draft() as folder:
        chunks = with_progress(reading, reading.total, "Auditing")
        audit = audit_run(trained, judge, chunks, config.input, config.require, folder)
        audit.summary["notes"] = reading.account()
        write_json(folder / SUMMARY, audit.summary)
        write_audit_page(folder, audit, trained.preprocessing.bounds)
    print(*reading.account(), "", audit_text(audit.summary), "", f"Wrote {out.path}", sep="\n")
    return UNDER_THE_REQUIREMENT if audit.summary["meets_requirement"] is False else 0
