PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
CONDA ?= $(or $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name)))),$(error CmdStan comes from conda-forge: install micromamba or conda first))
BIN = $(VENV)/bin
PINS = constraints/pymc6.txt
CMDSTAN_RELEASE = 2.39

.PHONY: run cmdstan test test-slow lint example benchmark

run: $(VENV)/installed
	$(BIN)/exactcheck run

# exactcheck finds CmdStan in this directory of its environment.
cmdstan: $(VENV)/installed
	$(BIN)/python -m pip install --quiet -c $(PINS) cmdstanpy
	test -x $(VENV)/cmdstan/bin/cmdstan/bin/stanc || \
		$(CONDA) create --yes --quiet --prefix $(abspath $(VENV))/cmdstan --override-channels -c conda-forge cmdstan=$(CMDSTAN_RELEASE)

test: $(VENV)/installed-for-tests
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: $(VENV)/installed-for-tests
	$(BIN)/pytest -n 2 --dist loadfile -m slow

lint: $(VENV)/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

example: $(VENV)/installed
	rm -rf reports/example
	$(BIN)/exactcheck run --suite docs/example-suite.toml --seed 1 --out reports/example

benchmark: $(VENV)/installed-for-tests
	$(BIN)/python -m pip install --quiet -c $(PINS) simuk
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml $(PINS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c $(PINS) -e .
	touch $@

$(VENV)/installed-for-tests: pyproject.toml $(PINS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c $(PINS) -e '.[test]'
	touch $@ $(VENV)/installed
