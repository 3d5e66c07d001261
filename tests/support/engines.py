"""Puts one frame into each engine that Ebbline reads."""

import json
from decimal import Decimal

import duckdb
import polars as pl
import sqlalchemy as sa

from tests.support.servers import scratch_database, with_driver

FILES = ("parquet", "csv", "jsonl", "xlsx")
DATABASES = ("duckdb", "sqlite", "postgres", "mysql")
TYPES = {pl.Int64: sa.BigInteger(), pl.String: sa.String(80), pl.Float64: sa.Double(), pl.Boolean: sa.Boolean()}
TYPES |= {pl.Datetime: sa.DateTime(), pl.Date: sa.Date(), pl.Decimal: sa.Numeric(18, 2)}


def _json(value):
    return str(value) if isinstance(value, Decimal) else json.dumps(value, default=str)


def place(engine, frames, folder, stack):
    """Return each frame's dataset settings, and the config's sources."""
    if engine in FILES:
        for name, frame in frames.items():
            path = folder / f"{name}.{engine}"
            if engine == "jsonl":
                lines = (", ".join(f"{json.dumps(k)}: {_json(v)}" for k, v in row.items()) for row in frame.to_dicts())
                path.write_text("".join(f"{{{line}}}\n" for line in lines))
            else:
                {"parquet": frame.write_parquet, "csv": frame.write_csv, "xlsx": frame.write_excel}[engine](path)
        return {name: {"file": f"{name}.{engine}"} for name in frames}, {}
    url = (
        f"{engine}:///{folder}/data.{engine}"
        if engine in DATABASES[:2]
        else stack.enter_context(scratch_database(engine))
    )
    for name, frame in frames.items():
        if engine == "duckdb":
            frame.write_parquet(folder / "load.parquet")
            with duckdb.connect(folder / "data.duckdb") as db:
                db.execute(f"CREATE TABLE {name} AS FROM '{folder}/load.parquet'")
            continue
        table = sa.Table(
            name, sa.MetaData(), *(sa.Column(n, TYPES[kind.base_type()]) for n, kind in frame.schema.items())
        )
        with sa.create_engine(with_driver(url), poolclass=sa.NullPool).begin() as db:
            table.create(db)
            db.execute(table.insert(), frame.to_dicts())
    return {name: {"source": engine, "table": name} for name in frames}, {engine: {"url": url}}
