PYTHON ?= $(or $(shell command -v python3.14),python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
KERNELS := from kinfill.services.system.kernels import
UPGRADE := docker compose --file docker-compose.yml --file deploy/upgrade-postgres.yml

.PHONY: demo test lint up upgrade-database remove-old-database constraints

# Train on a sample table, impute a record and keep serving.
demo: .venv/installed
	KINFILL_LOG_LEVEL=warning $(BIN)/kinfill serve --demo $(if $(PORT),--port $(PORT))

# Two processes share the compiling. A test whose server or browser is not installed is skipped.
test: .venv/installed-dev
	$(BIN)/python -c "$(KERNELS) warm_serving as warm; warm()" & \
		$(BIN)/python -c "$(KERNELS) warm_training as warm; warm()" && wait
	$(BIN)/pytest --numprocesses 3 --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Start the API, a worker, PostgreSQL and Redis in Docker.
up: .env
	docker compose up --build --detach --wait || \
		{ echo "If postgres stopped on an older version's data, run: make upgrade-database"; exit 1; }
	@echo "kinfill is up. Its first API key is KINFILL_ADMIN_KEY in .env."

# Copy a PostgreSQL 15 volume's data to the current version. The old files stay.
upgrade-database:
	docker compose stop
	$(UPGRADE) run --rm upgrade-postgres copy; status=$$?; \
		$(UPGRADE) rm --stop --force old-postgres; exit $$status

remove-old-database:
	$(UPGRADE) run --rm --no-deps upgrade-postgres remove-old

# Pin the newest release of every dependency.
constraints:
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip list --format freeze --exclude kinfill --exclude pip --exclude setuptools > constraints.txt

.env:
	@umask 077; for name in KINFILL_ADMIN_KEY POSTGRES_PASSWORD REDIS_PASSWORD; do \
		echo "$$name=$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"; \
	done > $@

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 14) and 'kinfill needs Python 3.14 or newer: try make PYTHON=/path/to/python3.14')"
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/installed
