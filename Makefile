PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: install run test lint drill

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@

run: install
	@$(BIN)/optimizer serve --demo --port $(PORT)

test: .venv/.installed-dev
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium --only-shell \
		|| echo "No Chromium could be installed, so the browser tests are skipped."
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

drill: .venv/.installed-dev
	$(BIN)/python -m benchmarks.drill $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run --settings tests.settings
