"""ClickHouse: clickhouse://user:password@host:8123/database."""

import math
import re

from pydantic import TypeAdapter, ValidationError

from ebbline.common.errors import ReasonCode
from ebbline.common.words import digest
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.columns import Column, ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql
from ebbline.sources.engines.remote import TAG, Remote

_PIECES = {
    "micros": "toUnixTimestamp64Micro(toDateTime64({x}, 6, 'UTC'))",
    "divide": "intDiv({x}, {y})",
    "text": "toString({x})",
    "timestamp": "parseDateTime64BestEffortOrNull({x}, 6, 'UTC')",
    "integer": "CAST({x} AS Nullable(Int64))",
    "whole": "CAST(round({x}) AS Nullable(Int128))",
    "decimal": "toDecimal128OrNull({x}, 9)",
    "finite": "isFinite({x})",
    "matches": "match({x}, concat('(?-s)^(?:', {y}, ')$'))",
    "hash": "reinterpretAsInt64(reverse(substring(MD5({x}), 1, 6)))",
    "random": "randCanonical()",
    "log": "log10(abs(toFloat64({x})))",
    "length": "lengthUTF8({x})",
    "bytes": "length({x})",
    "code": "ascii({x})",
    "last": "rightUTF8({x}, 1)",
    "scatter": "cityHash64(toString(tuple({x})))",
    "member": "{x}.{y}",
    "json_member": "nullIf(nullIf(JSON_VALUE(toString({x}), {y}), ''), 'null')",
}
_JSON = "CASE WHEN {x} IS NOT NULL THEN toJSONString({x}) END"
_TYPES = (
    ColumnType(r"json.*|array\(.*", "other", text=_JSON, form="json"),
    ColumnType(r"map\(.*", "other", text="toJSONString(mapSort({x}))", form="json"),
    ColumnType(r"tuple\(.*", "other", text=_JSON, form="struct"),
    ColumnType(r"fixedstring\(16\)", "other", text="lower(hex({x}))"),
    ColumnType(r"fixedstring\(.*", "string", r"replaceRegexpOne(toString({x}), '[\\x00 ]+$', '')", form="padded"),
    ColumnType(r"uuid|enum.*|ipv[46]", "string", "toString({x})"),
    ColumnType("date(32)?", "date", micros="toInt64(toInt32({x})) * 86400000000"),
    ColumnType("datetime.*", "timestamp", zoned=True, moment="parseDateTime64BestEffort({x}, 6, 'UTC')"),
)
# Left alone, an empty sum is 0, an alias hides its column, and a cast of null fails.
_STANDARD_SQL = {
    "aggregate_functions_null_for_empty": 1,
    "prefer_column_name_to_alias": 1,
    "join_use_nulls": 1,
    "cast_keep_nullable": 1,
    "output_format_json_quote_64bit_integers": 0,
    "use_variant_as_common_type": 0,
    "session_timezone": "UTC",
}
_USER_DATABASES = "database NOT IN ('system', 'INFORMATION_SCHEMA', 'information_schema')"
_CATALOGUE = CatalogueSql(
    tables=f"""SELECT database, name, database = currentDatabase(), engine = 'View', total_rows, as_select
        FROM system.tables WHERE {_USER_DATABASES} AND NOT is_temporary AND NOT startsWith(name, '.inner')""",
    keys=f"""SELECT database, table, name, 'index', name, NULL, NULL, NULL FROM system.columns
        WHERE {_USER_DATABASES} AND (is_in_partition_key OR is_in_sorting_key)""",
    has_indexes=True,
)
# Parts never change. A merge renames them, which only costs a scan.
_PARTS = """SELECT toString(uuid), metadata_modification_time, create_table_query, (
        SELECT toString(groupBitXor(cityHash64(name, hash_of_all_files))) FROM system.parts
        WHERE active AND database = {schema} AND table = {table})
    FROM system.tables WHERE database = {schema} AND name = {table} AND engine LIKE '%MergeTree'"""
_TIMED_OUT = (159, 160)
_NO_ACCESS = (81, 516)  # an unknown database, and a refused login


def _is_secure(written: str) -> bool:
    try:
        return TypeAdapter(bool).validate_python(written)
    except ValidationError:
        raise ValueError(f"`secure` is true or false, not {written!r}") from None


class ClickHouse(Remote):
    sql = Dialect("clickhouse", _PIECES)
    extra = "clickhouse"
    types = _TYPES
    catalogue = _CATALOGUE

    def _connect(self) -> None:
        import clickhouse_connect

        address, options = self._address_and_options()
        self.settings = _STANDARD_SQL | {"max_execution_time": self.timeout, "log_comment": TAG}
        if options.get("interface") == "chdb":
            self.connection = clickhouse_connect.get_client(database=address.database, **options)
            return
        self.settings["readonly"] = 2  # This level still lets the other settings be made.
        login = {"username": address.username, "password": address.password or ""}
        where = {"host": address.host, "port": address.port, "database": address.database}
        # The driver takes these only as keywords. Among the other options they would be sent as settings, with no TLS.
        secure = _is_secure(options.pop("secure", "false"))
        transport = {"secure": secure, "interface": options.pop("interface", None)}
        if secure and transport["interface"] == "http":
            raise ValueError("`secure=true` and `interface=http` contradict each other")
        given = {key: value for key, value in (login | where | transport).items() if value}
        waits = {"connect_timeout": 10, "send_receive_timeout": math.ceil(self.timeout) + 10}
        self.connection = clickhouse_connect.create_client(**given, generic_args=waits | options, client_name=TAG)

    def _query(self, sql: str) -> list[Row]:
        return [tuple(row) for row in self.connection.query(sql, settings=self.settings).result_rows]

    def _types(self, relation: str, table: str | None) -> list[tuple[str, str]]:
        return [(name, native) for name, native, *_ in self._query(f"DESCRIBE (SELECT * FROM {relation})")]

    def column(self, name: str, native: str, nullable: bool | None = None, stored: str | None = None) -> Column:
        inner = native
        while match := re.fullmatch(r"(?:Nullable|LowCardinality)\((.*)\)", inner, re.DOTALL):
            inner = match[1]
        return super().column(name, inner, bool(re.match(r"(LowCardinality\()?Nullable", native)), stored)

    def version(self, table: str) -> str | None:
        rows = self._fetch(_PARTS.format_map(self._schema_and_table(table, "currentDatabase()")))
        return digest(rows) if rows else None

    def _reason(self, error: Exception) -> ReasonCode:
        if not (code := re.search(r"(?i)code:? (\d+)", str(error))) or int(code[1]) in _NO_ACCESS:
            return "source_unreachable"
        return "timeout" if int(code[1]) in _TIMED_OUT else "query_failed"
