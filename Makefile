PYTHON ?= python3
BIN := .venv/bin
ENGINES ?= .engines

.PHONY: demo test test-quick test-repeats test-engines test-integrations test-lowest lint

demo: .venv/installed
	rm -rf demo && mkdir demo
	cd demo && ../$(BIN)/ebbline demo
	@echo "To try them, first: . .venv/bin/activate && cd demo"

test: .venv/installed
	$(BIN)/pytest -n 3 --dist worksteal -q -m 'not repeat'

test-quick: .venv/installed
	$(BIN)/pytest -n 3 --dist worksteal -q -m 'not slow and not repeat'

test-repeats: .venv/installed
	$(BIN)/pytest -n 3 --dist worksteal -q -m repeat

# The same suite on the heavy engines. It needs micromamba and Java 17, and about 4 GB.
test-engines: $(ENGINES)/installed
	EBBLINE_TEST_ENGINES=$(ENGINES) $(BIN)/pytest -q tests/sources/engines

$(ENGINES)/installed: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[athena,bigquery,clickhouse,databricks,redshift,snowflake,spark,trino]' chdb zetasql
	test -d $(ENGINES)/mysql || micromamba create -q -y -p $(abspath $(ENGINES))/mysql -c conda-forge mysql-server=8.4
	test -d $(ENGINES)/trino || micromamba create -q -y -p $(abspath $(ENGINES))/trino -c conda-forge trino-server=434
	$(PYTHON) -m venv $(ENGINES)/spark && $(ENGINES)/spark/bin/pip install --quiet --no-deps pyspark==4.3.0
	$(PYTHON) -m venv $(ENGINES)/fakesnow && $(ENGINES)/fakesnow/bin/pip install --quiet 'fakesnow[server]==0.12.1' 'snowflake-connector-python<5'
	touch $@

# The steps for Airflow and Dagster, in those. They have an environment of their own, since they are large.
test-integrations: .venv/installed
	$(BIN)/pip install --quiet uv
	test -d .integrations || $(BIN)/uv venv --quiet .integrations
	grep -v '^fastapi==' constraints.txt > .integrations/pins.txt  # Airflow needs an older FastAPI.
	$(BIN)/uv pip install --quiet --python .integrations --constraint .integrations/pins.txt --editable '.[dev,airflow,dagster]'
	.integrations/bin/pytest -q tests/integrations

# The same suite on the oldest releases that pyproject.toml allows.
test-lowest: .venv/installed
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear .lowest
	$(BIN)/uv pip compile --quiet pyproject.toml --resolution lowest-direct --output-file .lowest/pins.txt \
		--extra apprise --extra athena --extra delta --extra entities --extra iceberg --extra mcp --extra redshift --extra s3
	$(BIN)/uv pip install --quiet --python .lowest --constraint .lowest/pins.txt --editable '.[dev]' pip
	.lowest/bin/pytest -n 3 --dist worksteal -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing into .venv. The first time, this takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
