# `make run` starts nevermute. `make test` checks it. After `make setup`, neither needs a network.

# The first of these that is new enough.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$name && break; done)
BIN := .venv/bin
PAGE := web/static/run.js
PIP_INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --timeout 30 \
	--constraint constraints.txt --editable
PIP_FAILED := { echo "error: the install failed. If pip could not download, set PIP_INDEX_URL to a mirror." >&2; exit 1; }
AIMOCK := @copilotkit/aimock@1.44.0
CHECKS := check-types check-page check-style check-imports

# Every command starts several Python processes, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run setup test test-fast test-firefox test-interop setup-interop test-live prerequisites
.PHONY: check $(CHECKS)

run: .venv/.installed $(PAGE)
	@exec $(BIN)/nevermute up $(ARGS)

setup: .venv/.developing $(PAGE)
	$(BIN)/nevermute download --all

test: check $(PAGE)
	@$(BIN)/nevermute download --all || echo "The tests that need it will be skipped."
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(ARGS)

test-fast: .venv/.developing $(PAGE)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow" $(ARGS)

test-firefox: .venv/.developing $(PAGE)
	TEST_BROWSER=firefox $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not one_browser" tests/calls/test_page*.py $(ARGS)

setup-interop: .venv/.developing .interop/litellm/.installed .interop/aimock/.installed
	@hash llama-server 2>/dev/null || test -d .interop/llama \
		|| micromamba create --yes --quiet --prefix "$(CURDIR)/.interop/llama" --channel conda-forge 'llama.cpp=*=cpu*' \
		|| echo "The tests that need llama-server will be skipped."
	@hash minio 2>/dev/null || test -d .interop/minio \
		|| micromamba create --yes --quiet --prefix "$(CURDIR)/.interop/minio" --channel conda-forge minio-server \
		|| echo "The tests that need MinIO will be skipped."

test-interop: setup-interop
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/interop $(ARGS)

test-live: .venv/.installed
	$(BIN)/python -m tests.live $(ARGS)

check: .venv/.developing
	@$(MAKE) --no-print-directory --jobs 2 $(CHECKS)

check-style:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

check-types:
	$(BIN)/mypy

check-imports:
	$(BIN)/lint-imports

check-page:
	cd web/frontend && npm run --silent check

prerequisites:
	@missing=; \
	if ! "$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
		missing=1; echo "error: nevermute needs Python 3.11 or later (make PYTHON=... names one)." >&2; \
	elif ! "$(PYTHON)" -c 'import ensurepip' 2>/dev/null; then \
		missing=1; echo "error: nevermute needs Python's venv module (Debian: python3-venv)." >&2; \
	fi; \
	if ! command -v node >/dev/null || ! command -v npm >/dev/null; then \
		missing=1; echo "error: nevermute needs Node and npm to build its page." >&2; \
	elif ! node -e 'process.exit(parseInt(process.versions.node) < 18 ? 1 : 0)'; then \
		missing=1; echo "error: nevermute needs Node 18 or later, not $$(node --version)." >&2; \
	fi; \
	test -z "$$missing"

.venv/.installed: pyproject.toml constraints.txt web/frontend/package-lock.json | prerequisites
	test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	@$(PIP_INSTALL) '.[standard,local]' || $(PIP_FAILED)
	@touch $@

.venv/.developing: .venv/.installed
	@$(PIP_INSTALL) '.[standard,local,dev]' || $(PIP_FAILED)
	@touch $@

.interop/litellm/.installed: tests/interop/litellm-requirements.txt
	"$(PYTHON)" -m venv .interop/litellm
	.interop/litellm/bin/pip install --quiet --disable-pip-version-check --no-deps --requirement $<
	@touch $@

.interop/aimock/.installed: Makefile
	npm install --global --prefix "$(CURDIR)/.interop/aimock" --ignore-scripts --silent $(AIMOCK)
	@touch $@

$(PAGE): $(shell find web/frontend/src -type f) | .venv/.installed
	cd web/frontend && npm run --silent build
