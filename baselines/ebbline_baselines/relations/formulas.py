"""Finds the columns that are computed from others: sums, products and quotients, to their rounding."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ebbline_baselines.relations.dependencies import rows_with_one_key
from ebbline_baselines.relations.linear import find_dependent_sets
from ebbline_baselines.relations.sample import SampledColumn, Values, is_beyond_chance, rounded_up, significant

LEAST_TELLING_ROWS = 3  # that each term decides
ROUNDING_IN_SPREAD = 20  # times the rounding, by which a rounded result must vary
FLOAT_DUST = 1e-6  # relative; single precision has a tenth of it
MOST_DIGITS, MOST_DIGITS_IN_SUMS = 5, 3  # of a constant
MOST_FACTORS = 3
MOST_MIXED, MOST_RATES = 10, 4  # the columns whose products may be terms of a sum, and those tried as a rate
FEW_LABELS, MOST_LABELS, MOST_RATED = 12, 6, 20  # a label's values; the labels, and the numbers, tried for their rates
LEAST_AMOUNTS = 6  # different ones, that show a label's rate
NEARLY_EQUAL = 0.05  # two rows' rates, though their amounts were rounded


class Factor(NamedTuple):
    column: SampledColumn
    divides: bool = False
    rate_of: int = 0  # If it is not 0, the factor is 1 + column / rate_of, as for a tax or a discount.
    rates: tuple[tuple[float, Decimal], ...] = ()  # If there are any, it is the rate that goes with a label's value.

    @property
    def values(self) -> Values:
        if self.rates:
            cases = [self.column.values == label for label, _ in self.rates]
            return np.select(cases, [float(rate) for _, rate in self.rates], np.nan)
        values = 1 + self.column.values / self.rate_of if self.rate_of else self.column.values
        return 1 / np.where(values == 0, np.nan, values) if self.divides else values


class Term(NamedTuple):
    factors: tuple[Factor, ...]
    times: Decimal = Decimal(1)
    over: Decimal = Decimal(1)

    def values(self, rows: int) -> Values:
        start = np.full(rows, float(self.times) / float(self.over))
        return math.prod((factor.values for factor in self.factors), start=start)


class Formula(NamedTuple):
    column: SampledColumn
    terms: tuple[Term, ...]
    tolerance: Decimal
    is_relative: bool = False  # the tolerance is a share of the value
    is_rounded: bool = False  # otherwise the tolerance is only for floats

    @property
    def columns(self) -> set[SampledColumn]:
        return {self.column, *(factor.column for term in self.terms for factor in term.factors)}

    @property
    def digits(self) -> int:
        """The significant digits of its constants."""
        return sum(len(f"{number:f}".strip("-0.")) for term in self.terms for number in (term.times, term.over))


def find_formulas(columns: Sequence[SampledColumn]) -> list[Formula]:
    """Return formulas of which none follows from the others."""
    search = _FormulaSearch([column for column in columns if column.kind == "number" and column.distinct > 1])
    with np.errstate(all="ignore"):
        search.run()
        labels = (
            column for column in columns if column.kind in ("label", "flag") and 1 < column.distinct <= FEW_LABELS
        )
        for label in sorted(labels, key=lambda column: column.distinct)[:MOST_LABELS]:
            search.rates_by(label)
    return search.found


class _FormulaSearch:
    def __init__(self, columns: list[SampledColumn]) -> None:
        self.columns = columns
        self.found: list[Formula] = []

    def run(self) -> None:
        self._sums([(Factor(column),) for column in self.columns])
        multiples = self._multiples()
        columns = [column for column in self.columns if column not in multiples]
        self._products([Factor(column) for column in columns])
        for rate in list(_rates(columns))[: 4 * MOST_RATES]:
            self._products([rate, *(Factor(column) for column in self._unexplained() if column is not rate.column)])
        if len(plain := [Factor(column) for column in self._unexplained(keeps_products=True)]) <= MOST_MIXED:
            self._sums([*((factor,) for factor in plain), *combinations(plain, 2)], with_product=True)

    def rates_by(self, label: SampledColumn) -> None:
        """Find the columns that are a share of another, where a label decides the share, as a country does a tax."""
        first, second = rows_with_one_key([label])
        for base, result in combinations(self.columns[:MOST_RATED], 2):
            ours, theirs = result.values[first] * base.values[second], result.values[second] * base.values[first]
            is_steady = np.sum(np.abs(ours - theirs) > NEARLY_EQUAL * np.abs(ours)) < len(first) / 10
            products = (known.columns for known in self.found if len(known.terms) == 1)
            if is_steady and result in self._unexplained() and not any({base, result} <= each for each in products):
                self._keep_plainest([_fit_rates(result, base, label)])

    def _multiples(self) -> set[SampledColumn]:
        """Return the columns that come down to one other, as a total does whose tax is a share of its net."""
        sources: dict[SampledColumn, SampledColumn] = {}
        for formula in 2 * self.found:
            inputs = {sources.get(column, column) for column in formula.columns - {formula.column}}
            if len(inputs) == 1:
                sources[formula.column] = inputs.pop()
        return set(sources)

    def _unexplained(self, keeps_products: bool = False) -> list[SampledColumn]:
        """Return the columns that no formula gives. A product may stay, so that a sum has it as one term."""

        def is_kept(formula: Formula) -> bool:
            return keeps_products and len(formula.terms) == 1 and len(formula.columns) > 2

        results = {formula.column for formula in self.found if not is_kept(formula)}
        return [column for column in self.columns if column not in results]

    def _keep_plainest(self, formulas: Sequence[Formula | None]) -> bool:
        """Of the ways to write a relation, keep that with the shortest constants. A result usually stands last."""
        holding = sorted(filter(None, formulas), key=lambda formula: -self.columns.index(formula.column))
        if holding and all(holding[0].columns != known.columns for known in self.found):
            self.found.append(min(holding, key=lambda formula: formula.digits))
        return bool(holding)

    def _sums(self, terms: list[tuple[Factor, ...]], with_product: bool = False) -> None:
        def accept(places: list[int]) -> bool:
            members = [terms[place] for place in places]
            products = [member for member in members if len(member) > 1]
            if len(products) != with_product:
                return False
            results = [member for member in members if len(member) == 1 and not any(member[0] in p for p in products)]
            fits = [_fit_sum(result[0].column, [m for m in members if m != result]) for result in results]
            return self._keep_plainest(fits)

        if len(terms) > 1:
            find_dependent_sets([Term(term).values(len(term[0].values)) for term in terms], accept)

    def _products(self, factors: list[Factor]) -> None:
        """A product is a sum of logarithms."""

        def accept(places: list[int]) -> bool:
            members = [factors[place] for place in places]
            if len(members) > MOST_FACTORS + 1 or (factors[0].rate_of and factors[0] not in members):
                return False
            results = [member for member in members if not member.rate_of]
            return self._keep_plainest([_fit_product(r.column, [m for m in members if m != r]) for r in results])

        if len(factors) > 1:
            find_dependent_sets([np.log(np.abs(factor.values)) for factor in factors], accept)


def _rates(columns: list[SampledColumn]) -> Iterator[Factor]:
    """Yield the ways in which columns may be a discount or a surcharge, as a fraction or in percent."""
    for column in sorted(columns, key=lambda column: column.distinct):
        least, most = np.nanmin(column.values), np.nanmax(column.values)
        if least >= 0 and most < 100:
            whole = 1 if most < 1 else 100
            yield from (Factor(column, rate_of=-whole), Factor(column, rate_of=whole))


def _regress(result: Values, inputs: list[Values]) -> Values:
    """Return the least-squares weights of the inputs, and then the intercept."""
    matrix = np.column_stack([*inputs, np.ones(len(result)), result])
    matrix = matrix[np.isfinite(matrix).all(axis=1)]
    scales = np.abs(matrix[:, :-1]).max(axis=0, initial=1e-300)
    return np.asarray(np.linalg.lstsq(matrix[:, :-1] / scales, matrix[:, -1], rcond=None)[0] / scales)


def _fit_sum(result: SampledColumn, inputs: list[tuple[Factor, ...]]) -> Formula | None:
    if len(inputs) == 1 and (multiple := _fit_multiple(result, inputs[0])):
        return multiple
    rows = len(result.values)
    *weights, intercept = _regress(result.values, [Term(factors).values(rows) for factors in inputs])
    for digits in range(1, MOST_DIGITS_IN_SUMS + 1):
        terms = [Term(factors, significant(weight, digits)) for factors, weight in zip(inputs, weights, strict=True)]
        terms.sort(key=lambda term: term.times < 0)
        if formula := _checked(result, terms) or _checked(result, [*terms, Term((), significant(intercept, digits))]):
            return formula
    return None


def _fit_product(result: SampledColumn, inputs: list[Factor]) -> Formula | None:
    logs = [np.log(np.abs(factor.values)) for factor in inputs]
    powers = np.round(_regress(np.log(np.abs(result.values)), logs)[:-1])
    if np.any(np.abs(powers) != 1):
        return None
    factors = (factor._replace(divides=bool(power < 0)) for factor, power in zip(inputs, powers, strict=True))
    return _fit_multiple(result, tuple(sorted(factors, key=lambda factor: (factor.divides, bool(factor.rate_of)))))


def _fit_multiple(result: SampledColumn, factors: tuple[Factor, ...]) -> Formula | None:
    """Find the shortest constant by which to multiply or divide the factors."""
    product = Term(factors).values(len(result.values))
    both = np.isfinite(product) & result.filled
    constant = float(result.values[both] @ product[both] / (product[both] @ product[both]))
    for digits in range(1, MOST_DIGITS + 1) if constant and math.isfinite(constant) else ():
        times = Term(factors, significant(constant, digits))
        over = Term(factors, Decimal(1).copy_sign(times.times), significant(1 / abs(constant), digits))
        if (inverse := significant(1 / float(over.over), MOST_DIGITS_IN_SUMS)) * over.over == 1:
            over = Term(factors, over.times * inverse)
        if formula := _checked(result, [times]) or _checked(result, [over]):
            return formula
    return None


def _fit_rates(result: SampledColumn, base: SampledColumn, label: SampledColumn) -> Formula | None:
    """Find the shortest rate for each value of a label that has enough different amounts to show one."""
    rates = []
    for value in np.unique(label.values[label.filled]):
        rows = (label.values == value) & result.filled & base.filled
        actual, amounts = result.values[rows], base.values[rows]
        if len(np.unique(amounts)) >= LEAST_AMOUNTS:
            fitted = [significant(actual @ amounts / (amounts @ amounts), n) for n in range(1, MOST_DIGITS)]
            errors = [np.abs(actual - float(rate) * amounts).max() for rate in fitted]
            enough = max(1.2 * min(errors), 0.55 * float(result.unit or 0))
            rates.append((value, next(rate for rate, error in zip(fitted, errors, strict=True) if error <= enough)))
    if len({rate for _, rate in rates}) < 2:
        return None
    return _checked(result, [Term((Factor(base), Factor(label, rates=tuple(rates))))])


def _checked(result: SampledColumn, terms: list[Term]) -> Formula | None:
    """Return the formula with its tolerance, if it holds for every row and could not by chance."""
    parts = np.array([term.values(len(result.values)) for term in terms])
    known = np.isfinite(parts).all(axis=0) & result.filled
    actual, parts = result.values[known], parts[:, known]
    if not len(actual) or not (formula := _with_tolerance(result, tuple(terms), actual, parts)):
        return None
    slack = float(formula.tolerance) * (np.abs(actual) if formula.is_relative else 1)
    if np.any((np.abs(parts) > 2 * slack).sum(axis=1) < LEAST_TELLING_ROWS):
        return None
    if formula.is_rounded and np.mean(np.abs(actual - np.median(actual))) < ROUNDING_IN_SPREAD * slack:
        return None
    return formula if is_beyond_chance(actual, parts.sum(axis=0), slack, len(terms)) else None


def _with_tolerance(result: SampledColumn, terms: tuple[Term, ...], actual: Values, parts: Values) -> Formula | None:
    errors, sizes = np.abs(actual - parts.sum(axis=0)), np.abs(parts).sum(axis=0)
    if unit := result.unit:
        steps = errors.max() / float(unit)
        if steps <= 0.01:
            return Formula(result, terms, unit / 10)
        if steps <= 1.55:  # Rounding is off by half a step, and truncating or rounding twice by a whole one.
            return Formula(result, terms, unit if steps <= 0.55 else 2 * unit, is_rounded=True)
    if np.any(errors > FLOAT_DUST * sizes) or not sizes.any():
        return None
    if len(terms) == 1:
        return Formula(result, terms, rounded_up(10 * FLOAT_DUST), is_relative=True)
    return Formula(result, terms, rounded_up(10 * FLOAT_DUST * sizes.max()))
