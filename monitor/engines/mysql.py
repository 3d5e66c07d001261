"""MySQL and MariaDB."""

from monitor.engines.base import Column, kind_of
from monitor.engines.dialect import Dialect
from monitor.engines.listing import CatalogueSql
from monitor.engines.server import Described, Server

_PIECES = {
    "micros": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {x})",
    "divide": "({x}) DIV {y}",
    "text": "CAST({x} AS CHAR CHARACTER SET utf8mb4)",
    "exact": "CAST(CONVERT({x} USING utf8mb4) AS BINARY)",
    "timestamp": "CAST({x} AS DATETIME(6))",
    "integer": "CAST({x} AS SIGNED)",
    "finite": "",
    "matches": "{x} REGEXP CONCAT('(?-i)^(?:', {y}, ')$')",
    "join": "CONCAT({x}, {y})",
    "hash": "CAST(CONV(SUBSTRING(MD5({x}), 1, 12), 16, 10) AS SIGNED)",
    "random": "RAND(1)",
    "log": "LOG10(ABS({x}))",
    "scatter": "CRC32(CONCAT_WS('|', {x}))",
    "length": "CHAR_LENGTH({x})",
}
_TYPES = {0: "decimal", 246: "decimal", 4: "float", 5: "double", 7: "timestamp", 10: "date", 12: "datetime"}
_TIMED_OUT = (1317, 1969, 3024)

_OWN = "table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')"
_CATALOGUE = CatalogueSql(
    tables=f"""SELECT table_schema, table_name, table_schema = DATABASE(), table_type = 'VIEW', table_rows,
        view_definition FROM information_schema.tables LEFT JOIN information_schema.views
        USING (table_schema, table_name) WHERE {_OWN} AND table_type <> 'SEQUENCE'""",
    keys=f"""SELECT s, t, k, kind, c, rs, rt, rc FROM (
        SELECT table_schema AS s, table_name AS t, index_name AS k, column_name AS c,
            NULL AS rs, NULL AS rt, NULL AS rc,
            IF(index_name = 'PRIMARY', 'primary', IF(non_unique, 'index', 'unique')) AS kind, seq_in_index AS n
        FROM information_schema.statistics WHERE {_OWN}
        UNION ALL SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema,
            referenced_table_name, referenced_column_name, 'foreign', ordinal_position
        FROM information_schema.key_column_usage WHERE {_OWN} AND referenced_table_name IS NOT NULL
        ) AS parts ORDER BY n""",
    has_indexes=True,
)


class MySql(Server):
    sql = Dialect("mysql", _PIECES, reads_offsets=False)
    driver = "mysql+pymysql"
    catalogue = _CATALOGUE
    time_limits = {"connect_timeout": 10}

    def _session_settings(self) -> list[str]:
        limit = f"max_execution_time = {max(round(self.timeout * 1000), 1)}"
        if getattr(self.connection.dialect, "is_mariadb", False):
            limit = f"max_statement_time = {self.timeout}"
        return [
            f"SET SESSION time_zone = '+00:00', div_precision_increment = 20, {limit}",
            "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
        ]

    def _is_timeout(self, error: BaseException) -> bool:
        return bool(error.args) and error.args[0] in _TIMED_OUT

    def _column(self, name: str, native: str, nullable: bool | None) -> Column:
        return Column(name, native, kind_of(native), nullable, zoned=native.lower().startswith("timestamp"))

    def _result_type(self, relation: str, entry: Described) -> str:
        return _TYPES.get(entry.code, "integer" if entry.code in (1, 2, 3, 8, 9) else "text")
