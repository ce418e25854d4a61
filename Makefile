PYTHON ?= python3
BIN := .venv/bin

# The TypeScript fixtures are installed only where there is Node; their tests skip elsewhere.
NODE_FIXTURES := $(if $(shell command -v npm),fixtures/typescript/node_modules/.installed)
# Each of these SDKs needs an environment of its own. mcp 2.x is among the dev dependencies.
PYTHON_FIXTURES := $(patsubst fixtures/python/requirements/%.txt,fixtures/python/.venv/%/.installed,\
	$(wildcard fixtures/python/requirements/*.txt))

# nushell comes from conda-forge, so its tests skip where there is no micromamba.
PUBLISHED := $(addprefix fixtures/published/,node_modules/.installed .venv/.installed \
	$(if $(shell command -v micromamba),.conda/.installed))

NPM_PLATFORM = $(shell node -p "process.platform + '-' + process.arch")

.PHONY: impact demo test test-lowest test-package test-hosts hosts-evidence test-fast check fixtures evidence compact lint generated
.PHONY: test-published published-baselines

demo: .venv/.installed
	$(BIN)/mcpprobe run --root build/demo fixture:dual

# Compiling first spares each of the tests' many processes that work where Python caches nothing.
test: .venv/.installed-dev fixtures
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto --dist loadgroup -m "not hosts"

# The hosts take 1.2 GB, so they have a target of their own. They use every core by themselves.
test-hosts: .venv/.installed-dev fixtures/hosts/node_modules/.installed
	$(BIN)/pytest -q -m hosts tests/hosts

test-published: .venv/.installed-dev fixtures fixtures/hosts/node_modules/.installed $(PUBLISHED)
	$(BIN)/pytest -q tests/published

published-baselines: .venv/.installed-dev $(PUBLISHED)
	$(BIN)/python scripts/renew_published.py

hosts-evidence: .venv/.installed-dev
	$(BIN)/python scripts/record_hosts.py --latest

# Half of these tests' time is waiting, hence more workers than cores. Each worker imports every
# test, which cached bytecode makes quick.
test-fast: .venv/.installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --dist loadgroup --fast --maxprocesses 16 \
		-n $$((2 * $$(getconf _NPROCESSORS_ONLN) + 1))

# With the oldest version of each dependency that pyproject.toml allows. These tests use them all.
LOWEST_TESTS := tests/compatibility/test_format_1.py tests/evidence/test_verify.py \
	tests/jobs/test_lists.py tests/jobs/test_host_configs.py tests/report/test_receipt.py \
	tests/exam/test_bank_shapes.py tests/exam/test_export.py tests/exam/test_suggest_command.py \
	tests/auth/test_credentials.py tests/cli/test_usage.py

test-lowest: build/lowest/.installed
	build/lowest/bin/mcpprobe run --no-record --revision 2025-11-25 --revision 2026-07-28 fixture:oauth
	build/lowest/bin/pytest -q -n auto --fast $(LOWEST_TESTS)

# As a user gets it: a wheel built from the source package, run away from the checkout.
test-package:
	$(PYTHON) -m venv --clear build/package
	build/package/bin/pip install --quiet build
	build/package/bin/python -m build --outdir build/package/dist . > build/package/log
	! tar -tzf build/package/dist/*.tar.gz | grep -E '^[^/]+/(evidence|matrix)/'
	build/package/bin/pip install --quiet --no-compile build/package/dist/*.whl
	export PATH="$$PWD/build/package/bin:$$PATH" && cd build/package && \
		mcpprobe init --revision 2025-11-25 fixture:dual && mcpprobe check --record && \
		mcpprobe report --output report.html && \
		mcpprobe cite ping.empty-result --revision 2025-11-25 --root dist

# TARGETS names some of those in mcpprobe.toml; by default all are checked.
check: .venv/.installed-dev fixtures
	$(BIN)/mcpprobe verify
	$(BIN)/mcpprobe check --jobs 2 --config mcpprobe.toml --root build/check $(TARGETS)

fixtures: $(PYTHON_FIXTURES) $(NODE_FIXTURES)

evidence: .venv/.installed-dev fixtures
	$(BIN)/python scripts/record_sdks.py
	$(BIN)/python scripts/bundle_runs.py --fixtures
	$(BIN)/python scripts/list_violations.py

compact: .venv/.installed
	$(BIN)/mcpprobe compact --before $$($(BIN)/python -c \
		"from datetime import *; print(datetime.now(UTC).date() + timedelta(1))")
	$(BIN)/mcpprobe verify --against HEAD

# What real clients make of each fault, and what bare SDK servers show. It takes about an hour.
impact: .venv/.installed-dev fixtures fixtures/hosts/node_modules/.installed
	$(BIN)/python scripts/measure_sdks.py
	$(BIN)/python scripts/measure_impact.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

generated: .venv/.installed-dev
	$(BIN)/python scripts/generate.py
	$(BIN)/python scripts/pin_surface.py
	$(BIN)/python scripts/renew_transcripts.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

build/lowest/.installed: pyproject.toml scripts/lowest_versions.py
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) scripts/lowest_versions.py > $(@D)/requirements.txt
	$(@D)/bin/pip install --quiet --requirement $(@D)/requirements.txt --editable .
	touch $@

# The pins of an old SDK may have no wheels for a new Python. Its tests then skip, except in CI.
fixtures/python/.venv/%/.installed: fixtures/python/requirements/%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -I -m pip install --quiet --only-binary :all: --requirement $< && touch $@ \
		|| { echo "$* does not install on $$($(PYTHON) --version)." >&2; test -z "$$CI"; }

fixtures/typescript/node_modules/.installed: fixtures/typescript/package-lock.json
	cd fixtures/typescript && npm ci --no-audit --no-fund
	touch $@

fixtures/published/node_modules/.installed: fixtures/published/package-lock.json
	cd fixtures/published && npm ci --ignore-scripts --no-audit --no-fund
	touch $@

fixtures/published/.venv/.installed: fixtures/published/requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -I -m pip install --quiet --only-binary :all: --requirement $<
	touch $@

fixtures/published/.conda/.installed:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge nushell=0.111.0
	touch $@

# With no install scripts, so the links lead straight to the programs that those would put in place.
fixtures/hosts/node_modules/.installed: fixtures/hosts/package-lock.json
	cd fixtures/hosts && npm ci --ignore-scripts --no-audit --no-fund
	cd fixtures/hosts/node_modules/.bin \
		&& ln -sf ../@anthropic-ai/claude-code-$(NPM_PLATFORM)/claude claude \
		&& ln -sf ../opencode-$(NPM_PLATFORM)/bin/opencode opencode
	touch $@
