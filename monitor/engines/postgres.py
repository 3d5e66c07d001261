"""PostgreSQL."""

from contextlib import AbstractContextManager, suppress

import sqlalchemy as sa

from monitor.engines.dialect import Dialect
from monitor.engines.server import Described, Server
from monitor.errors import Unmeasurable

_PIECES = {
    "micros": "CAST(DATE_PART('epoch', {x}) * 1000000 AS BIGINT)",
    "divide": "({x}) / {y}",
    "timestamp": "CAST({x} AS TIMESTAMPTZ)",
    "finite": "CAST({x} AS TEXT) NOT IN ('NaN', 'Infinity', '-Infinity')",
    "matches": "{x} ~ ('^(?:' || {y} || ')$')",
    "hash": "CAST(CAST('x' || SUBSTRING(MD5({x}), 1, 12) AS BIT(48)) AS BIGINT)",
    "scatter": "HASHTEXT(CAST(ROW({x}) AS TEXT))",
    "sample": "{x} TABLESAMPLE BERNOULLI ({y}) REPEATABLE (1)",
}
_COLUMNS = (
    "SELECT attname, CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN format_type(typbasetype, typtypmod) "
    "ELSE format_type(atttypid, atttypmod) END, NOT attnotnull "
    "FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attrelid = to_regclass({table}) AND attnum > 0"
)
# Left to the system's two hours, a connection that the network has dropped would hold its work that long.
_KEEP_ALIVE = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3, "tcp_user_timeout": 60_000}
_QUERY_CANCELED = "57014"


class Postgres(Server):
    sql = Dialect("postgres", _PIECES, utc_suffix="+00")
    driver = "postgresql+psycopg"
    time_limits = {"connect_timeout": 10, **_KEEP_ALIVE}

    def _session_settings(self) -> list[str]:
        return [
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL TIME ZONE 'UTC';"
            f"SET LOCAL statement_timeout = {max(round(self.timeout * 1000), 1)};"
            "SET LOCAL standard_conforming_strings = on"
        ]

    def start_over(self) -> bool:
        self.costs, self.rehearsing = [], False
        with suppress(sa.exc.SQLAlchemyError, Unmeasurable):
            self._in_time(lambda: self.connection.exec_driver_sql(f"ROLLBACK; BEGIN; {self._session_settings()[0]}"))
            return True
        return False

    def _around_query(self) -> AbstractContextManager[object]:
        return self.connection.begin_nested()  # an error would end the transaction, and the view that checks share

    def _is_timeout(self, error: BaseException) -> bool:
        return getattr(error, "sqlstate", None) == _QUERY_CANCELED

    def table_name(self, written: str) -> str:
        """A name with capitals means its lower case, unless a table is spelt just so."""
        parts, quoted = self._name_parts(written)
        folds = not quoted and all(map(str.isidentifier, parts)) and not written.islower()
        if folds and parts[-1] not in self.tables(parts[-2] if len(parts) > 1 else None):
            return written
        return super().table_name(written)

    def _declared(self, table: str) -> dict[str, tuple[str, bool]]:
        listed = self._fetch(_COLUMNS.format(table=self.sql.literal(table)))  # SQLAlchemy's inspector makes several
        return {name: (native, nullable) for name, native, nullable in listed}

    def _result_type(self, relation: str, entry: Described) -> str:
        return str(self._fetch(f"SELECT format_type({int(entry.code)}, NULL)")[0][0])
