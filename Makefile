PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The version that the tests and the figures were made with.
TORCH := torch==2.13.0

export ORT_DISABLE_TELEMETRY := 1

.PHONY: run test lint format

run: $(VENV)/.serving
	$(BIN)/demur demo

test: $(VENV)/.developing
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: $(VENV)/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.developing
	$(BIN)/ruff check --fix --exit-zero
	$(BIN)/ruff format

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Demur needs Python 3.11 or later; set PYTHON to one.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serving: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.developing: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.serving
