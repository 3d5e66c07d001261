"""MySQL and MariaDB."""

from dataclasses import replace

from ebbline.sources.engines.columns import Column, ColumnType, type_of
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql
from ebbline.sources.engines.remote import TAG
from ebbline.sources.engines.server import Server

_PIECES = {
    "micros": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {x})",
    "divide": "({x}) DIV {y}",
    "text": "CAST({x} AS CHAR CHARACTER SET utf8mb4)",
    "exact": "CAST(CONVERT({x} USING utf8mb4) AS BINARY)",
    "timestamp": "CAST({x} AS DATETIME(6))",
    "integer": "CAST({x} AS SIGNED)",
    "finite": "",
    "matches": r"{x} REGEXP CONCAT('(?-i)^(?:', {y}, ')\\z')",
    "json_member": "CASE WHEN JSON_VALID({x}) THEN CASE WHEN JSON_TYPE(JSON_EXTRACT({x}, {y})) <> 'NULL' "
    "THEN JSON_UNQUOTE(JSON_EXTRACT({x}, {y})) END END",
    "join": "CONCAT({x}, {y})",
    "hash": "CAST(CONV(SUBSTRING(MD5({x}), 1, 12), 16, 10) AS SIGNED)",
    "random": "RAND(1)",
    "log": "LOG10(ABS({x}))",
    "scatter": "CRC32(CONCAT_WS('|', {x}))",
    "length": "CHAR_LENGTH({x})",
}
_UNLESS_ZERO_DATE = "CASE WHEN MONTH({x}) > 0 AND DAYOFMONTH({x}) > 0 THEN {x} END"
_TYPES = (
    ColumnType(r"bit\(1\)", "boolean", "{x} + 0"),
    ColumnType(r"bit.*", "other", text="CAST({x} + 0 AS CHAR)"),
    ColumnType(r"(var)?binary.*|.*blob", "other", text="LOWER(HEX({x}))"),
    ColumnType("json", "other", text="CAST({x} AS CHAR CHARACTER SET utf8mb4)", form="json"),
    ColumnType("json text", "string", text="JSON_NORMALIZE({x})", form="json"),
    ColumnType("date", "date", _UNLESS_ZERO_DATE),
    ColumnType("datetime.*", "timestamp", _UNLESS_ZERO_DATE),
    ColumnType("timestamp.*", "timestamp", _UNLESS_ZERO_DATE, zoned=True),
    ColumnType(r"char\(.*", "string", form="padded"),
)
_TYPE_CODES = {0: "decimal", 246: "decimal", 4: "float", 5: "double", 7: "timestamp", 10: "date", 12: "datetime"}
_TYPE_CODES |= {16: "bit", 245: "json"} | dict.fromkeys((1, 2, 3, 8, 9), "integer")
# MariaDB's JSON is text with a constraint.
_JSON_COLUMNS = """SELECT constraint_name FROM information_schema.check_constraints WHERE table_name = {table}
    AND constraint_schema = {schema} AND check_clause LIKE 'json_valid(%'"""
_TIMED_OUT = (1317, 1969, 3024)

_USER_SCHEMAS = "table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')"
_CATALOGUE = CatalogueSql(
    tables=f"""SELECT table_schema, table_name, table_schema = DATABASE(), table_type = 'VIEW', table_rows,
        view_definition FROM information_schema.tables LEFT JOIN information_schema.views
        USING (table_schema, table_name) WHERE {_USER_SCHEMAS} AND table_type <> 'SEQUENCE'""",
    keys=f"""SELECT s, t, k, kind, c, rs, rt, rc FROM (
        SELECT table_schema AS s, table_name AS t, index_name AS k, column_name AS c,
            NULL AS rs, NULL AS rt, NULL AS rc,
            IF(index_name = 'PRIMARY', 'primary', IF(non_unique, 'index', 'unique')) AS kind, seq_in_index AS n
        FROM information_schema.statistics WHERE {_USER_SCHEMAS}
        UNION ALL SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema,
            referenced_table_name, referenced_column_name, 'foreign', ordinal_position
        FROM information_schema.key_column_usage WHERE {_USER_SCHEMAS} AND referenced_table_name IS NOT NULL
        ) AS parts ORDER BY n""",
    has_indexes=True,
)


class MySql(Server):
    sql = Dialect("mysql", _PIECES, reads_offsets=False)
    driver = "mysql+pymysql"
    catalogue = _CATALOGUE
    types = _TYPES
    driver_options = {"connect_timeout": 10, "program_name": TAG}

    @property
    def _is_mariadb(self) -> bool:
        return bool(getattr(self.connection.dialect, "is_mariadb", False))

    def _begin(self) -> None:
        limit = (
            f"max_statement_time = {self.timeout}" if self._is_mariadb else f"max_execution_time = {self.timeout_ms}"
        )
        self.connection.exec_driver_sql(f"SET SESSION time_zone = '+00:00', div_precision_increment = 20, {limit}")
        self.connection.exec_driver_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")

    def _is_timeout(self, error: Exception) -> bool:
        return bool(error.args) and error.args[0] in _TIMED_OUT

    def describe(self, relation: str, table: str | None) -> list[Column]:
        columns = super().describe(relation, table)
        if not (table and self._is_mariadb and any(column.native.lower().startswith("longtext") for column in columns)):
            return columns
        holds_json = self._fetch(_JSON_COLUMNS.format_map(self._schema_and_table(table, "DATABASE()")))
        json_text = type_of("json text", _TYPES)
        return [replace(column, type=json_text) if (column.name,) in holds_json else column for column in columns]

    def _result_type(self, relation: str, name: str, code: int) -> str:
        return _TYPE_CODES.get(code) or ("blob" if super()._result_type(relation, name, code) == "bytes" else "text")
