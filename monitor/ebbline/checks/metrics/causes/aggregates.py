"""Takes a user's aggregate apart into totals that add up over segments, where that can be done."""

from typing import NamedTuple

from sqlglot import exp

from ebbline.sources.engines.dialect import Dialect
from ebbline_baselines.segments.terms import AggregateKind

WRAPPERS = exp.Paren | exp.Cast | exp.Round  # that leave a value much as it is
GUARDS = exp.Coalesce | exp.Nullif  # against a null or a zero


class AggregateParts(NamedTuple):
    kind: AggregateKind
    total: str
    weight: str = "COUNT(*)"
    adds_up: bool = True


def parts_of(sql: Dialect, text: str) -> AggregateParts:
    """Return a sum or count, a ratio of two, or else the aggregate itself, to be averaged over the rows."""
    tree, factor = _scaled(sql.parse(text))

    def written(node: exp.Expr, times: float = 1) -> str:
        return f"({node.sql(sql.name, comments=False)})" + ("" if times == 1 else f" * {times:e}")

    if _adds_up(tree):
        return AggregateParts("sum", written(tree, factor))
    if isinstance(tree, exp.Avg) and not isinstance(tree.this, exp.Distinct):
        value = written(tree.this)
        return AggregateParts("ratio", f"SUM({value} * {factor:e})", f"COUNT({value})")
    if isinstance(tree, exp.Div | exp.SafeDivide):
        (total, above), (weight, below) = _scaled(tree.this), _scaled(tree.expression)
        if _adds_up(total) and _adds_up(weight):
            return AggregateParts("ratio", written(total, factor * above / below), written(weight))
    return AggregateParts("sum" if isinstance(tree, exp.Sum | exp.Count) else "mean", sql.embed(text), adds_up=False)


def _scaled(node: exp.Expr) -> tuple[exp.Expr, float]:
    """Return what is inside any wrappers and constant factors, and the product of those."""
    if isinstance(node, WRAPPERS | GUARDS):
        return _scaled(node.this)
    if isinstance(node, exp.Mul | exp.Div) and (constant := _constant(node.expression)):
        inner, factor = _scaled(node.this)
        return inner, factor * constant if isinstance(node, exp.Mul) else factor / constant
    if isinstance(node, exp.Mul) and (constant := _constant(node.this)):
        inner, factor = _scaled(node.expression)
        return inner, factor * constant
    return node, 1.0


def _constant(node: exp.Expr) -> float:
    return float(node.name) if isinstance(node, exp.Literal) and node.is_number else 0.0


def _adds_up(node: exp.Expr) -> bool:
    node, _ = _scaled(node)
    if isinstance(node, exp.Add | exp.Sub):
        return _adds_up(node.this) and _adds_up(node.expression)
    if isinstance(node, exp.Filter):
        return _adds_up(node.this)
    return isinstance(node, exp.Sum | exp.Count | exp.CountIf) and not isinstance(node.this, exp.Distinct)
