"""The stages of `dvc repro`. Each also runs alone: `python -m paper.table3 profile=paper max_seeds=3`."""
