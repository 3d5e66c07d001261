"""A scan is skipped only on a proof that is sound on its engine, and TLS is used when it is asked for."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from ebbline.common.errors import SourceDown
from ebbline.sources.engines.clickhouse import ClickHouse
from ebbline.sources.engines.snowflake import Snowflake
from tests.support.servers import absent, eventually, free_port
from tests.support.stalls import listening


def run_as_postgres(program, *arguments):
    found = shutil.which(program) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"), default=None)
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    command = [found or absent(f"{program} is not installed"), *map(str, arguments)]
    subprocess.run(command, check=True, user=user, cwd="/", stdout=subprocess.DEVNULL)


@contextmanager
def started(folder):
    options = f"-p {(port := free_port())} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
    run_as_postgres("pg_ctl", "start", "-D", folder, "-o", options, "-l", folder / "log")
    try:
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
    finally:
        run_as_postgres("pg_ctl", "stop", "-D", folder, "-m", "immediate")


@pytest.mark.slow
def test_a_standby_is_scanned_again_while_an_older_transaction_is_open(world):
    with ExitStack() as stack:
        (folder := Path(stack.enter_context(tempfile.TemporaryDirectory()))).chmod(0o777)
        run_as_postgres("initdb", "-D", folder / "primary", "-U", "postgres", "-A", "trust", "--no-sync")
        primary = stack.enter_context(started(folder / "primary"))
        writer, older, newer = (stack.enter_context(psycopg.connect(primary, autocommit=True)) for _ in range(3))
        writer.execute("CREATE TABLE t AS SELECT n AS x FROM generate_series(1, 100) n; CREATE TABLE other (x int)")
        run_as_postgres("pg_basebackup", "-d", primary, "-D", folder / "standby", "-R", "-c", "fast", "--no-sync")
        standby = stack.enter_context(started(folder / "standby"))
        reader = stack.enter_context(psycopg.connect(standby, autocommit=True))
        older.execute("BEGIN; INSERT INTO other VALUES (1)")
        newer.execute("BEGIN; UPDATE t SET x = NULL")
        writer.execute("INSERT INTO other VALUES (2)")
        eventually(lambda: reader.execute("SELECT count(*) FROM other").fetchone()[0])
        dataset = {"source": "db", "table": "t", "checks": {"x": {"type": "not_null", "column": "x"}}}
        world.configure({"t": dataset}, sources={"db": {"url": standby}})
        assert world.result().numerator == 0
        newer.execute("COMMIT")
        eventually(lambda: not reader.execute("SELECT count(x) FROM t").fetchone()[0])
        assert world.result().numerator == 100


class CatalogueOnly(Snowflake):
    """Answers from a table with the columns that Snowflake documents for INFORMATION_SCHEMA.TABLES."""

    def _connect(self):
        self.connection = sqlite3.connect(":memory:", check_same_thread=False)
        self.connection.executescript(
            """ATTACH ':memory:' AS information_schema;
            CREATE TABLE information_schema.tables AS SELECT 'DB' AS table_catalog, 'SHOP' AS table_schema,
                column1 AS table_name, 'BASE TABLE' AS table_type, '2025-06-10' AS last_altered, 5 AS row_count,
                column2 AS is_hybrid, column3 AS is_iceberg
            FROM (VALUES ('PLAIN', 'NO', 'NO'), ('HYBRID', 'YES', 'NO'), ('ICEBERG', 'NO', 'YES'))"""
        )

    def _query(self, sql):
        return self.connection.execute(sql).fetchall()


def test_snowflake_gives_no_version_for_a_hybrid_or_an_iceberg_table():
    with closing(CatalogueOnly("db", 5, "snowflake://u@account/db", Path())) as engine:
        assert [bool(engine.version(f"shop.{name}")) for name in ("plain", "hybrid", "iceberg")] == [True, False, False]


@pytest.mark.parametrize("option", ["secure=true", "secure=1", "interface=https"])
def test_clickhouse_begins_with_a_tls_handshake_when_it_is_asked_to(option):
    received = []
    with listening(lambda connection, _: received.append(connection.recv(65536))) as port, pytest.raises(SourceDown):
        ClickHouse("db", 5, f"clickhouse://reader:hunter2@127.0.0.1:{port}/shop?{option}", Path())
    assert {first[:2] for first in received} == {b"\x16\x03"}
