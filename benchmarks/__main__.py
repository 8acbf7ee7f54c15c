"""Time hkr beside its peers in one run, and print the tables of docs/benchmarks.md.

It needs the `bench` extra and MNIST. Rows on CelebA are left out without it. Run it on an idle machine.
"""

import argparse
import importlib

import torch

SECTIONS = ("steps", "training", "operations", "wasserstein_attack", "scale")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
threads = torch.get_num_threads()
for section in parser.parse_args().sections or SECTIONS:
    if section not in SECTIONS:
        parser.error(f"there is no section '{section}'")
    module = importlib.import_module(f"benchmarks.{section}")
    print(f"\n## {module.__doc__.splitlines()[0]}\n", flush=True)
    torch.set_num_threads(threads)
    module.main([])
