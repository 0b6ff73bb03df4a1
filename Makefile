PYTHON ?= python3
BIN := .venv/bin
# Passed on to the command: make test ARGS="tests/settings -x"
ARGS ?=

CORES = $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
# Each process has its own Redis and workers, so memory limits their number. ARGS=-n0 uses one.
PARALLEL := --maxprocesses 8 --dist worksteal

.PHONY: help demo test quick oldest lint bench faults redis opensearch svix-js bullmq

help:
	@echo "make demo    a short tour of Hookline"
	@echo "make test    the test suite, on real servers"
	@echo "make quick   the tests that need only Redis"
	@echo "make oldest  the delivery tests, on the oldest libraries that Hookline allows"
	@echo "make lint    style, types and import layers"
	@echo "make bench   Hookline beside other senders"
	@echo "make faults  100,000 events under crashes and outages"

demo: .venv/.core redis
	$(BIN)/hookline demo $(ARGS)

# These tests mostly wait, so two processes share each core.
test: .venv/.dev redis opensearch svix-js
	$(BIN)/pytest -n $$((2 * $(CORES))) $(PARALLEL) $(ARGS)

quick: .venv/.dev redis
	$(BIN)/pytest -n $(CORES) $(PARALLEL) -m "not slow" $(ARGS)

oldest: $(BIN)/pip redis
	$(BIN)/python scripts/lower-bounds >.venv/oldest.txt
	scripts/test-delivery $(BIN)/python --constraint .venv/oldest.txt

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench redis opensearch bullmq
	$(BIN)/python -m benchmarks $(ARGS)

faults: .venv/.dev redis
	$(BIN)/python -m tests.faults --events 100000 $(ARGS)

redis:
	@scripts/install-redis

opensearch:
	@scripts/install-opensearch || { [ "$$CI" != true ] && \
		echo "SKIPPING whatever needs OpenSearch: it could not be installed."; }

svix-js:
	@scripts/install-svix-js || { [ "$$CI" != true ] && \
		echo "SKIPPING the test of Svix's JavaScript client: it could not be installed."; }

bullmq:
	@scripts/install-bullmq

$(BIN)/pip:
	@scripts/create-venv "$(PYTHON)"

# Each of these files marks that a set of packages is installed.
.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@ .venv/.core
