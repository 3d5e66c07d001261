"""Puts the same tables into each engine."""

from contextlib import contextmanager
from functools import cache

import duckdb
import polars as pl
import sqlalchemy as sa
from sqlglot import exp

from ebbline.sources.engines.registry import engine_for
from tests.sources.engines.spellings import SPELLINGS, written
from tests.support.servers import scratch_database, with_driver

KINDS = {pl.Int64: "int", pl.String: "text", pl.Float64: "float", pl.Boolean: "bool", pl.Datetime: "timestamp"}
KINDS |= {pl.Date: "date", pl.Decimal: "decimal"}


class Site:
    """Tables in a database. `run` executes a statement as a loader would."""

    create = "CREATE TABLE {name} ({columns})"

    def __init__(self, engine, url, run):
        self.engine, self.url, self.run, self.spellings = engine, url, run, SPELLINGS[engine]
        self.dialect = engine_for(url).sql.name
        self.sources = {"site": {"url": url}}

    def quote(self, name):
        name = name.upper() if self.engine == "snowflake" and name.isidentifier() else name
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def literal(self, kind, value):
        name, template = self.spellings[kind]
        if value is None:
            return "NULL"
        return template.format(
            type=name, **written(kind, value, self.dialect not in ("duckdb", "sqlite", "postgres", "trino"))
        )

    def put(self, name, **columns):
        """Each column is its kind and its values. Return the dataset's keys."""
        own = {column: given for column, given in columns.items() if given[0] in self.spellings}
        rows = zip(*([self.literal(kind, value) for value in values] for kind, values in own.values()), strict=True)
        self.store(name, {column: self.spellings[kind][0] for column, (kind, _) in own.items()}, list(rows))
        return self.origin(name)

    def put_frame(self, name, frame):
        return self.put(name, **{each.name: (KINDS[each.dtype.base_type()], each.to_list()) for each in frame})

    def store(self, name, types, rows):
        columns = ", ".join(f"{self.quote(column)} {kind}" for column, kind in types.items())
        self.run(self.create.format(name=name, columns=columns))
        for start in range(0, len(rows), 2000):
            self.run(f"INSERT INTO {name} VALUES " + ", ".join(f"({', '.join(r)})" for r in rows[start : start + 2000]))

    def origin(self, name):
        return {"source": "site", "table": name}


class Files(Site):
    def __init__(self, engine, folder):
        self.db, self.folder = duckdb.connect(), folder
        super().__init__(engine, "duckdb:///", self.db.execute)
        self.run("SET TimeZone = 'UTC'")
        self.sources = {}

    def origin(self, name):
        if self.engine == "parquet":
            self.run(f"COPY {name} TO '{self.folder / name}.parquet'")
            return {"file": f"{self.folder / name}.parquet"}
        rows = self.db.sql(f"FROM {name}").to_arrow_table()
        if self.engine == "delta":
            from deltalake import write_deltalake

            write_deltalake(self.folder / name, rows)
            return {"delta": str(self.folder / name)}
        catalog, keys = iceberg_catalog(self.folder)
        catalog.create_table(f"shop.{name}", rows.schema).append(rows)
        return {"iceberg": {"catalog": keys, "table": f"shop.{name}"}}


def iceberg_catalog(folder, **more):
    from pyiceberg.catalog import load_catalog

    keys = {"type": "sql", "uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}/warehouse"} | more
    (catalog := load_catalog("lake", **keys)).create_namespace_if_not_exists("shop")
    return catalog, {"name": "lake", **keys}


@cache
def loader(url):
    return sa.create_engine(with_driver(url), poolclass=sa.NullPool)


def run_on(url, *first):
    def run(statement):
        if url.startswith("duckdb"):
            with duckdb.connect(url.removeprefix("duckdb:///")) as db:
                return db.execute(statement).fetchall()
        with loader(url).begin() as db:
            for each in (*first, statement):
                result = db.execution_options(no_parameters=True).exec_driver_sql(each)
            return result.all() if result.returns_rows else []

    return run


LENIENT = "SET sql_mode = '', time_zone = '+00:00'"


@contextmanager
def light_site(engine, folder):
    if engine in ("parquet", "delta", "iceberg"):
        yield Files(engine, folder)
    elif engine in ("duckdb", "sqlite"):
        yield Site(engine, url := f"{engine}:///{folder}/data.{engine}", run_on(url))
    else:
        with scratch_database(engine) as url:
            site = Site(engine, url, run_on(url, LENIENT if engine == "mysql" else "SELECT 1"))
            if engine == "postgres":
                site.run("CREATE TYPE person AS (email TEXT, age INT)")
            yield site
