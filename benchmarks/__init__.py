"""Timings and quality measurements. `python -m benchmarks --help` lists them."""
