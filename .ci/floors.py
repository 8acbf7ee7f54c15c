"""Print each dependency of pyproject.toml pinned to its lowest allowed version, except those named."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    floor = re.match(r"([\w-]+)>=([\w.]+)", requirement) or sys.exit(f"{requirement} has no lowest version")
    if floor[1] not in sys.argv[1:]:
        print(f"{floor[1]}=={floor[2]}")
