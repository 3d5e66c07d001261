PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	rm -rf demo && mkdir demo
	cd demo && ../$(BIN)/ebbline demo
	@echo "To try them, first: . .venv/bin/activate && cd demo"

test: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
