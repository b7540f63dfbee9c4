PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# Tests start hundreds of processes, and each would otherwise compile rackwise anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-live test-simulated quick lint benchmarks clean

demo: .venv/installed ## Relieve a hot broker, and grow from 3 brokers to 6, under a producer
	$(BIN)/rackwise demo

test: .venv/installed-dev ## Lint, types and every test
	$(MAKE) --jobs 2 --keep-going test-live lint test-simulated

# Live tests mostly wait for Kafka, so the rest runs beside them. Without Java there are none, which is pytest's status 5.
test-live: .venv/installed-dev
	$(BIN)/pytest -m live || [ $$? = 5 ]

test-simulated: .venv/installed-dev
	nice $(BIN)/pytest -m "not live"

quick: .venv/installed-dev ## The tests that need no cluster and little time
	$(BIN)/ruff check .
	$(BIN)/pytest -m "not live and not slow" --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

benchmarks: .venv/installed-dev ## The figures in docs/figures.md
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv .*_cache .hypothesis build dist

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("rackwise needs Python 3.11 or later: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --upgrade "pip>=25.1"
	$(INSTALL) --group dev --editable ".[kubernetes,zookeeper,keystores]"
	@touch $@
