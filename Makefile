PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
NATIVE := $(wildcard native/*.* native/kernels/*.h)
CXX_FILES := $(NATIVE) $(wildcard tests/stress/*.cpp)

.PHONY: build demo test test-dl4j test-install stress bench lint format clean

build: $(VENV)/.built

demo: build
	$(BIN)/lamella demo

test: build
	$(BIN)/python -m pytest -n auto

test-dl4j: build
	PYTHONPATH=tests $(BIN)/python -m pytest tests/dl4j-java/check_live.py

test-install: $(VENV)/.installed
	PYTHON=$(PYTHON) tests/stress/install.sh

stress: build
	$(BIN)/python -m pytest -m slow
	tests/stress/kernels.sh

bench: $(VENV)-bench/.built
	$(VENV)-bench/bin/python -m compileall -q src  # as pip does for the peers
	$(VENV)-bench/bin/python -m bench $(ARGS)

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/.installed
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_FILES)

clean:
	rm -rf build dist $(VENV) $(VENV)-bench

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --constraint constraints.txt --upgrade pip
	$(PIP) --constraint constraints.txt --group dev
	touch $@

$(VENV)/.built: $(VENV)/.installed CMakeLists.txt $(NATIVE)
	PATH="$(abspath $(BIN)):$$PATH" $(PIP) --constraint constraints.txt --no-build-isolation --editable . \
		--config-settings cmake.define.LAMELLA_CHECKED=ON
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)-bench/.built: bench/requirements.txt pyproject.toml CMakeLists.txt $(NATIVE)
	$(PYTHON) -m venv $(VENV)-bench
	$(VENV)-bench/bin/python -m pip install --quiet --constraint constraints.txt --requirement bench/requirements.txt \
		--editable . --config-settings build-dir=build/bench/extension
	touch $@
