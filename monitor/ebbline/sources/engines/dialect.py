"""The few pieces of SQL that differ between engines. Everything else is written once, in standard SQL."""

# ruff: noqa: B019  (A dialect lives as long as the process, so a cache on its methods holds nothing back.)
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import sqlglot
from sqlglot import exp

from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.columns import Column

# An engine states only the pieces that it writes otherwise. An empty piece is one that it lacks.
PIECES = {
    "micros": "EPOCH_US({x})",
    "remainder": "({x}) % {y}",
    "tuple": "{x}",  # the list {x}, as a subquery gives it to IN
    "member": "({x}).{y}",  # of a struct
    "json_member": "",  # as text, of the JSON {x} at the path {y}, such as '$."a"."b"'
    "json_key": '."{x}"',  # a step of such a path, where the key is no plain name
    "decimal": "CAST({x} AS DECIMAL(38, 9))",
    "times": "{x} * {y}.0",  # a large whole number {y}, with no overflow
    "divide": "({x}) // {y}",
    "text": "CAST({x} AS TEXT)",
    "exact": "{x}",  # text compared byte by byte
    "uncollated": "{x}",  # the same, even if its column was declared with a collation that ignores case
    "timestamp": "TRY_CAST({x} AS TIMESTAMPTZ)",
    "integer": "CAST({x} AS BIGINT)",
    "flag": "CASE WHEN {x} THEN 1 WHEN NOT {x} THEN 0 END",
    "whole": "CAST(ROUND({x}) AS DECIMAL(38, 0))",
    "finite": "ISFINITE({x})",
    "matches": "REGEXP_FULL_MATCH({x}, {y})",
    "join": "{x} || {y}",
    "hash": "CAST('0x' || SUBSTRING(MD5({x}), 1, 12) AS BIGINT)",
    "random": "RANDOM()",
    "log": "LOG10(ABS(CAST({x} AS DOUBLE PRECISION)))",
    "length": "LENGTH({x})",  # in characters
    "bytes": "OCTET_LENGTH({x})",
    "code": "ASCII({x})",  # of the first character
    "last": "RIGHT({x}, 1)",
    "shared": "WITH {x} AS ({y})",  # rows that several parts of a query read
    "sample": "",  # {y} percent of the table {x}
    "scatter": "",  # a whole number that is spread evenly, and the same for rows with the same cells {x}
    "qualify": "",  # a filter on a window, where a sort finds repeated whole numbers sooner than a grouping does
    "same": "",  # {x} equals {y}, or both are null, where a full join on that is the quickest way to pair rows
    "count_whole": "",  # the distinct values of the whole number {x}, whose lowest and highest are the list {y}
    "smallest": "",  # a list of the {y} smallest values of {x}
    "text_micros": "",  # of the ISO text {x} in the zone {y}, where the engine has no type for times
    "text_moment": "",  # the same, as a person would compare it there
}
HASH_SPACE = 16**12
_SQLGLOT_NAMES = {
    "awsathena": "athena", "glue": "spark", "mariadb": "mysql", "mssql": "tsql", "postgresql": "postgres",
    "sqlserver": "tsql",
}  # fmt: skip
_EXPRESSIONS = (exp.Condition, exp.Query, exp.Filter, exp.WithinGroup, exp.AtTimeZone, exp.Interval)
_READS_CLOCK = re.compile(
    r"(?i)\b(now|today|yesterday|tomorrow|current_\w+|cur(date|time)|sys(date|time)\w*|localtime\w*)\b|\(\s*\)"
)


