PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench gpu-check

run: .venv/.run
	$(BIN)/python train.py $(ARGS)

# Each of the two test processes keeps to one thread, or they would fight over the cores.
test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check: .venv/.dev .venv/.bench
	$(BIN)/python -m benchmarks.gpu_check

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
