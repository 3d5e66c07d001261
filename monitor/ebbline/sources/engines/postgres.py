"""PostgreSQL."""

from contextlib import suppress
from pathlib import Path
from typing import cast

import psycopg
import sqlalchemy as sa

from ebbline.common.errors import Unmeasurable
from ebbline.common.reasons import ReasonCode
from ebbline.sources.engines.base import TAG, Row
from ebbline.sources.engines.columns import ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql
from ebbline.sources.engines.server import Described, Server

_PIECES = {
    "micros": "CASE WHEN {x} > '9999-12-31 23:59:59' THEN 253402300799000000 WHEN {x} < '0001-01-01' "
    "THEN -62135596800000000 ELSE CAST(DATE_PART('epoch', {x}) * 1000000 AS BIGINT) END",
    "json_member": "JSONB_PATH_QUERY_FIRST(CAST({x} AS JSONB), {y}) #>> '{}'",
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
    tables=f"""{_RELATIONS} SELECT nspname, relname, pg_table_is_visible(oid), relkind = 'v', reltuples, NULL FROM own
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
_QUERY_CANCELED = "57014"


class Postgres(Server):
    sql = Dialect("postgres", _PIECES, utc_suffix="+00", joins_not_exists=True)
    types = _TYPES
    driver = "postgresql+psycopg"
    driver_options = {"connect_timeout": 10, "application_name": TAG, **_KEEP_ALIVE}
    catalogue = _CATALOGUE

    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        self._columns: dict[int, dict[str, tuple[str, bool]]] = {}  # by table, for the few seconds of a batch
        self._found: dict[str, tuple[int, str | None]] = {}
        super().__init__(name, timeout, url, home)

    def _session_settings(self) -> list[str]:
        return [
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL TIME ZONE 'UTC';"
            f"SET LOCAL statement_timeout = {max(round(self.timeout * 1000), 1)};"
            "SET LOCAL standard_conforming_strings = on; SAVEPOINT ebbline"
        ]

    def start_over(self) -> bool:
        self.costs, self.rehearsing, self._found = [], False, {}
        with suppress(sa.exc.SQLAlchemyError, Unmeasurable):
            self._in_time(lambda: self.connection.exec_driver_sql(f"ROLLBACK; BEGIN; {self._session_settings()[0]}"))
            return True
        return False

    def _query(self, sql: str) -> tuple[list[Row], list[Described]]:
        """On the driver's own cursor, which halves the time of a small query."""
        connection = cast("psycopg.Connection[Row]", self.connection.connection.driver_connection)
        try:
            cursor = connection.execute(sql.encode(), prepare=False)
            return cursor.fetchall(), [Described(entry.name, entry.type_code) for entry in cursor.description or ()]
        except psycopg.Error as error:
            with suppress(psycopg.Error):  # an error would end the transaction, and the view that checks share
                connection.execute("ROLLBACK TO ebbline")
            code: ReasonCode = "timeout" if error.sqlstate == _QUERY_CANCELED else "query_failed"
            raise self.failure("source_unreachable" if connection.closed else code, error) from None

    def table_name(self, written: str) -> str:
        """A name with capitals means its lower case, unless a table is spelt just so."""
        parts, quoted = self._name_parts(written)
        folds = not quoted and all(map(str.isidentifier, parts)) and not written.islower()
        exact = super().table_name(written)
        return written if folds and not self._find(exact)[0] else exact

    def _find(self, table: str) -> tuple[int, str | None]:
        """Its number, or 0, and its version."""
        if table not in self._found:
            self._found[table] = next(iter(self._fetch(_VERSION.format(table=self.sql.literal(table)))), (0, None))
        return self._found[table]

    def version(self, table: str) -> str | None:
        return self._find(self.table_name(table))[1]

    def _declared(self, table: str) -> dict[str, tuple[str, bool]]:
        """From the second table on, those of its whole schema are read at once."""
        if (number := self._find(table)[0]) not in self._columns:
            wanted = _NEIGHBOURS.format(table=number) if self._columns else number
            for own, name, native, nullable in self._fetch(_COLUMNS.format(tables=wanted)):
                self._columns.setdefault(own, {})[name] = native, nullable
        return self._columns.get(number, {})

    def _result_type(self, relation: str, entry: Described) -> str:
        named = "CASE typtype WHEN 'e' THEN 'enum' WHEN 'c' THEN 'struct' ELSE format_type(oid, NULL) END"
        return str(self._fetch(f"SELECT {named} FROM pg_type WHERE oid = {int(entry.code)}")[0][0])

    def can_sample(self, table: str) -> bool:
        return bool(
            self._fetch(f"SELECT 1 FROM pg_class WHERE oid = {self._find(table)[0]} AND relkind IN ('r', 'm', 'p')")
        )
