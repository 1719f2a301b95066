PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint benchmarks

demo: $(VENV)/.installed
	$(BIN)/faceproof demo

# Idle threads must sleep: spinning, they take the cores from the other test process.
test: lint
	OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs FACEPROOF_DATA and an otherwise idle machine. face_recognition is given dlib-bin in place of compiling dlib.
benchmarks: $(VENV)/.installed-dev
	$(INSTALL) --no-deps face_recognition
	for name in accuracy peer error_rates speed memory gallery scoring audit_speed audits generator transfer training large_data long_training robust_detector robust_design robust hardening partial_networks completion completion_pictures aggregation_design video grouping studies cluster; do $(BIN)/python -m benchmarks.$$name || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,openvino]"
	touch $@ $(VENV)/.installed
