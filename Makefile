# Each target installs what it needs into $(VENV), or beside it.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-browser test-floors lint bench

demo: $(VENV)/.core
	$(BIN)/elmsight demo

test: $(VENV)/.test
	$(BIN)/pytest $(ARGS)

# The live page, in the Chromium and Firefox on PATH, with chromedriver and geckodriver.
test-browser: $(VENV)/.browser
	$(BIN)/pytest tests/browser $(ARGS)

# A quick part of the tests that reaches every dependency, each at its floor in pyproject.toml.
FLOORS = $(VENV)-floors
QUICK = tests/core tests/datasets tests/io tests/cli/test_files.py \
	tests/server/test_validation.py tests/features/onnx tests/elm/test_conformance.py \
	tests/persistence/test_model_file.py tests/persistence/test_released_formats.py

test-floors:
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python .ci/floors.py > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet --constraint $(FLOORS)/floors.txt '.[test]'
	$(FLOORS)/bin/pytest -p no:cacheprovider $(QUICK) $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get OpenBLAS's best kernels, whatever the environment holds it to.
bench: $(VENV)/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
