"""Trino: trino://user@host:port/catalog/schema."""

from ebbline.common.errors import Unmeasurable
from ebbline.common.reasons import ReasonCode
from ebbline.sources.engines.base import TAG, Row
from ebbline.sources.engines.columns import ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql
from ebbline.sources.engines.remote import Remote

_PIECES = {
    "micros": "DATE_DIFF('millisecond', TIMESTAMP '1970-01-01 00:00:00', CAST({x} AS TIMESTAMP(3))) * 1000",
    "divide": "({x}) / {y}",
    "text": "CAST({x} AS VARCHAR)",
    "timestamp": "TRY_CAST(REPLACE({x}, 'T', ' ') AS TIMESTAMP(3) WITH TIME ZONE) AT TIME ZONE 'UTC'",
    "finite": "IS_FINITE({x})",
    "matches": r"REGEXP_LIKE({x}, '\A(?:' || {y} || ')\z')",
    "hash": "FROM_BASE(SUBSTR(TO_HEX(MD5(TO_UTF8({x}))), 1, 12), 16)",
    "log": "LOG10(ABS(CAST({x} AS DOUBLE)))",
    "bytes": "LENGTH(TO_UTF8({x}))",
    "code": "CODEPOINT(CAST(NULLIF(SUBSTR({x}, 1, 1), '') AS VARCHAR(1)))",
    "last": "SUBSTR({x}, -1)",
    "sample": "{x} TABLESAMPLE BERNOULLI ({y})",
    "member": "{x}.{y}",
    "json_key": '["{x}"]',
    "json_member": "JSON_EXTRACT_SCALAR({x}, {y})",
}
# A cast to fewer digits would round, and DATE_DIFF knows no microseconds.
_MICROS = (
    "DATE_DIFF('second', TIMESTAMP '1970-01-01 00:00:00', DATE_TRUNC('second', {t})) * 1000000 "
    "+ CAST(SUBSTR(CAST(CAST({t} AS TIMESTAMP(12)) AS VARCHAR), -12, 6) AS BIGINT)"
)
_UTC, _LITERAL = "CAST({x} AT TIME ZONE 'UTC' AS TIMESTAMP(12))", "TIMESTAMP {x}"
_JSON = "JSON_FORMAT(JSON_PARSE(JSON_FORMAT(CAST({x} AS JSON))))"  # parsing sorts the keys
_TYPES = (
    ColumnType(r"json|array\(.*|map\(.*", "other", text=_JSON, form="json"),
    ColumnType(r"row\(.*", "other", text=_JSON, form="struct"),
    ColumnType("varbinary", "other", text="LOWER(TO_HEX({x}))"),
    ColumnType(r"char\(.*", "string", "RTRIM(CAST({x} AS VARCHAR))", form="padded"),
    ColumnType("uuid", "string", "CAST({x} AS VARCHAR)"),
    ColumnType("date", "date", moment="DATE {x}"),
    ColumnType(
        "timestamp.* with time zone", "timestamp", zoned=True, micros=_MICROS.replace("{t}", _UTC), moment=_LITERAL
    ),
    ColumnType(r"timestamp(\([0-3]\))?", "timestamp", moment=_LITERAL),
    ColumnType("timestamp.*", "timestamp", micros=_MICROS.replace("{t}", "{x}"), moment=_LITERAL),
)
_CATALOGUE = CatalogueSql(
    """SELECT table_schema, table_name, table_schema = CURRENT_SCHEMA, table_type = 'VIEW', NULL, view_definition
    FROM information_schema.tables LEFT JOIN information_schema.views USING (table_schema, table_name)
    WHERE table_schema <> 'information_schema'"""
)


class Trino(Remote):
    sql = Dialect("trino", _PIECES, utc_suffix=" UTC")
    extra, types, catalogue = "trino", _TYPES, _CATALOGUE

    def _connect(self) -> None:
        from trino import auth, dbapi

        address, options = self.address, self.options
        catalog, _, schema = (address.database or "").partition("/")
        login = auth.BasicAuthentication(address.username, address.password) if address.password else None
        if token := options.get("access_token"):
            login = auth.JWTAuthentication(token)
        secure = options.get("http_scheme", "https" if login or address.port == 443 else "http")
        self.connection = dbapi.connect(
            host=address.host,
            port=address.port or (443 if secure == "https" else 8080),
            user=address.username,
            catalog=catalog or None,
            schema=schema or None,
            http_scheme=secure,
            auth=login,
            source=TAG,
            client_tags=[TAG],
            timezone="UTC",
            session_properties={"query_max_run_time": f"{max(round(self.timeout * 1000), 1)}ms"},
        )

    def _query(self, sql: str) -> list[Row]:
        return [tuple(row) for row in self.connection.cursor().execute(sql).fetchall()]

    def _types(self, relation: str, table: str | None) -> list[tuple[str, str]]:
        (cursor := self.connection.cursor()).execute(f"SELECT * FROM {relation} LIMIT 0").fetchall()
        return [(entry.name, entry.type_code) for entry in cursor.description]

    def _reason(self, error: Exception) -> ReasonCode:
        name = getattr(error, "error_name", None)
        if name in (None, "SERVER_STARTING_UP", "SERVER_SHUTTING_DOWN"):
            return "source_unreachable"
        return "timeout" if name == "EXCEEDED_TIME_LIMIT" else "query_failed"

    def failure(self, code: ReasonCode, error: BaseException) -> Unmeasurable:
        return super().failure(code, Exception(getattr(error, "message", error)))

    def _disconnect(self) -> None:
        self.connection.close()
