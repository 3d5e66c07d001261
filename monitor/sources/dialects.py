"""The few pieces of SQL that differ between engines. Everything else is written once, in standard SQL."""

from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

import sqlglot
from sqlglot import exp

from monitor.errors import Unmeasurable

# Written for DuckDB. An engine with no entry below gets these through sqlglot.
TEMPLATES = {
    "micros": "EPOCH_US({x})",
    "divide": "({x}) // {y}",
    "text": "CAST({x} AS TEXT)",
    "exact": "{x}",  # text compared byte by byte
    "timestamp": "TRY_CAST({x} AS TIMESTAMPTZ)",
    "moment": "CAST({x} AS TIMESTAMP)",
    "whole": "CAST(ROUND({x}) AS DECIMAL(38, 0))",
    "finite": "ISFINITE({x})",
    "matches": "REGEXP_FULL_MATCH({x}, {y})",
    "join": "{x} || {y}",
    "hash": "CAST('0x' || SUBSTRING(MD5({x}), 1, 12) AS BIGINT)",
    "random": "RANDOM()",
}
OVERRIDES = {
    "duckdb": {"moment": "{x}"},
    "postgres": {
        "micros": "CAST(DATE_PART('epoch', {x}) * 1000000 AS BIGINT)",
        "divide": "({x}) / {y}",
        "timestamp": "CAST({x} AS TIMESTAMPTZ)",
        "moment": "{x}",
        "finite": "CAST({x} AS TEXT) NOT IN ('NaN', 'Infinity', '-Infinity')",
        "matches": "{x} ~ ('^(?:' || {y} || ')$')",
        "hash": "CAST(CAST('x' || SUBSTRING(MD5({x}), 1, 12) AS BIT(48)) AS BIGINT)",
    },
    "mysql": {
        "micros": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {x})",
        "divide": "({x}) DIV {y}",
        "text": "CAST({x} AS CHAR CHARACTER SET utf8mb4)",
        "exact": "CAST(CONVERT({x} USING utf8mb4) AS BINARY)",
        "timestamp": "CAST({x} AS DATETIME(6))",
        "moment": "{x}",
        "finite": "1 = 1",
        "matches": "{x} REGEXP CONCAT('(?-i)^(?:', {y}, ')$')",
        "join": "CONCAT({x}, {y})",
        "hash": "CAST(CONV(SUBSTRING(MD5({x}), 1, 12), 16, 10) AS SIGNED)",
        "random": "RAND(1)",
    },
    # REGEXP and the functions named EBBLINE_ are registered on the connection.
    "sqlite": {
        "divide": "({x}) / {y}",
        "exact": "{x} COLLATE BINARY",
        "whole": "CAST(ROUND({x}) AS INTEGER)",
        "finite": "{x} BETWEEN -1.7976931348623157e308 AND 1.7976931348623157e308",
        "matches": "{x} REGEXP ('^(' || {y} || ')$')",
        "hash": "EBBLINE_HASH({x})",
        "random": "EBBLINE_RANDOM()",
    },
}
HASH_SPACE = 16**12
SQLGLOT_NAMES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "awsathena": "athena"}


class Dialect:
    def __init__(self, engine: str) -> None:
        name = SQLGLOT_NAMES.get(engine, engine)
        self.name = name if sqlglot.Dialect.get(name) else ""

    def __call__(self, piece: str, x: object = "", y: object = "") -> str:
        return "(" + _template(self.name, piece).replace("{x}", "\0").replace("{y}", str(y)).replace("\0", str(x)) + ")"

    def quote(self, name: str) -> str:
        return _quote(self.name, name)

    def literal(self, value: Any) -> str:
        if isinstance(value, bool):
            return exp.Boolean(this=value).sql(self.name)
        if isinstance(value, int | Decimal):
            return f"{Decimal(value):f}"
        return exp.Literal.string(str(value)).sql(self.name)

    def limit(self, query: str, rows: int) -> str:
        if self.name in OVERRIDES:
            return f"{query} LIMIT {rows}"
        return exp.maybe_parse(query, into=exp.Select, dialect=self.name).limit(rows).sql(self.name)

    def parse(self, text: str) -> exp.Expr:
        """The tree is shared: copy it before changing it."""
        return _parse(self.name, text)

    def embed(self, text: str) -> str:
        """A user's SQL as written, safe to stand inside a larger statement."""
        body = text.strip().rstrip(";")
        return f"({body}\n)" if "--" in body or "#" in body else f"({body})"


@lru_cache(maxsize=4096)
def _parse(dialect: str, text: str) -> exp.Expr:
    """Parse what a user wrote, which must be one expression or one query."""
    try:
        trees = [tree for tree in sqlglot.parse(text, read=dialect) if tree]
    except sqlglot.errors.SqlglotError as error:
        cause = next((e["description"].split(" but got")[0] for e in getattr(error, "errors", ())), "unfinished text")
        raise Unmeasurable("invalid_sql", f"The SQL {text!r} cannot be read: {cause}.") from None
    if len(trees) != 1 or not isinstance(
        trees[0], exp.Condition | exp.Query | exp.Filter | exp.WithinGroup | exp.AtTimeZone | exp.Interval
    ):
        raise Unmeasurable("invalid_sql", f"The SQL {text!r} must be a single expression.")
    return trees[0]


@lru_cache(maxsize=16384)
def _quote(dialect: str, name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)


@cache
def _template(dialect: str, piece: str) -> str:
    if dialect in OVERRIDES:
        return OVERRIDES[dialect].get(piece, TEMPLATES[piece])
    written = sqlglot.transpile(TEMPLATES[piece].format(x="arg_x", y="arg_y"), read="duckdb", write=dialect)[0]
    return written.replace("arg_x", "{x}").replace("arg_y", "{y}")


def all_of(*conditions: str | None) -> str:
    return " AND ".join(f"({condition})" for condition in conditions if condition) or "1 = 1"


def count_if(*conditions: str | None) -> str:
    return f"COUNT(CASE WHEN {all_of(*conditions)} THEN 1 END)" if any(conditions) else "COUNT(*)"


def only_if(expression: str, *conditions: str | None) -> str:
    return f"CASE WHEN {all_of(*conditions)} THEN {expression} END" if any(conditions) else expression
