"""Databricks SQL: databricks://token:TOKEN@host?http_path=...&catalog=...&schema=..."""

import math
from contextlib import closing, suppress

from ebbline.common.errors import Unmeasurable
from ebbline.common.reasons import ReasonCode
from ebbline.common.words import digest
from ebbline.sources.engines.base import TAG, Row
from ebbline.sources.engines.listing import CatalogueSql
from ebbline.sources.engines.spark import SparkSql

_CATALOGUE = CatalogueSql(
    """SELECT table_schema, table_name, table_schema = CURRENT_SCHEMA(), table_type = 'VIEW', NULL, view_definition
    FROM information_schema.tables LEFT JOIN information_schema.views USING (table_schema, table_name)
    WHERE table_schema <> 'information_schema'"""
)


class Databricks(SparkSql):
    extra, catalogue = "databricks", _CATALOGUE

    def _connect(self) -> None:
        from databricks import sql

        address, options = self.address, self.options
        if not address.password or "http_path" not in options:  # with no token, its driver would open a browser
            raise ValueError("write the URL as databricks://token:TOKEN@host?http_path=/sql/1.0/warehouses/ID")
        self.connection = sql.connect(
            server_hostname=address.host,
            http_path=options["http_path"],
            access_token=address.password,
            catalog=options.get("catalog"),
            schema=options.get("schema"),
            session_configuration={"STATEMENT_TIMEOUT": str(math.ceil(self.timeout)), "TIMEZONE": "UTC"},
            query_tags={"application": TAG},
            user_agent_entry=TAG,
            enable_telemetry=False,
        )

    def _query(self, sql: str) -> list[Row]:
        with closing(self.connection.cursor()) as cursor:
            return [tuple(row) for row in cursor.execute(sql).fetchall()]

    def version(self, table: str) -> str | None:
        with suppress(Unmeasurable):  # a view, or a table that is not Delta, has no history
            return digest(self._fetch(f"DESCRIBE HISTORY {self.table_name(table)} LIMIT 1")[0][:2])
        return None

    def _reason(self, error: Exception) -> ReasonCode:
        if "EXECUTION_TIMEOUT" in str(error) or "timed out" in str(error):
            return "timeout"
        return "query_failed" if type(error).__name__ == "ServerOperationError" else "source_unreachable"

    def _disconnect(self) -> None:
        self.connection.close()
