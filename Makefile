PYTHON ?= python3
BIN := .venv/bin

# The TypeScript fixtures are installed only where there is Node; their tests skip elsewhere.
NODE_FIXTURES := $(if $(shell command -v npm),fixtures/typescript/node_modules/.installed)

.PHONY: demo test lint generated

demo: .venv/.installed
	$(BIN)/mcpprobe run --root build/demo fixture:dual

test: .venv/.installed-dev $(NODE_FIXTURES)
	$(BIN)/pytest -q -n auto

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: .venv/.installed
	$(BIN)/python scripts/generate.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

fixtures/typescript/node_modules/.installed: fixtures/typescript/package-lock.json
	cd fixtures/typescript && npm ci --no-audit --no-fund
	touch $@
