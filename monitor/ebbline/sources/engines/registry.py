"""Finds an engine by the scheme of its URL. Each is imported when it is first used."""

from pathlib import Path
from pkgutil import resolve_name
from typing import cast

from ebbline.sources.engines.base import Engine, FileEngine

ENGINES = {
    "duck:Duck": ("duckdb",),
    "mysql:MySql": ("mysql", "mariadb"),
    "postgres:Postgres": ("postgresql", "postgres"),
    "sqlite:Sqlite": ("sqlite",),
    "bigquery:BigQuery": ("bigquery",),
    "clickhouse:ClickHouse": ("clickhouse", "clickhousedb"),
    "databricks:Databricks": ("databricks",),
    "snowflake:Snowflake": ("snowflake",),
    "spark:Spark": ("sc", "spark"),
    "trino:Trino": ("trino",),
}
FOR_OTHER_URLS, FOR_FILES = "server:Server", "duck:Duck"
SCHEME_OF_SUFFIX = {".db": "sqlite", ".sqlite": "sqlite", ".sqlite3": "sqlite", ".duckdb": "duckdb"}
FILE_SECONDS = 3600


def _place(url: str) -> str:
    scheme = url.partition(":")[0].partition("+")[0]
    return next((place for place, schemes in ENGINES.items() if scheme in schemes), FOR_OTHER_URLS)


def is_untested(url: str) -> bool:
    return _place(url) == FOR_OTHER_URLS


def engine_for(url: str) -> type[Engine]:
    return cast(type[Engine], resolve_name(f"ebbline.sources.engines.{_place(url)}"))


def engine_for_files() -> FileEngine:
    return cast(FileEngine, resolve_name(f"ebbline.sources.engines.{FOR_FILES}")("files", FILE_SECONDS, "", Path()))