@dataclass(frozen=True, eq=False)
class Dialect:
    """An engine's SQL. Calling it gives a piece in brackets, and `clause` gives it bare."""

    name: str  # as sqlglot knows it
    pieces: Mapping[str, str]
    utc_suffix: str = ""  # marks a literal time as UTC
    reads_offsets: bool = True  # in text that is cast to a time
    json_root: str = "$"  # with which a path begins
    lists_json_keys: bool = False  # as arguments, where others take one path
    fails_on_bad_json: bool = False  # where others give null for a member of a text that is no JSON
    joins_not_exists: bool = False  # where NOT IN would compare every row with every other
    has_exact_decimals: bool = True  # where others keep a column that is declared decimal as floats
    refuses_text_sums: bool = False  # where others take text as a number, or say so themselves

    def has(self, piece: str) -> bool:
        return bool(self.pieces.get(piece, PIECES[piece]))

    def clause(self, piece: str, x: object = "", y: object = "") -> str:
        if not self.has(piece):
            message = f"This engine has no {piece.replace('_', ' ')} function, which the check needs."
            raise Unmeasurable("not_supported", message)
        # The NUL keeps a "{y}" or an "{x}" inside an argument from being filled in.
        return self.pieces.get(piece, PIECES[piece]).replace("{x}", "\0").replace("{y}", str(y)).replace("\0", str(x))

    def __call__(self, piece: str, x: object = "", y: object = "") -> str:
        return f"({self.clause(piece, x, y)})"

    @lru_cache(maxsize=16384)
    def quote(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def literal(self, value: object) -> str:
        if isinstance(value, bool):
            return exp.Boolean(this=value).sql(self.name)
        if isinstance(value, int | Decimal):
            return f"{Decimal(value):f}"
        return self._text_literal(str(value))

    @lru_cache(maxsize=4096)
    def _text_literal(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.name)

    def moment(self, column: Column, written: str) -> str:
        """Write a time as a literal that the column can be compared with. For a zoned column the default is UTC."""
        if column.type.moment != "{x}":
            written = written.replace("T", " ") if column.kind == "timestamp" else written[:10]
            if column.kind == "timestamp" and len(written) == 10:
                written += " 00:00:00"
        has_zone = re.search(r":\d\d(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?)$", written)
        if column.zoned and len(written) > 10 and not has_zone:
            written += self.utc_suffix
        return column.type.moment.replace("{x}", self.literal(written))

    @lru_cache(maxsize=4096)
    def parse(self, text: str) -> exp.Expr:
        """Parse a user's expression or query. The tree is shared, so copy it before changing it."""
        try:
            trees = [tree for tree in sqlglot.parse(text, read=self.name) if tree]
        except sqlglot.errors.SqlglotError as error:
            details = getattr(error, "errors", None)
            cause = details[0]["description"].split(" but got")[0] if details else "unfinished text"
            raise Unmeasurable("invalid_sql", f"The SQL {text!r} cannot be read: {cause}.") from None
        if len(trees) != 1 or not isinstance(trees[0], _EXPRESSIONS):
            raise Unmeasurable("invalid_sql", f"The SQL {text!r} must be a single expression.")
        return trees[0]

    @lru_cache(maxsize=4096)
    def columns_in(self, text: str) -> list[str]:
        """Return the columns that a user's SQL reads outside any subquery."""
        nodes = self.parse(text).find_all(exp.Column)
        return list(dict.fromkeys(node.name for node in nodes if not node.find_ancestor(exp.Select, exp.Lambda)))

    def names_in(self, text: str) -> list[str]:
        """Return the columns that a user's SQL reads, in subqueries too."""
        return [node.name for node in self.parse(text).find_all(exp.Column)]

    def embed(self, text: str) -> str:
        """Bracket a user's SQL, so that it is safe inside a larger statement."""
        body = text.strip().rstrip(";")
        return f"({body}\n)" if "--" in body or "#" in body else f"({body})"


ANY_DIALECT = Dialect("", {})


def sqlglot_name(stated: str | None) -> str:
    """Return sqlglot's name for the dialect that another tool states, or "" if it has none."""
    name = (stated or "").lower()
    name = _SQLGLOT_NAMES.get(name, name)
    return name if sqlglot.Dialect.get(name) else ""


def is_steady(text: str) -> bool:
    """Say whether an expression surely reads only its row: no clock, no other table and no user's function."""
    tree = _if_deterministic(text)
    return tree is not None and not tree.find(exp.Select)


def reads_only(query: str, table: str) -> bool:
    """Say whether a query surely reads only this table."""
    tree = _if_deterministic(query)
    return tree is not None and all(node.name == table for node in tree.find_all(exp.Table))


def _if_deterministic(text: str) -> exp.Expr | None:
    try:
        tree = ANY_DIALECT.parse(text)
    except Unmeasurable:
        return None
    return None if tree.find(exp.Anonymous, exp.Rand) or _READS_CLOCK.search(text) else tree


def stored_tables(query: exp.Expr) -> list[exp.Table]:
    """Return the tables that a statement or a part of one names, without its CTEs and the functions that give rows."""
    ctes = {cte.alias.lower() for cte in query.root().find_all(exp.CTE)}
    tables = (table for table in query.find_all(exp.Table) if isinstance(table.this, exp.Identifier))
    return [table for table in tables if table.db or table.name.lower() not in ctes]


def all_of(*conditions: str | None) -> str:
    return " AND ".join(f"({condition})" for condition in conditions if condition) or "1 = 1"


def count_if(*conditions: str | None) -> str:
    return f"COUNT(CASE WHEN {all_of(*conditions)} THEN 1 END)" if any(conditions) else "COUNT(*)"


def only_if(expression: str, *conditions: str | None) -> str:
    return f"CASE WHEN {all_of(*conditions)} THEN {expression} END" if any(conditions) else expression
