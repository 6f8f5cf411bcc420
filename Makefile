PYTHON ?= python3
OUT ?= out/run
BIN := .venv/bin
CONDA ?= $(shell for tool in micromamba mamba conda; do command -v $$tool && break; done)
SERVERS := seaweedfs=4.18 etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3

.PHONY: run test lint benchmark install servers

run: install
	$(BIN)/probid run --out $(OUT)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder --durations 15

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks.api
	$(BIN)/python -m benchmarks.commands

install: .venv/installed

# An S3 server and a Kubernetes API server, 900 MB in all. Without them, `make test` skips the tests that need them.
servers: .venv/servers/installed

.venv/servers/installed:
	@test -n "$(CONDA)" || { echo "make servers needs micromamba, mamba or conda." >&2; exit 1; }
	rm -rf .venv/servers
	$(CONDA) create --quiet --yes --prefix "$(CURDIR)/.venv/servers" --override-channels --channel conda-forge $(SERVERS)
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
