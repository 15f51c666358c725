PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Tests run side by side, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: setup demo test lint test-system test-stand-in test-cuda gpu-report test-libero release-check

setup: $(VENV)/.all

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[all]'
	touch $@

$(VENV)/.dev: $(VENV)/.all
	$(PIP) --editable '.[all,dev]'
	touch $@

$(VENV)/.system: $(VENV)/.dev
	$(PIP) --editable '.[all,dev,test-system]'
	touch $@

demo: $(VENV)/.all
	$(BIN)/lamaudit demo

# Where Python is told to write no bytecode, every process of a test would compile the source anew.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(PYTEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs the Debian packages that .ci/run names. A missing part fails.
# These tests often wait for Slurm or a browser, so three at a time suit even two cores.
test-system: $(VENV)/.system
	$(PYTEST) --numprocesses 3 -m system

# The cuda tests and each whole command, on a stand-in that enforces a GPU's rules on the CPU.
test-stand-in: $(VENV)/.dev
	$(PYTEST) --dist load -m 'cuda or stand_in' --stand-in

# Needs an NVIDIA GPU, and a build of torch for CUDA in the environment. Without them it fails.
test-cuda: $(VENV)/.dev
	$(BIN)/pytest -m cuda

# The cuda tests, each command and the benchmarks on a GPU, in under eight minutes: gpu-report.md.
gpu-report: $(VENV)/.dev
	$(BIN)/python benchmarks/gpu_report.py

# Clean installs, the lowest declared versions, and comparisons with upstream code.
release-check: $(VENV)/.system
	$(BIN)/pytest -m release

# LIBERO pins old numpy and MuJoCo (Python 3.10 or 3.11), so it has an environment of its own.
LIBERO_VENV ?= .venv-libero

$(LIBERO_VENV)/.ready: pyproject.toml tests/libero-requirements.txt tests/libero-simulator.txt
	$(PYTHON) -m venv $(LIBERO_VENV)
	$(LIBERO_VENV)/bin/pip install --quiet $$(grep '^torch==' constraints.txt) \
		--requirement tests/libero-requirements.txt --editable .
	$(LIBERO_VENV)/bin/pip install --quiet --no-deps --require-hashes \
		--requirement tests/libero-simulator.txt
	touch $@

test-libero: $(LIBERO_VENV)/.ready
	OMP_NUM_THREADS=1 $(LIBERO_VENV)/bin/pytest -m libero tests/policy/test_libero.py
