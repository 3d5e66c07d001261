"""Writes the formulas, flags and orders that a sample suggests as `valid` checks."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal

from sqlglot import exp

from ebbline.common.personal import is_personal_column
from ebbline.common.words import name_key
from ebbline.config.discovered import Keys
from ebbline.config.discovery.relations.proposals import (
    ProposedRelation,
    has_floats,
    sql_name,
    written_number,
    written_share,
)
from ebbline.config.discovery.relations.sampling import RowSample
from ebbline.sources.table import Table
from ebbline_baselines.relations.durations import TimeBetween, find_durations
from ebbline_baselines.relations.flags import NullFlag, Threshold, find_flags
from ebbline_baselines.relations.formulas import Factor, Formula, Term, find_formulas
from ebbline_baselines.relations.orders import Order, find_orders

UNSIGNED = re.compile(r"(?i)^u\w*int|unsigned")
RULE: Keys = {"type": "valid"}
NULLS_PASS: Keys = {"nullable": True}  # Other checks follow the nulls.


Labels = Callable[[str], dict[float, str]]  # a column's values as SQL, by the numbers that a sample has for them


class _Unquotable(Exception):
    """A formula would have to name a value that may be personal."""


def propose_row_rules(table: Table, sample: RowSample, labels: Labels) -> Iterator[ProposedRelation]:
    formulas = find_formulas(sample.columns)
    # Of more than are kept, those on the most columns guard the most.
    for formula in sorted(formulas, key=lambda formula: len(formula.columns) == 2):
        with suppress(_Unquotable):
            yield _formula(table, formula, labels)
    for duration in find_durations(sample.columns):
        yield _duration(table, duration)
    for rule in find_flags(sample.columns):
        if not is_personal_column(rule.column.name):  # A threshold quotes two of its values.
            keys = RULE | {"sql": _flag_sql(table, rule)} | NULLS_PASS
            yield ProposedRelation(f"{name_key(rule.flag.name)}_formula", "formula", rule.flag.name, keys)
    # One look at a table with no time column cannot show that its numbers keep an order.
    ordered = [column for column in sample.columns if table.dataset.time or column.kind == "time"]
    for order in find_orders(ordered, [formula.columns for formula in formulas]):
        lower, upper = (table.column(column.name) for column in order)
        if lower.temporal or lower.kind == upper.kind:  # A count is no limit to an amount.
            yield _order(table, order)


def _formula(table: Table, formula: Formula, labels: Labels) -> ProposedRelation:
    result = formula.column.name
    is_by_label = any(factor.rates for term in formula.terms for factor in term.factors)
    equals = _rated_sql(table, formula.terms[0], labels) if is_by_label else _sum_sql(table, formula.terms)
    keys = RULE | {"column": result, "equals": equals}
    is_inexact = any(has_floats(table, column.name) for column in formula.columns)
    divides = any(term.over != 1 or any(f.divides or f.rate_of for f in term.factors) for term in formula.terms)
    if formula.is_relative:
        keys["tolerance"] = written_share(formula.tolerance)
    elif formula.is_rounded or is_inexact or divides:
        keys["tolerance"] = written_number(formula.tolerance)
    about = " ".join(sorted(column.name for column in formula.columns))
    return ProposedRelation(f"{name_key(result)}_formula", "formula", about, keys | NULLS_PASS)


def _rated_sql(table: Table, term: Term, labels: Labels) -> str:
    amount, label = term.factors
    values = labels(label.column.name)
    if not all(value in values for value, _ in label.rates):
        raise _Unquotable
    cases = " ".join(sorted(f"WHEN {values[value]} THEN {rate:f}" for value, rate in label.rates))
    return f"{_factor_sql(table, amount)} * CASE {sql_name(table, label.column.name)} {cases} END"


def _duration(table: Table, duration: TimeBetween) -> ProposedRelation:
    start, end = (table.sql.parse(sql_name(table, column.name)).copy() for column in (duration.start, duration.end))
    difference = exp.TimestampDiff if table.sql.name == "mysql" else exp.DateDiff
    equals = difference(this=end, expression=start, unit=exp.var("SECOND" if duration.tolerance else "DAY"))
    name, keys = duration.column.name, {"equals": equals.sql(table.sql.name)}
    if duration.tolerance and duration.unit > 1:
        keys["equals"] += f" / {duration.unit}.0"
    tolerance = {"tolerance": written_number(duration.tolerance)} if duration.tolerance else {}
    rule = RULE | {"column": name, **keys, **tolerance} | NULLS_PASS
    return ProposedRelation(f"{name_key(name)}_formula", "formula", name, rule)


def _sum_sql(table: Table, terms: tuple[Term, ...]) -> str:
    signed = (f"{'-' if term.times < 0 else '+'} {_product_sql(table, term)}" for term in terms)
    return " ".join(signed).removeprefix("+ ")


def _product_sql(table: Table, term: Term) -> str:
    above = [_factor_sql(table, factor) for factor in term.factors if not factor.divides]
    below = [f"NULLIF({_factor_sql(table, factor)}, 0)" for factor in term.factors if factor.divides]
    below += [_with_point(term.over)] if term.over != 1 else []
    whole_numbers = all(table.column(factor.column.name).kind == "integer" for factor in term.factors)
    is_unsigned = any(UNSIGNED.search(table.column(factor.column.name).native) for factor in term.factors)
    # Some engines would drop the remainder, or fail on a result below 0.
    if whole_numbers and (any(factor.divides for factor in term.factors) or (is_unsigned and term.times < 0)):
        above.insert(0, _with_point(abs(term.times)))
    elif abs(term.times) != 1 or not above:
        above.insert(0, f"{abs(term.times):f}")
    return " / ".join([" * ".join(above), *below])


def _with_point(number: Decimal) -> str:
    return f"{number:f}" if number != int(number) else f"{int(number)}.0"


def _factor_sql(table: Table, factor: Factor) -> str:
    name = sql_name(table, factor.column.name)
    if not factor.rate_of:
        return name
    return f"(1 {'+' if factor.rate_of > 0 else '-'} {name}{' / 100.0' if abs(factor.rate_of) > 1 else ''})"


def _flag_sql(table: Table, rule: Threshold | NullFlag) -> str:
    flag, column = (sql_name(table, each.name) for each in (rule.flag, rule.column))
    is_set = flag if table.column(rule.flag.name).kind == "boolean" else f"({flag} = 1)"
    if isinstance(rule, NullFlag):
        return f"{is_set} = ({column} IS {'' if rule.is_set_if_null else 'NOT '}NULL)"
    if rule.column.unit == 1 == rule.starting_at - rule.up_to:
        return f"{is_set} = ({column} {'<=' if rule.is_set_below else '>'} {rule.up_to})"
    below, above = (is_set, f"NOT {is_set}") if rule.is_set_below else (f"NOT {is_set}", is_set)
    return f"CASE WHEN {column} <= {rule.up_to} THEN {below} WHEN {column} >= {rule.starting_at} THEN {above} END"


def _order(table: Table, order: Order) -> ProposedRelation:
    lower, upper = (column.name for column in order)
    name = f"{name_key(lower)}_{'before' if order.lower.kind == 'time' else 'up_to'}_{name_key(upper)}"
    sql = f"{sql_name(table, lower)} <= {sql_name(table, upper)}"
    return ProposedRelation(name, "order", sql, RULE | {"sql": sql} | NULLS_PASS)
