"""Databricks SQL: databricks://token:TOKEN@host?http_path=...&catalog=...&schema=..."""

import math
from contextlib import suppress

from ebbline.common.errors import ReasonCode, Unmeasurable
from ebbline.common.words import digest
from ebbline.sources.engines.listing import information_schema
from ebbline.sources.engines.remote import TAG
from ebbline.sources.engines.spark import SparkSql


class Databricks(SparkSql):
    extra = "databricks"
    catalogue = information_schema("CURRENT_SCHEMA()")

    def _connect(self) -> None:
        from databricks import sql

        address, options = self._address_and_options()
        if not address.password or "http_path" not in options:  # With no token, its driver would open a browser.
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

    def version(self, table: str) -> str | None:
        with suppress(Unmeasurable):  # Only a Delta table has a history.
            return digest(self._fetch(f"DESCRIBE HISTORY {self.table_name(table)} LIMIT 1")[0][:2])
        return None

    def _reason(self, error: Exception) -> ReasonCode:
        if "EXECUTION_TIMEOUT" in str(error) or "timed out" in str(error):
            return "timeout"
        return "query_failed" if type(error).__name__ == "ServerOperationError" else "source_unreachable"
