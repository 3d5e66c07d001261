"""Spark SQL, through Spark Connect: sc://host:port."""

import logging
import threading
from itertools import takewhile

from ebbline.common.reasons import ReasonCode
from ebbline.sources.engines.base import TAG, Row
from ebbline.sources.engines.columns import ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql, Listed, read_catalogue
from ebbline.sources.engines.remote import Remote

PIECES = {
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
TYPES = (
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

    sql = Dialect("spark", PIECES, utc_suffix="Z")
    types = TYPES

    def _types(self, relation: str, table: str | None) -> list[tuple[str, str]]:
        described = self._query(f"DESCRIBE TABLE {table}" if table else f"DESCRIBE QUERY SELECT * FROM {relation}")
        # A table's partitions follow its columns, after a heading.
        columns = takewhile(lambda row: row[0] and not row[0].startswith("# "), described)
        return [(name, native) for name, native, *_ in columns]


class Spark(SparkSql):
    extra = "spark"

    def _connect(self) -> None:
        from pyspark.sql.connect.session import SparkSession

        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):  # they repeat an error at great length
            logging.getLogger(name).disabled = True
        self.session = SparkSession.builder.remote(f"sc:{self.url.partition(':')[2]}").create()
        self.session.client.set_retry_policies([])  # or a server that is down is waited for for ten minutes
        self.session.conf.set("spark.sql.session.timeZone", "UTC")

    def _query(self, sql: str) -> list[Row]:
        self.session.addTag(TAG)  # which holds for one thread
        limit = threading.Timer(self.timeout, self.session.interruptTag, [TAG])
        limit.daemon = True
        limit.start()
        try:
            return [tuple(row) for row in self.session.sql(sql).collect()]
        finally:
            limit.cancel()

    def listing(self) -> list[Listed]:
        """Spark has no information schema."""
        ((default,),), rows = self._fetch("SELECT CURRENT_SCHEMA()"), list[Row]()
        for (schema,) in self._fetch("SHOW SCHEMAS"):
            views = {name for _, name, *_ in self._fetch(f"SHOW VIEWS IN {self.sql.quote(schema)}")}
            for _, name, _ in self._fetch(f"SHOW TABLES IN {self.sql.quote(schema)}"):
                quoted = f"{self.sql.quote(schema)}.{self.sql.quote(name)}"
                text = self._fetch(f"SHOW CREATE TABLE {quoted}")[0][0] if name in views else None
                rows.append((schema, name, schema == default, name in views, None, text))
        return read_catalogue(lambda _: rows, CatalogueSql(""), self.sql.name)

    def _reason(self, error: Exception) -> ReasonCode:
        said = str(error)[:2000]
        if "OPERATION_CANCELED" in said or "SPARK_JOB_CANCELLED" in said:
            return "timeout"
        return "source_unreachable" if "UNAVAILABLE" in said or "INVALID_HANDLE" in said else "query_failed"

    def _disconnect(self) -> None:
        self.session.stop()
