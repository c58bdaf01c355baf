# make run [key=value ...]   set up, then train; the settings go to run.py
# make test                  set up, then lint, check imports and types, and test
# make benchmark             set up, then time everything against the baselines
PYTHON ?= python3
BIN := .venv/bin
# The extras are installed without bytecode, so that only the imported modules are compiled, once.
unexport PYTHONDONTWRITEBYTECODE

# make parses key=value arguments as its own variables; convert them back to overrides.
variables := $(foreach name,$(.VARIABLES),$(if $(filter command line,$(origin $(name))),$(name)))
keys := $(filter-out PYTHON,$(sort $(variables)))
overrides := $(foreach key,$(keys),'$(key)=$(subst ','\'',$(value $(key)))')
preset := $(filter experiment condition,$(keys))
defaults := $(if $(preset)$(filter activation,$(keys)),,activation=softsign)
defaults += $(if $(preset)$(filter init,$(keys)),,init=normalized)

.PHONY: run test lint pytest benchmark

run: .venv/installed
	$(BIN)/python run.py $(strip $(defaults)) $(overrides)

test: .venv/installed-dev
	@$(MAKE) --no-print-directory -j2 lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

pytest: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

benchmark: .venv/installed-benchmark
	$(BIN)/python scripts/benchmark

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[$*]'
	@touch $@ .venv/installed
