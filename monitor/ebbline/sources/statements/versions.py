"""Tells a change of SQL from a comment, a new layout, or the date of another run."""

import difflib
import re
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from ebbline.common.words import digest

SqlReporter = Literal["dbt", "catalogue", "openlineage", "posted"]  # The last is an event that came by the API.
OF_JOBS = ("openlineage", "posted")
LEEWAY = timedelta(days=32)  # A run's date may be rounded to its month.
DIFF_CONTEXT = 2  # lines
_OF_A_RUN = re.compile(
    r"(?<![\w-])(?P<id>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b"
    r"|(?<![\d.-])(?P<day>20\d\d-?[01]\d-?[0-3]\d)(?:[T ]\d\d:?\d\d(?::?\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?(?!\d)"
)
_LITERALS = (TokenType.STRING, TokenType.NUMBER)


class Statement(NamedTuple):
    """The SQL that builds a table, with its secrets masked."""

    reporter: SqlReporter
    dialect: str
    written: str  # as its author has it, which may be a template
    compiled: str  # as it runs; empty where a template has not been compiled
    at: datetime  # when it was compiled, or else when it was read
    basis: str = ""  # a digest of the macros and the models that are compiled into it
    is_incremental: bool = False
    schema: str = ""  # in which a view looks for the tables that it names without one


def is_same(old: Statement, new: Statement) -> bool:
    """Say whether two statements differ at most in comments, layout, and what each run fills in."""
    has_same_source = old.basis == new.basis and (
        old.written == new.written or _tokens(old.written, old.dialect) == _tokens(new.written, new.dialect)
    )
    if not (old.compiled and new.compiled):
        return has_same_source
    before, after = as_run_with(old, new), new.compiled
    if before == after or _canonical(before, old.dialect) == _canonical(after, new.dialect):
        return True
    # A first or full build leaves out the incremental branch. A variable changes only values.
    return has_same_source and new.is_incremental and _shape(before, old.dialect) != _shape(after, new.dialect)


def as_run_with(old: Statement, new: Statement) -> str:
    """Return the old compiled SQL with the dates and the id of the new one's run."""
    olds, news = _run_values(old), _run_values(new)
    elapsed = abs(new.at - old.at)
    text = old.compiled
    for place, value in reversed(list(enumerate(olds))):
        fitting = [other for other in news if _may_replace(other, value, elapsed)]
        if len(olds) == len(news):
            fitting = [other for other in fitting if other is news[place]]
        if fitting:
            nearest = min(fitting, key=lambda other: abs(_shift(value, other) - elapsed))
            text = text[: value.start()] + nearest[0] + text[value.end() :]
    return text


def _run_values(statement: Statement) -> list[re.Match[str]]:
    """Return the dates and ids that a run may have filled in. One that the author wrote is part of the SQL."""
    found = _OF_A_RUN.finditer(statement.compiled)
    if statement.reporter in OF_JOBS:  # An event has only what ran.
        return [value for value in found if value["id"] or _day(value)]
    return [value for value in found if value[0] not in statement.written and (value["id"] or _day(value))]


def _day(value: re.Match[str]) -> date | None:
    try:
        return date.fromisoformat(value["day"] or "")
    except ValueError:
        return None


def _shift(old: re.Match[str], new: re.Match[str]) -> timedelta:
    before, after = _day(old), _day(new)
    return after - before if before and after else timedelta(0)


def _may_replace(new: re.Match[str], old: re.Match[str], elapsed: timedelta) -> bool:
    """Say whether two values have one form, and a date has moved about as far as the clock."""
    if old["id"] or new["id"]:
        return bool(old["id"] and new["id"])
    has_same_form = len(old["day"]) == len(new["day"]) and (old[0] == old["day"]) == (new[0] == new["day"])
    return has_same_form and -LEEWAY <= _shift(old, new) <= elapsed + LEEWAY


def query_of(sql: str, dialect: str) -> exp.Query | None:
    """Return the one query in a statement such as CREATE VIEW or INSERT, or None if it cannot be told."""
    try:
        trees = [tree for tree in sqlglot.parse(sql, read=dialect or None) if tree]
    except (SqlglotError, RecursionError):
        return None
    queries = [tree.expression if isinstance(tree, exp.Create | exp.Insert) else tree for tree in trees]
    queries = [query for query in queries if isinstance(query, exp.Query)]
    if len(queries) != 1 or any(isinstance(tree, exp.Update | exp.Merge) for tree in trees):
        return None
    query = queries[0].unnest()
    writes = query.find(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into, exp.Lock)
    return None if writes or not isinstance(query, exp.Query) else query


def _canonical(sql: str, dialect: str) -> object:
    try:
        trees = sqlglot.parse(sql, read=dialect or None)
        return [tree.sql(dialect or None, normalize=True, comments=False) for tree in trees if tree]
    except (SqlglotError, RecursionError):
        return _tokens(sql, dialect)


def _tokens(sql: str, dialect: str) -> list[tuple[TokenType | None, str]]:
    try:
        tokens = sqlglot.tokenize(sql, dialect or None)
    except SqlglotError:
        return [(None, word) for word in sql.split()]
    keeps_case = (TokenType.STRING, TokenType.IDENTIFIER)
    return [(each.token_type, each.text if each.token_type in keeps_case else each.text.lower()) for each in tokens]


def _shape(sql: str, dialect: str) -> list[str]:
    return ["?" if kind in _LITERALS else text for kind, text in _tokens(sql, dialect)]


def text_digest(statement: Statement) -> str:
    """Return a digest by which a statement that is word for word the same is known at once."""
    return digest([statement.reporter, statement.written, statement.compiled, statement.basis])


def diff_of(old: Statement, new: Statement) -> str:
    """Return a unified diff of what the author wrote, or of the compiled SQL if a macro or a variable changed."""
    before, after = old.written, new.written
    if old.compiled and new.compiled and _tokens(before, old.dialect) == _tokens(after, new.dialect):
        before, after = as_run_with(old, new), new.compiled
    elif new.reporter in OF_JOBS:
        before = as_run_with(old, new)
    if new.reporter != "dbt":  # A catalogue gives a view on one line.
        before, after = (_laid_out(text, new.dialect) for text in (before, after))
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=DIFF_CONTEXT)
    return "\n".join(list(lines)[2:])


def _laid_out(sql: str, dialect: str) -> str:
    if "\n" in sql.strip() or not (query := query_of(sql, dialect)):
        return sql
    return query.sql(dialect or None, pretty=True)
