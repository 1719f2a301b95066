PYTHON ?= python3
# The newest Python for which all dependencies have wheels, and the oldest that faceproof supports.
NEWEST_PYTHON ?= python3.14
OLDEST_PYTHON ?= python3.11
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Idle threads must sleep. If they spin, they take the cores from the other test process.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest --numprocesses 2 --dist loadgroup

.PHONY: demo serve quick test test-newest test-oldest lint docs site benchmarks

demo: $(VENV)/.installed
	$(BIN)/faceproof demo

serve: $(VENV)/.installed
	$(INSTALL) --editable ".[server]"
	$(BIN)/faceproof serve --demo

# This leaves out the slow tests, and the packages that train networks, render faces or start workers.
quick: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(addprefix --ignore tests/,auditing hardening nets parallel studies synth training)

test: lint site
	$(PYTEST)

# A short run as a user, after a plain install with the newest versions of everything.
test-newest:
	$(NEWEST_PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/python -m pip install --quiet --no-compile .
	.venv-newest/bin/python tests/smoke.py

# The same run, and one of each extra, with every dependency at its lower bound.
test-oldest:
	$(OLDEST_PYTHON) -m venv --clear .venv-oldest
	sed -n 's/.*"\([A-Za-z][A-Za-z0-9_-]*\)>=\([0-9.]*\)".*/\1==\2/p' pyproject.toml > .venv-oldest/bounds.txt
	.venv-oldest/bin/python -m pip install --quiet --no-compile --constraint .venv-oldest/bounds.txt ".[cluster,openvino,server,train]"
	.venv-oldest/bin/python tests/smoke.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/python -m tools.manual
	$(MAKE) site

# The pages link to files outside docs/, so the site is built from a copy that has the repository's layout.
site: $(VENV)/.installed-dev
	rm -rf build/manual
	mkdir -p build/manual/benchmarks
	cp -R *.md docs examples build/manual
	cp -R benchmarks/results build/manual/benchmarks
	$(BIN)/zensical build --strict --clean

# Needs FACEPROOF_DATA and an otherwise idle machine. face_recognition is given dlib-bin in place of compiling dlib.
benchmarks: $(VENV)/.installed-dev
	$(INSTALL) --no-deps face_recognition
	for name in accuracy stacks detectors peer insightface_peer error_rates speed frames memory gallery watch upkeep serve scoring audit_speed gates audits generator transfer training large_data long_training robust_detector robust robust_mobileface hardening partial_networks completion completion_pictures video grouping quality studies cluster; do $(BIN)/python -m benchmarks.$$name || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing faceproof into $(VENV), which takes a minute or two and happens only once."
	$(INSTALL) --editable .
	touch $@

# insightface is a reference for the tests. Its own dependencies would install a second OpenCV.
$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,openvino]"
	$(INSTALL) --no-deps insightface
	touch $@ $(VENV)/.installed
