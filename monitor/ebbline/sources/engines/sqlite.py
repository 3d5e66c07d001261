"""SQLite, with what it lacks: exact times with zones, regular expressions, a hash and a seeded random number."""

import hashlib
import math
import random
import re
import sqlite3
import time
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any, cast
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from ebbline.common.instants import micros
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.columns import WRONG_TYPE, Column, ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.json_text import plain_json
from ebbline.sources.engines.listing import CatalogueSql
from ebbline.sources.engines.server import Server
from ebbline.sources.engines.versions import version_of_database

_PIECES = {
    "divide": "({x}) / {y}",
    "exact": "{x} COLLATE BINARY",
    "whole": "CAST(ROUND({x}) AS INTEGER)",
    "finite": "{x} BETWEEN -1.7976931348623157e308 AND 1.7976931348623157e308",
    "matches": "{x} REGEXP ('^(' || {y} || ')$')",
    "hash": "EBBLINE_HASH({x})",
    "random": "EBBLINE_RANDOM()",
    "log": "EBBLINE_LOG({x})",
    "bytes": "LENGTH(CAST({x} AS BLOB))",
    "code": "UNICODE({x})",
    "last": "SUBSTR({x}, -1)",
    "text_micros": "EBBLINE_MICROS({x}, {y})",
    "text_moment": "DATETIME({x})",
    "json_member": "CASE WHEN JSON_VALID({x}) THEN CAST(JSON_EXTRACT({x}, {y}) AS TEXT) END",
    "decimal": "CAST({x} AS NUMERIC)",
}

_CATALOGUE = CatalogueSql(
    tables="""SELECT 'main', name, 1, type = 'view', NULL, sql FROM sqlite_master
        WHERE type IN ('table', 'view') AND SUBSTR(name, 1, 7) <> 'sqlite_'""",
    keys="""WITH own AS (SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%')
        SELECT 'main', tbl, key, kind, col, 'main', other, theirs FROM (
            SELECT t.name AS tbl, '' AS key, 'primary' AS kind, c.name AS col, NULL AS other, NULL AS theirs, c.pk AS n
            FROM own t, pragma_table_info(t.name) c WHERE c.pk
            UNION ALL SELECT t.name, i.name, IIF(i."unique" AND NOT i.partial, 'unique', 'index'), c.name, NULL, NULL,
                c.seqno
            FROM own t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
            UNION ALL SELECT t.name, CAST(k.id AS TEXT), 'foreign', k."from", k."table",
                COALESCE(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1)), k.seq
            FROM own t, pragma_foreign_key_list(t.name) k
        ) ORDER BY n""",
    has_indexes=True,
)


@lru_cache(maxsize=8192)  # A query asks for the same row's time several times over.
def _micros(text: object, zone: str) -> int | None:
    try:
        moment = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return micros(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))


def _matches(pattern: str, text: str | None) -> bool | None:
    return None if text is None else re.fullmatch(pattern, text) is not None


def _hash(text: object) -> int:
    return int(hashlib.md5(str(text).encode(), usedforsecurity=False).hexdigest()[:12], 16)


class Sqlite(Server):
    sql = Dialect("sqlite", _PIECES, has_exact_decimals=False)
    driver = "sqlite"
    catalogue = _CATALOGUE
    types = (
        ColumnType("jsonb?", "other", text="EBBLINE_JSON({x})", form="json"),
        ColumnType("blob|bytes", "other", text="CASE WHEN {x} IS NOT NULL THEN LOWER(HEX({x})) END"),
        ColumnType(r"n?char\(.*", "string", form="padded"),
    )
    cells_a_run = 400_000  # Its hash is a Python function.
    deadline = math.inf  # of the query that is running

    def _locate(self) -> sa.URL:
        address = self.address(self.url)
        file = (self.home / (address.database or "")).resolve()
        if not file.is_file():
            raise FileNotFoundError(f"there is no file {file}")
        self.file_version = version_of_database(file, "-wal")
        return address.set(database=file.as_uri(), query={"mode": "ro", "uri": "true"})

    def _begin(self) -> None:
        connection = cast(sqlite3.Connection, self.connection.connection.driver_connection)
        connection.create_function("EBBLINE_MICROS", 2, _micros, deterministic=True)
        connection.create_function("REGEXP", 2, _matches, deterministic=True)
        connection.create_function("EBBLINE_HASH", 1, _hash, deterministic=True)
        connection.create_function("EBBLINE_LOG", 1, lambda x: x and math.log10(abs(x)), deterministic=True)
        connection.create_function("EBBLINE_JSON", 1, lambda x: x and plain_json(str(x)), deterministic=True)
        connection.create_function("EBBLINE_RANDOM", 0, random.Random(1).random)
        connection.set_progress_handler(lambda: time.monotonic() > self.deadline, 10_000)
        self.connection.exec_driver_sql("BEGIN")

    def _execute(self, sql: str) -> tuple[list[Row], list[tuple[str, Any]]]:
        self.deadline = time.monotonic() + self.timeout
        try:
            return super()._execute(sql)
        finally:
            self.deadline = math.inf

    def version(self, table: str) -> str | None:
        name = self.sql.literal(self._name_parts(table)[-1])
        plain = f"SELECT 1 FROM sqlite_master WHERE name = {name} COLLATE NOCASE AND sql LIKE 'CREATE TABLE%'"
        return self.file_version if self._fetch(plain) else None  # A view may read the clock.

    def _is_timeout(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT

    def column(self, name: str, native: str, nullable: bool | None = None, stored: str | None = None) -> Column:
        column = super().column(name, native, nullable, stored)
        # A column may hold any value, whatever its declared type.
        flaw = f"CASE WHEN TYPEOF({column.stored}) IN ('text', 'blob') THEN {WRONG_TYPE} ELSE 0 END"
        return replace(column, flaw=flaw) if column.numeric else column
