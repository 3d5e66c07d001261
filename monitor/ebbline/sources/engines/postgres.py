"""PostgreSQL."""

from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import psycopg

from ebbline.common.errors import ReasonCode, Unmeasurable
from ebbline.sources.engines.base import Row, split_name
from ebbline.sources.engines.columns import ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql
from ebbline.sources.engines.remote import TAG, parse_url
from ebbline.sources.engines.server import DeclaredColumns, Server

_PIECES = {
    "micros": "CASE WHEN {x} > '9999-12-31 23:59:59' THEN 253402300799000000 WHEN {x} < '0001-01-01' "
    "THEN -62135596800000000 ELSE CAST(DATE_PART('epoch', {x}) * 1000000 AS BIGINT) END",
    "json_member": "JSONB_PATH_QUERY_FIRST(CAST({x} AS JSONB), {y}) #>> '{}'",
    "uncollated": '{x} COLLATE "C"',
    "divide": "({x}) / {y}",
    "timestamp": "CAST({x} AS TIMESTAMPTZ)",
    "finite": "CAST({x} AS TEXT) NOT IN ('NaN', 'Infinity', '-Infinity')",
    "matches": "{x} ~ ('(?p)^(?:' || {y} || ')$')",
    "hash": "CAST(CAST('x' || SUBSTRING(MD5({x}), 1, 12) AS BIT(48)) AS BIGINT)",
    "scatter": "HASHTEXT(CAST(ROW({x}) AS TEXT))",
    "sample": "{x} TABLESAMPLE BERNOULLI ({y}) REPEATABLE (1)",
}
_JSON = "CAST(TO_JSONB({x}) AS TEXT)"
_TYPES = (
    ColumnType(r".*\[\]|jsonb?", "other", text=_JSON, form="json"),
    ColumnType("struct", "other", text=_JSON, form="struct"),
    ColumnType("bytea", "other", text="ENCODE({x}, 'hex')"),
    ColumnType(r"bit\(1\)", "boolean", "{x} = B'1'"),
    ColumnType("money", "number", "CAST({x} AS NUMERIC)"),
    ColumnType(r"character(\(\d+\))?|bpchar", "string", "CAST({x} AS TEXT)", form="padded"),
    ColumnType("citext|uuid|enum", "string", "CAST({x} AS TEXT)"),
)
_COLUMNS = """SELECT attrelid, attname,
    CASE typtype WHEN 'e' THEN 'enum' WHEN 'c' THEN 'struct' WHEN 'd' THEN format_type(typbasetype, typtypmod)
    ELSE format_type(atttypid, atttypmod) END, NOT attnotnull
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attnum > 0 AND attrelid IN ({tables})"""
_NEIGHBOURS = """SELECT oid FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
    AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = {table}) OR oid = {table}"""
# Two equal snapshots of one running server see the same rows. Statistics counters lag and can be reset.
# A standby's snapshot does not list the transactions under way, so it proves nothing while there are any.
_VERSION = """SELECT c.oid, CASE WHEN relkind IN ('r', 'm') AND relpersistence = 'p' AND NOT relhassubclass
    AND NOT relrowsecurity AND NOT (pg_is_in_recovery()
        AND txid_snapshot_xmin(txid_current_snapshot()) <> txid_snapshot_xmax(txid_current_snapshot()))
    THEN CONCAT_WS(' ', txid_current_snapshot(), pg_postmaster_start_time(), current_database(), c.oid) END
    FROM pg_class c WHERE oid = to_regclass({table})"""
_RELATIONS = """WITH own AS (SELECT c.*, nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
    AND nspname <> 'information_schema' AND nspname !~ '^pg_')"""
_CATALOGUE = CatalogueSql(
    tables=f"""{_RELATIONS} SELECT nspname, relname, pg_table_is_visible(oid), relkind = 'v', reltuples,
        CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid) END FROM own
        WHERE NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = own.oid
            AND deptype = 'e')""",
    keys=f"""{_RELATIONS}, parts AS (
            SELECT indrelid AS rel, indexrelid AS id, indkey::int2[] AS own, 0::oid AS other, NULL::int2[] AS theirs,
                indnkeyatts AS size, CASE WHEN indisprimary THEN 'primary' WHEN indisunique AND indpred IS NULL
                THEN 'unique' ELSE 'index' END AS kind FROM pg_index
            UNION ALL SELECT partrelid, 0, partattrs::int2[], 0, NULL, partnatts, 'index' FROM pg_partitioned_table
            UNION ALL SELECT conrelid, oid, conkey, confrelid, confkey, 32, 'foreign' FROM pg_constraint
                WHERE contype = 'f' AND conparentid = 0)
        SELECT t.nspname, t.relname, id::text, kind, a.attname, o.nspname, o.relname, b.attname
        FROM parts JOIN own t ON t.oid = rel LEFT JOIN own o ON o.oid = other
        CROSS JOIN UNNEST(parts.own, theirs) WITH ORDINALITY AS k (mine, its, n)
        LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (rel, mine)
        LEFT JOIN pg_attribute b ON (b.attrelid, b.attnum) = (other, its) WHERE n <= size ORDER BY n""",
    reads=f"""{_RELATIONS} SELECT DISTINCT v.nspname, v.relname, t.nspname, t.relname
        FROM pg_rewrite r JOIN own v ON v.oid = ev_class
        JOIN pg_depend d ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass
        JOIN own t ON t.oid = refobjid""",
    has_indexes=True,
)
# Left to the system's two hours, a connection that the network has dropped would hold its work that long.
_KEEP_ALIVE = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3, "tcp_user_timeout": 60_000}


