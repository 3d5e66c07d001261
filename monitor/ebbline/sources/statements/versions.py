"""Tells a change of SQL from a comment, a new layout, or the date of another run."""

import difflib
import re
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from ebbline.common.words import digest
from ebbline.sources.statements.run_values import run_values, with_values_of

SqlReporter = Literal["dbt", "catalogue", "openlineage", "posted"]  # The last is an event that came by the API.
DIFF_CONTEXT = 2  # lines
_BRANCH = re.compile(r"\{%-?\s*(?:el)?if\b[^%]*is_incremental\b.*?\{%-?\s*endif", re.DOTALL)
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

    @property
    def template(self) -> str:
        """An event and a catalogue have only what ran, so any date in that may be the run's."""
        return self.written if self.reporter == "dbt" else ""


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
    return has_same_source and new.is_incremental and _is_other_branch(before, after, new)


def _is_other_branch(before: str, after: str, model: Statement) -> bool:
    """Say whether two compilations differ as a full build does from an incremental one. A variable changes values."""
    old, new = (Counter(_words(text, model.dialect)) for text in (before, after))
    differing = set((old - new) + (new - old))
    branch = incremental_branch(model) or (["where", "and"] if model.basis else [])  # It may lie in a macro.
    return not differing.isdisjoint(branch) and not _has_other_values(before, after, model.dialect, branch)


def _has_other_values(before: str, after: str, dialect: str, branch: Collection[str]) -> bool:
    """Say whether a value differs outside the branch, as when a full refresh comes with a changed variable."""
    old, new = _tokens(before, dialect), _tokens(after, dialect)
    for action, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        taken, put = old[old_start:old_end], new[new_start:new_end]
        values = {text for kind, text in (*taken, *put) if kind in _LITERALS}
        words = {text for kind, text in (*taken, *put) if kind not in _LITERALS and text.isidentifier()}
        looks_filled_in = len(taken) == len(put) or bool(values and not words)
        if action != "equal" and looks_filled_in and (values | words).isdisjoint(branch):
            return True
    return False


def incremental_branch(statement: Statement) -> list[str]:
    """Return the tokens of what a template does only in an incremental build, or only in a full one."""
    return [text for block in _BRANCH.findall(statement.written) for _, text in _tokens(block, statement.dialect)]


def as_run_with(old: Statement, new: Statement) -> str:
    """Return the old compiled SQL with the dates and the id of the new one's run."""
    olds, news = (run_values(each.compiled, each.at, each.template) for each in (old, new))
    return with_values_of(old.compiled, olds, news)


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
        # A dialect may write two types alike, and standard SQL two of its functions.
        return [
            tree.sql(each, normalize=True, comments=False) for tree in trees if tree for each in (dialect or None, None)
        ]
    except (SqlglotError, RecursionError):
        return _tokens(sql, dialect)


def _tokens(sql: str, dialect: str) -> list[tuple[TokenType | None, str]]:
    try:
        tokens = sqlglot.tokenize(sql, dialect or None)
    except SqlglotError:
        return [(None, word) for word in sql.split()]
    keeps_case = (TokenType.STRING, TokenType.IDENTIFIER)
    return [(each.token_type, each.text if each.token_type in keeps_case else each.text.lower()) for each in tokens]


def _words(sql: str, dialect: str) -> list[str]:
    return [text for kind, text in _tokens(sql, dialect) if kind not in _LITERALS and text.isidentifier()]


def source_digest(statement: Statement) -> str:
    """Return a digest of what its author wrote, whatever its layout and the target that it is compiled for."""
    return digest([[text for _, text in _tokens(statement.written, statement.dialect)], statement.basis])


def text_digest(statement: Statement) -> str:
    """Return a digest by which a statement that is word for word the same is known at once."""
    return digest([statement.reporter, statement.written, statement.compiled, statement.basis])


def diff_of(old: Statement, new: Statement) -> str:
    """Return a unified diff of what the author wrote, or of the compiled SQL if a macro or a variable changed."""
    before, after = old.written, new.written
    if old.compiled and new.compiled and _tokens(before, old.dialect) == _tokens(after, new.dialect):
        before, after = as_run_with(old, new), new.compiled
    elif not new.template:
        before = as_run_with(old, new)
    if new.reporter != "dbt":  # A catalogue gives a view on one line.
        before, after = (_laid_out(text, new.dialect) for text in (before, after))
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=DIFF_CONTEXT)
    return "\n".join(list(lines)[2:])


def _laid_out(sql: str, dialect: str) -> str:
    if "\n" in sql.strip() or not (query := query_of(sql, dialect)):
        return sql
    return query.sql(dialect or None, pretty=True)
