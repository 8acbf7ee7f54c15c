"""Self-contained pages, in which users' text stays text."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from hkr.files import write_text
from hkr.reports import intervals, text, verdict


def write_page(path: Path, template: str, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hkr.reports", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown = (
        intervals.percent_of,
        text.counted,
        text.percent,
        text.printable,
        text.round_down,
        text.round_up,
        verdict.rough_percent,
    )
    environment.filters.update({function.__name__: function for function in shown}, thousands="{:,}".format)
    environment.globals.update(words=verdict)
    write_text(path, environment.get_template(template).render(**content))


def embedded(picture: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(picture.read_bytes()).decode()}"
