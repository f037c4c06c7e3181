PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint openapi bench

serve: .venv/service
	$(BIN)/leastwise serve $(ARGS)

test: .venv/test
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: .venv/test
	$(BIN)/python -m tests.api.test_openapi

bench: .venv/test .venv-peers/ready
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/service: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@ .venv/service

.venv-peers/ready: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
