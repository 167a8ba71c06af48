PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The version that the tests and the figures were made with.
TORCH := torch==2.13.0

export ORT_DISABLE_TELEMETRY := 1

.PHONY: run test lint format

run: $(VENV)/.serving
	$(BIN)/demur demo

# The tests start many processes, each of which would compile the source where Python may not cache it.
test: $(VENV)/.developing
	$(BIN)/python -m compileall -q demur model service training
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
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Demur needs Python 3.11 to 3.14; set PYTHON to one.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serving: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.developing: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.serving
