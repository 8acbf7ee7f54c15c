"""Run the GPU tests and time the training steps, and print one table: `make gpu-check`.

It needs a CUDA device, and the `dev` and `bench` extras. It exits with 1 if a test fails.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import torch

from benchmarks import steps
from hkr.reports.text import markdown_table

TESTS = Path(__file__).parents[1] / "tests" / "test_gpu.py"


def run_tests():
    """Whether pytest passed, and each test's name and outcome."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report.xml"
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}", str(TESTS)]
        # In a process of their own, since a failed capture of a graph can leave CUDA unusable.
        passed = subprocess.run(command, stdout=sys.stderr).returncode == 0
        tests = ElementTree.parse(report).iter("testcase")
    return passed, [(test.get("name"), test[0].tag if len(test) else "passed") for test in tests]


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This check needs a CUDA device, and torch finds none.")
    passed, outcomes = run_tests()
    header, rows = steps.time_table(graphs=passed)
    others = [f"- {name}: {outcome}" for name, outcome in outcomes if outcome != "passed"]
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"{len(outcomes) - len(others)} of {len(outcomes)} tests passed.", *others, sep="\n")
    print("\nMilliseconds a step." + ("" if passed else " CUDA graphs are timed only when the tests pass."))
    print("\n" + markdown_table(header, rows, left=2))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