class Postgres(Server):
    sql = Dialect("postgres", _PIECES, utc_suffix="+00", joins_not_exists=True, fails_on_bad_json=True)
    types = _TYPES
    driver = "postgresql+psycopg"
    driver_options = {"connect_timeout": 10, "application_name": TAG, **_KEEP_ALIVE}
    query_errors = (psycopg.Error,)
    catalogue = _CATALOGUE

    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        self._columns: dict[int, DeclaredColumns] = {}  # by the table's oid, for the few seconds of a batch
        self._oids_and_versions: dict[str, tuple[int, str | None]] = {}
        self._may_hold_locks = False
        self._deferred = ""  # statements to send before the next query
        super().__init__(name, timeout, url, home)

    @classmethod
    def own_database(cls, url: str) -> str:
        return parse_url(url).database or ""

    @property
    def _psycopg(self) -> psycopg.Connection[Row]:
        """The driver's own connection, on which a small query takes half the time."""
        return cast("psycopg.Connection[Row]", self.connection.connection.driver_connection)

    @property
    def _beginning(self) -> str:
        return (
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL TIME ZONE 'UTC';"
            f"SET LOCAL statement_timeout = {self.timeout_ms};"
            "SET LOCAL standard_conforming_strings = on; SAVEPOINT ebbline;"
        )

    def _begin(self) -> None:
        self._psycopg.execute(self._beginning.encode(), prepare=False)

    def start_over(self) -> bool:
        """Let the tables' locks go at once. With none, the new transaction can wait, and go with the next query."""
        self._oids_and_versions.clear()
        self._deferred = f"ROLLBACK; BEGIN; {self._beginning}"
        if not self._may_hold_locks:
            return not (self.outage or self._psycopg.closed)
        with suppress(psycopg.Error, Unmeasurable):
            self._in_time(lambda: self._execute(""))
            self._may_hold_locks = False
            return True
        return False

    def _execute(self, sql: str) -> tuple[list[Row], list[tuple[str, Any]]]:
        deferred, self._deferred = self._deferred, ""
        self._may_hold_locks = True
        try:
            cursor = self._psycopg.execute((deferred + sql).encode(), prepare=False)
            while deferred and cursor.nextset():
                pass
            if not cursor.description:
                return [], []
            return cursor.fetchall(), [(entry.name, entry.type_code) for entry in cursor.description]
        except psycopg.Error:
            with suppress(psycopg.Error):  # The error would end the transaction, and the view that checks share.
                self._psycopg.execute("ROLLBACK TO ebbline")
            raise

    def _reason(self, error: Exception) -> ReasonCode:
        if self._psycopg.closed:
            return "source_unreachable"
        return "timeout" if isinstance(error, psycopg.errors.QueryCanceled) else "query_failed"

    def table_name(self, written: str) -> str:
        """Quote a name. One with capitals means its lower case, unless a table is spelt just so."""
        parts, is_quoted = split_name(written, self.sql.name)
        may_be_lowered = not is_quoted and all(map(str.isidentifier, parts)) and not written.islower()
        exact = super().table_name(written)
        return written if may_be_lowered and not self._look_up(exact)[0] else exact

    def _look_up(self, table: str) -> tuple[int, str | None]:
        """Return a table's oid, or 0 if there is no such table, and its version."""
        if table not in self._oids_and_versions:
            held_locks = self._may_hold_locks
            rows = self._fetch(_VERSION.format(table=self.sql.literal(table)))
            self._may_hold_locks = held_locks  # It reads only the catalogue.
            self._oids_and_versions[table] = rows[0] if rows else (0, None)
        return self._oids_and_versions[table]

    def version(self, table: str) -> str | None:
        return self._look_up(self.table_name(table))[1]

    def _declared(self, table: str) -> DeclaredColumns:
        oid, _ = self._look_up(table)
        if oid not in self._columns:
            # From the second table on, the columns of its whole schema are read at once.
            wanted = _NEIGHBOURS.format(table=oid) if self._columns else oid
            for table_oid, name, native, nullable in self._fetch(_COLUMNS.format(tables=wanted)):
                self._columns.setdefault(table_oid, {})[name] = native, nullable
        return self._columns.get(oid, {})

    def _result_type(self, relation: str, name: str, code: Any) -> str:
        type_name = "CASE typtype WHEN 'e' THEN 'enum' WHEN 'c' THEN 'struct' ELSE format_type(oid, NULL) END"
        return str(self._fetch(f"SELECT {type_name} FROM pg_type WHERE oid = {int(code)}")[0][0])

    def can_sample(self, table: str) -> bool:
        oid, _ = self._look_up(table)
        return bool(self._fetch(f"SELECT 1 FROM pg_class WHERE oid = {oid} AND relkind IN ('r', 'm', 'p')"))
