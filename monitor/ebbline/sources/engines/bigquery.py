"""BigQuery: bigquery://project/dataset?maximum_bytes_billed=..."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

from ebbline.common.errors import Unmeasurable
from ebbline.common.reasons import ReasonCode
from ebbline.common.words import digest
from ebbline.sources.engines.base import TAG, Row
from ebbline.sources.engines.columns import ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql, Listed, read_catalogue
from ebbline.sources.engines.remote import Remote

MOST_BYTES = 100 * 2**30  # billed for one query, unless the URL says otherwise

_PIECES = {
    "micros": "UNIX_MICROS(CAST({x} AS TIMESTAMP))",
    "divide": "DIV({x}, {y})",
    "remainder": "MOD({x}, {y})",
    "tuple": "({x})",
    "text": "CAST({x} AS STRING)",
    "exact": "CAST(CAST({x} AS BYTES) AS STRING)",  # which drops a collation
    "timestamp": "SAFE_CAST({x} AS TIMESTAMP)",
    "integer": "CAST({x} AS INT64)",
    "whole": "CAST(ROUND({x}) AS BIGNUMERIC)",
    "decimal": "CAST({x} AS BIGNUMERIC)",
    "finite": "NOT (IS_NAN({x}) OR IS_INF({x}))",
    "matches": "REGEXP_CONTAINS({x}, CONCAT('^(?:', {y}, ')$'))",
    "hash": "CAST(CONCAT('0x', SUBSTR(TO_HEX(MD5({x})), 1, 12)) AS INT64)",
    "random": "RAND()",
    "log": "LOG10(ABS(CAST({x} AS FLOAT64)))",
    "bytes": "BYTE_LENGTH({x})",
    "code": "UNICODE({x})",
    "member": "{x}.{y}",
    "json_member": "JSON_VALUE({x}, {y})",
}
_JSON = "CASE WHEN {x} IS NOT NULL THEN TO_JSON_STRING({x}) END"
_TYPES = (
    ColumnType("json|array", "other", text=_JSON, form="json"),
    ColumnType("record|struct", "other", text=_JSON, form="struct"),
    ColumnType("bytes", "other", text="TO_HEX({x})"),
    ColumnType("(big)?numeric", "number"),
    ColumnType("geography", "other", text="ST_ASTEXT({x})"),
    ColumnType("date", "date", moment="DATE {x}"),
    ColumnType("datetime", "timestamp", moment="DATETIME {x}"),
    ColumnType("timestamp", "timestamp", zoned=True, moment="TIMESTAMP {x}"),
)


class SchemaField(Protocol):
    name: str
    field_type: str
    mode: str


class BigQuery(Remote):
    sql = Dialect("bigquery", _PIECES, utc_suffix="+00")
    extra, types = "bigquery", _TYPES

    def _connect(self) -> None:
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        address, options = self.address, self.options
        self.dataset = address.database and f"{address.host}.{address.database}"
        self.most_bytes = int(options.get("maximum_bytes_billed", MOST_BYTES))
        settings = bigquery.QueryJobConfig(
            default_dataset=self.dataset or None,
            labels={"application": TAG},
            maximum_bytes_billed=self.most_bytes,
            job_timeout_ms=math.ceil(self.timeout * 1000),
        )
        given = {"project": address.host, "location": options.get("location"), "default_query_job_config": settings}
        if endpoint := options.get("endpoint"):
            given["client_options"] = {"api_endpoint": endpoint}
            given |= {"credentials": AnonymousCredentials()} if endpoint.startswith("http://") else {}  # an emulator
        if path := options.get("credentials_path"):
            self.client = bigquery.Client.from_service_account_json(self.home / path, **given)
        else:
            self.client = bigquery.Client(**given)

    def _query(self, sql: str) -> list[Row]:
        return [tuple(row.values()) for row in self.client.query_and_wait(sql, job_retry=None)]

    def _path(self, table: str) -> str:
        parts = ".".join(self._name_parts(table)[0])
        return parts if "." in parts else f"{self.dataset}.{parts}"

    def _types(self, relation: str, table: str | None) -> list[tuple[str, str]]:
        """A stored table is not queried, since it may require a filter on its partitions."""
        fields: Iterable[SchemaField] = (
            self.client.get_table(self._path(table))
            if table
            else self.client.query_and_wait(f"SELECT * FROM {relation} LIMIT 0", job_retry=None)
        ).schema
        return [(field.name, "ARRAY" if field.mode == "REPEATED" else field.field_type) for field in fields]

    def listing(self) -> list[Listed]:
        """From the API, which is free. Each query of the information schema is billed."""
        return self._guarded(self._listed)

    def _listed(self) -> list[Listed]:
        rows, partitions = list[Row](), {}
        for dataset in self.client.list_datasets():
            for table in self.client.list_tables(dataset.reference):
                name, is_view = (table.dataset_id, table.table_id), table.table_type == "VIEW"
                text = self.client.get_table(table.reference).view_query if is_view else None
                rows.append((*name, f"{table.project}.{name[0]}" == self.dataset, is_view, None, text))
                partitions[name] = [table.time_partitioning.field] if table.time_partitioning else []
        found = read_catalogue(lambda _: rows, CatalogueSql(""), self.sql.name)
        for listed in (listed for listed in found if not listed.is_view):
            listed.indexed = list(filter(None, partitions[listed.schema, listed.name]))
        return found

    def version(self, table: str) -> str | None:
        with suppress(Unmeasurable):
            found = self._guarded(lambda: self.client.get_table(self._path(table)))
            if found.table_type == "TABLE" and found.modified and not found.streaming_buffer:
                return digest([found.full_table_id, found.modified, found.num_rows])
        return None

    def _reason(self, error: Exception) -> ReasonCode:
        reasons = {each.get("reason") for each in getattr(error, "errors", ()) if isinstance(each, dict)}
        if "bytesBilledLimitExceeded" in reasons or "limit for bytes billed" in str(error):
            return "too_costly"
        if reasons & {"timeout", "stopped"}:
            return "timeout"
        return "query_failed" if getattr(error, "code", None) in (400, 403, 404) else "source_unreachable"

    def failure(self, code: ReasonCode, error: BaseException) -> Unmeasurable:
        if code == "too_costly":
            return Unmeasurable(code, f"The query would bill more than maximum_bytes_billed, {self.most_bytes:,}.")
        return super().failure(code, Exception(getattr(error, "message", error)))

    def _disconnect(self) -> None:
        self.client.close()
