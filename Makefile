PYTHON ?= python3
OUT ?= out/run
BIN := .venv/bin

.PHONY: run test lint benchmark install

run: install
	$(BIN)/probid run --out $(OUT)

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks.api
	$(BIN)/python -m benchmarks.commands

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
