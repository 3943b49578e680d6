PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
NATIVE := $(wildcard native/*.* native/kernels/*.h)

.PHONY: build demo test lint format clean

build: $(VENV)/.built

demo: build
	$(BIN)/lamella demo

test: build
	$(BIN)/python -m pytest -n auto

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: $(VENV)/.installed
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(NATIVE)

clean:
	rm -rf build $(VENV) $(VENV)-bench

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --constraint constraints.txt --upgrade pip
	$(PIP) --constraint constraints.txt --group dev
	touch $@

$(VENV)/.built: $(VENV)/.installed CMakeLists.txt $(NATIVE)
	PATH="$(abspath $(BIN)):$$PATH" $(PIP) --constraint constraints.txt --no-build-isolation --editable . \
		--config-settings cmake.define.LAMELLA_CHECKED=ON
	touch $@
