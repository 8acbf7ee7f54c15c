"""Copy results to outputs/reference/, where git keeps them: `python -m paper.reference [table3 fig8 ...]`."""

import argparse
import shutil
from pathlib import Path

from hkr.files import atomic_path
from paper.shared.settings import FIGURES, TABLES

REFERENCE = Path("outputs/reference")

# Fig. 5 is left out: it shows faces, which CelebA's licence does not allow to be passed on.
FILES = {
    **{
        name: [TABLES / f"{name}.csv", TABLES / f"{name}.md"]
        for name in ("table1", "table2", "table3", "wasserstein")
    },
    **{f"fig{number}": [FIGURES / f"fig{number}.png"] for number in (1, 2, 3, 4, 8, 9)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(FILES)}; by default, all")
    names = parser.parse_args().names or list(FILES)
    for name in names:
        if name not in FILES:
            parser.error(f"{name} is not one of {', '.join(FILES)}")
        if not all(path.exists() for path in FILES[name]):
            parser.error(f"{name} has not been made yet: run `dvc repro`")
    for source in (path for name in names for path in FILES[name]):
        target = REFERENCE / source.parent.name / source.name
        with atomic_path(target) as partial:
            shutil.copyfile(source, partial)
        print(target)


if __name__ == "__main__":
    main()
