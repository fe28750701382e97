# Needs only Python 3.11+ and make. Choose another interpreter with PYTHON=python3.13.
PYTHON ?= python3
# Most of the slow tests are waiting, so there are more processes than cores.
PYTEST_ARGS ?= -n 6 --dist worksteal
BENCH_ARGS ?=
CHAOS_ARGS ?=
CELERY_SUITE_ARGS ?=
LIBRARY_SETS ?= newest oldest airflow
MATRIX_SERVERS ?= redis-7.0 redis-8 valkey
MATRIX_PYTHONS ?= 3.11 3.13 3.14

BIN := .venv/bin
# Programs that scripts/install-tool.sh has put in the checkout come first.
WITH_TOOLS := PATH="$(CURDIR)/.tools/bin:$$PATH"

.PHONY: help demo test test-all docs matrix chaos lint bench celery-suite libraries

help:
	@echo "make demo          run a worker pool on a private server, and kill a worker midway"
	@echo "make test          run the everyday tests, installing a server if there is none"
	@echo "make test-all      run those, the slow tests and the fault run"
	@echo "make lint          run ruff, mypy, luacheck and import-linter"
	@echo "make docs          build the manual as a site in build/docs, and check its links"
	@echo "make matrix        run the tests on each supported server and Python"
	@echo "make chaos         run jobs and processes under faults, and check their history"
	@echo "make bench         measure Transit beside other queues"
	@echo "make celery-suite  run Celery's own tests on its worker and on Transit's"
	@echo "make libraries     run other libraries on Celery's and RQ's workers and on Transit's"

demo: .venv/installed-testing
	@$(WITH_TOOLS) $(BIN)/python examples/checksums.py

test: .venv/installed-dev
	@$(WITH_TOOLS) sh scripts/install-tool.sh server
	@$(WITH_TOOLS) sh scripts/install-tool.sh git
	@$(WITH_TOOLS) sh scripts/install-tool.sh openssl
	@$(WITH_TOOLS) sh scripts/install-tool.sh postgres
	@$(WITH_TOOLS) $(BIN)/python -m pytest -m "not slow" $(PYTEST_ARGS)

test-all: test
	@$(WITH_TOOLS) sh scripts/install-tool.sh chromium
	@$(WITH_TOOLS) sh scripts/install-tool.sh curl
	@$(WITH_TOOLS) sh scripts/install-tool.sh client
	@$(WITH_TOOLS) sh scripts/install-tool.sh node
	@$(WITH_TOOLS) $(BIN)/python -m pytest -m slow $(PYTEST_ARGS)
	@$(WITH_TOOLS) $(BIN)/python -m chaos $(CHAOS_ARGS)

docs: .venv/installed-dev
	$(BIN)/python -m sphinx -W --keep-going -q docs build/docs

matrix:
	@$(WITH_TOOLS) sh scripts/install-tool.sh git
	@$(WITH_TOOLS) sh scripts/install-tool.sh chromium
	@$(WITH_TOOLS) sh scripts/install-tool.sh curl
	@$(WITH_TOOLS) sh scripts/install-tool.sh client
	@$(WITH_TOOLS) sh scripts/install-tool.sh node
	@$(WITH_TOOLS) sh scripts/install-tool.sh openssl
	@$(WITH_TOOLS) sh scripts/install-tool.sh postgres
	@$(WITH_TOOLS) sh scripts/matrix.sh "$(MATRIX_SERVERS)" "$(MATRIX_PYTHONS)" $(PYTEST_ARGS)

chaos: .venv/installed-dev
	@$(WITH_TOOLS) sh scripts/install-tool.sh server
	@$(WITH_TOOLS) $(BIN)/python -m chaos $(CHAOS_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	@$(WITH_TOOLS) sh scripts/install-tool.sh luacheck
	@$(WITH_TOOLS) luacheck --quiet lua worker

bench: .venv/installed-dev
	@$(WITH_TOOLS) sh scripts/install-tool.sh server
	@$(WITH_TOOLS) $(BIN)/python -m bench $(BENCH_ARGS)

celery-suite: .venv/installed-dev
	@$(WITH_TOOLS) sh scripts/install-tool.sh server
	@$(WITH_TOOLS) $(BIN)/python -m celery_suite $(CELERY_SUITE_ARGS)

libraries:
	@$(WITH_TOOLS) sh scripts/install-tool.sh server
	@$(WITH_TOOLS) sh library_suite/run.sh "$(PYTHON)" "$(LIBRARY_SETS)" $(PYTEST_ARGS)

# The stem is an extra of pyproject.toml.
.venv/installed-%: pyproject.toml
	@sh scripts/make-venv.sh "$(PYTHON)"
	@[ $* != dev ] || PYTHON=$(BIN)/python $(WITH_TOOLS) sh scripts/install-tool.sh compiler
	@echo "Installing Transit and its '$*' extra into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
