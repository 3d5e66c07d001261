"""Spark SQL, through Spark Connect: sc://host:port."""

import logging
from itertools import takewhile

from ebbline.common.deadlines import interrupted_after
from ebbline.common.errors import ReasonCode
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.columns import ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueEntry, list_tables
from ebbline.sources.engines.remote import TAG, Remote

_PIECES = {
    "micros": "UNIX_MICROS(CAST({x} AS TIMESTAMP))",
    "divide": "({x}) DIV {y}",
    "text": "CAST({x} AS STRING)",
    "timestamp": "TRY_CAST({x} AS TIMESTAMP)",
    "finite": "NOT ISNAN({x}) AND ABS({x}) < DOUBLE('Infinity')",
    "matches": r"{x} RLIKE CONCAT('\\A(?:', {y}, ')\\z')",
    "hash": "CAST(CONV(SUBSTRING(MD5({x}), 1, 12), 16, 10) AS BIGINT)",
    "random": "RAND(1)",
    "log": "LOG10(ABS(CAST({x} AS DOUBLE)))",
    "sample": "{x} TABLESAMPLE ({y} PERCENT) REPEATABLE (1)",
    "scatter": "XXHASH64({x})",
    "member": "{x}.{y}",
    "json_key": '["{x}"]',
    "json_member": "TRY_VARIANT_GET(TRY_PARSE_JSON(CAST({x} AS STRING)), {y}, 'string')",
}
_TYPES = (
    ColumnType(r"variant|array<.*", "other", text="TO_JSON({x})", form="json"),
    ColumnType(r"map<.*", "other", "TO_JSON({x})", text="TO_JSON(PARSE_JSON(TO_JSON({x})))", form="json"),
    ColumnType(r"struct<.*", "other", text="TO_JSON({x}, MAP('ignoreNullFields', 'false'))", form="struct"),
    ColumnType("binary", "other", text="LOWER(HEX({x}))"),
    ColumnType(r"char\(.*", "string", "RTRIM({x})", form="padded"),
    ColumnType("string collate .*", "string", "{x} COLLATE UTF8_BINARY"),
    ColumnType("date", "date", moment="DATE {x}"),
    ColumnType("timestamp_ntz", "timestamp", moment="TIMESTAMP_NTZ {x}"),
    ColumnType("timestamp", "timestamp", zoned=True, moment="TIMESTAMP {x}"),
)


class SparkSql(Remote):
    """What Spark and Databricks share."""

    sql = Dialect("spark", _PIECES, utc_suffix="Z")
    types = _TYPES

    def _types(self, relation: str, table: str | None) -> list[tuple[str, str]]:
        described = self._query(f"DESCRIBE TABLE {table}" if table else f"DESCRIBE QUERY SELECT * FROM {relation}")
        # A table's partitions follow its columns, after a heading.
        columns = takewhile(lambda row: row[0] and not row[0].startswith("# "), described)
        return [(name, native) for name, native, *_ in columns]


class Spark(SparkSql):
    extra = "spark"

    def _connect(self) -> None:
        from pyspark.sql.connect.session import SparkSession

        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):  # They repeat an error at great length.
            logging.getLogger(name).disabled = True
        self.connection = SparkSession.builder.remote(f"sc:{self.url.partition(':')[2]}").create()
        self.connection.client.set_retry_policies([])  # Retries would wait ten minutes for a server that is down.
        self.connection.conf.set("spark.sql.session.timeZone", "UTC")

    def _query(self, sql: str) -> list[Row]:
        self.connection.addTag(TAG)  # A tag holds for one thread.
        with interrupted_after(self.timeout, lambda: self.connection.interruptTag(TAG)):
            return [tuple(row) for row in self.connection.sql(sql).collect()]

    def listing(self) -> list[CatalogueEntry]:
        """List the tables schema by schema, since Spark has no information schema."""
        ((default_schema,),) = self._fetch("SELECT CURRENT_SCHEMA()")
        rows: list[Row] = []
        for (schema,) in self._fetch("SHOW SCHEMAS"):
            quoted = self.sql.quote(schema)
            views = {name for _, name, *_ in self._fetch(f"SHOW VIEWS IN {quoted}")}
            for _, name, _ in self._fetch(f"SHOW TABLES IN {quoted}"):
                sql = self._fetch(f"SHOW CREATE TABLE {quoted}.{self.sql.quote(name)}")[0][0] if name in views else None
                rows.append((schema, name, schema == default_schema, name in views, None, sql))
        return list(list_tables(rows, self.sql.name).values())

    def _reason(self, error: Exception) -> ReasonCode:
        message = str(error)[:2000]
        if "OPERATION_CANCELED" in message or "SPARK_JOB_CANCELLED" in message:
            return "timeout"
        return "source_unreachable" if "UNAVAILABLE" in message or "INVALID_HANDLE" in message else "query_failed"

    def _disconnect(self) -> None:
        self.connection.stop()
