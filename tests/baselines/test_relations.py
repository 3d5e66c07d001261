"""The searches for relations, on generated numbers: what they find, and that chance gives them nothing."""

from decimal import Decimal

import numpy as np
import pytest

from ebbline_baselines.relations.dependencies import find_dependencies, find_grains
from ebbline_baselines.relations.durations import find_durations
from ebbline_baselines.relations.flags import NullFlag, find_flags
from ebbline_baselines.relations.formulas import find_formulas
from ebbline_baselines.relations.orders import find_orders
from ebbline_baselines.relations.sample import SampledColumn
from ebbline_baselines.relations.ties import TotalsIndex, fit_tie, follows_from

ROWS = 600


def columns(kind="number", **values):
    return [SampledColumn(name, kind, np.array(each, dtype=float)) for name, each in values.items()]


def inputs(seed, rows=ROWS):
    draw = np.random.default_rng(seed)
    return {
        "a": draw.lognormal(3, 1, rows).round(2),
        "b": draw.integers(0, 9, rows).astype(float),
        "c": draw.uniform(1, 50, rows).round(2),
        "r": draw.choice([0, 0.05, 0.1, 0.25], rows),
    }


FORMULAS = {
    "a sum": (lambda a, c, **_: a + c, "ac", "0.001"),
    "three terms": (lambda a, b, c, **_: a + b - c, "abc", "0.001"),
    "a rounded share": (lambda a, **_: (0.175 * a).round(2), "a", "0.01"),
    "a truncated share": (lambda a, **_: np.floor(19 * a) / 100, "a", "0.02"),
    "a rounded division": (lambda a, **_: (a / 1.19).round(2), "a", "0.01"),
    "a fee": (lambda a, **_: (0.029 * a + 0.3).round(2), "a", "0.01"),
    "a product": (lambda a, b, **_: a * b, "ab", "0.001"),
    "a quotient with zero divisors": (lambda a, b, **_: 60 * a / np.where(b, b, np.nan), "ab", "0.00001"),
    "a rounded quotient": (lambda a, c, **_: (a / c).round(3), "ac", "0.001"),
    "a discount": (lambda a, b, r, **_: (a * b * (1 - r)).round(2), "abr", "0.01"),
    "a product and a term": (lambda a, b, c, **_: a * b + c, "abc", "0.001"),
}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_is_found_to_its_rounding_among_nulls(name, seed):
    compute, used, tolerance = FORMULAS[name]
    given = inputs(seed)
    given["c"][::7] = np.nan
    (formula,) = find_formulas(columns(**given, result=compute(**given)))
    assert {column.name for column in formula.columns} == {*used, "result"}
    assert (formula.column.name, formula.tolerance) == ("result", Decimal(tolerance))
    unseen = inputs(seed + 10)
    factors = {column.name: column for column in columns(**unseen)}
    terms = [t._replace(factors=[f._replace(column=factors[f.column.name]) for f in t.factors]) for t in formula.terms]
    errors = np.abs(sum(term.values(ROWS) for term in terms) - compute(**unseen))
    assert np.nanmax(errors) <= formula.tolerance


def test_no_formula_follows_from_the_others():
    given = inputs(1)
    net = given["a"] * given["b"]
    tax = (0.2 * net).round(2)
    found = find_formulas(columns(**given, net=net, tax=tax, total=net + tax, cents=100 * (net + tax)))
    assert sorted(formula.column.name for formula in found) == ["cents", "net", "tax", "total"]


def test_a_formula_is_found_among_three_hundred_columns():
    draw = np.random.default_rng(1)
    given = {f"c{n}": draw.lognormal(3, 1, ROWS).round(2) for n in range(300)}
    given["c200"] = given["c7"] * given["c250"]
    given["c100"] = given["c3"] - given["c299"]
    found = [{column.name for column in formula.columns} for formula in find_formulas(columns(**given))]
    assert found == [{"c100", "c3", "c299"}, {"c200", "c7", "c250"}]


@pytest.mark.parametrize("rows", [0, 1, 5, 12, 40, ROWS])
def test_unrelated_sparse_and_nearly_equal_columns_have_no_relation(rows):
    for seed in range(8):
        draw, given = np.random.default_rng(seed), inputs(seed, rows)
        given |= {f"rare{n}": (draw.random(rows) < 0.01) * draw.integers(1, 3, rows) for n in range(3)}
        given |= {"empty": np.full(rows, np.nan), "constant": np.ones(rows), "large": draw.uniform(1e4, 2e4, rows)}
        given |= {"near": (given["a"] * draw.normal(1, 0.01, rows)).round(2)}
        labels = columns("label", **{f"l{n}": draw.integers(0, 3**n + 1, rows) for n in range(6)})
        flags = columns("flag", flag=draw.random(rows) < 0.3)
        sample, periods = [*columns(**given), *labels, *flags], np.arange(rows) // 50.0
        assert (find_formulas(sample), find_orders(sample), list(find_flags(sample))) == ([], [], [])
        assert find_dependencies(sample, periods) == []


def test_a_limit_is_an_order_and_a_habit_is_not():
    draw = np.random.default_rng(1)
    flights = draw.integers(20, 400, ROWS)
    limits = {"cancellations": draw.integers(0, flights + 1), "flights": flights}
    far = {"clicks": draw.binomial(views := draw.lognormal(7, 2, ROWS).astype(int) + 200, 0.1), "views": views}
    ratios = draw.normal(0.7, 0.1, ROWS)
    habit = {"casual": flights * ratios / ratios.max() * 0.99, "registered": flights}
    assert [len(find_orders(columns(**each))) for each in (limits, far, habit)] == [1, 1, 0]


def test_an_order_that_follows_from_two_others_is_left_out_unless_the_middle_has_nulls():
    draw = np.random.default_rng(1)
    placed = draw.uniform(0, 1000, ROWS)
    paid = placed + draw.uniform(0, 10, ROWS)
    times = {"placed": placed, "paid": paid, "shipped": paid + draw.uniform(0, 10, ROWS)}
    assert [(a.name, b.name) for a, b in find_orders(columns("time", **times))] == [
        ("placed", "paid"),
        ("paid", "shipped"),
    ]
    paid[::9] = np.nan
    assert len(find_orders(columns("time", **times))) == 3


def test_a_flag_follows_a_threshold_or_a_null():
    delay = np.random.default_rng(1).integers(0, 40, ROWS).astype(float)
    delay[::10] = np.nan
    flags = columns("flag", on_time=np.where(np.isnan(delay), np.nan, delay <= 15), cancelled=np.isnan(delay))
    threshold, null = find_flags([*flags, *columns(delay=delay)])
    assert threshold[2:] == (15, 16, True)
    assert isinstance(null, NullFlag)
    assert null.is_set_if_null


def test_the_least_key_decides_a_column_even_with_a_few_exceptions():
    draw = np.random.default_rng(1)
    customer, origin, dest = draw.integers(0, 90, ROWS), draw.integers(0, 3, ROWS), draw.integers(0, 9, ROWS)
    currency = customer % 6 // 2
    currency[:3] = 2 - currency[:3]
    labels = columns("label", customer=customer, country=customer % 6, currency=currency, origin=origin, dest=dest)
    found = find_dependencies([*labels, *columns(distance=origin * 17 + dest * 100)], np.zeros(ROWS))
    assert {each.decided.name: [column.name for column in each.deciding] for each in found} == {
        "currency": ["country"],
        "country": ["customer"],
        "distance": ["origin", "dest"],
    }


def test_a_grain_is_not_a_column_that_is_unique_by_chance():
    rows, draw = np.arange(ROWS), np.random.default_rng(1)
    labels = columns("label", shop=rows % 4, category=rows // 4 % 5, note=draw.integers(0, 10**9, ROWS))
    assert [[column.name for column in grain] for grain in find_grains(labels, rows // 20)] == [["shop", "category"]]


def test_a_tie_is_exact_or_steady_and_never_a_shared_weekly_pattern():
    draw = np.random.default_rng(1)
    week = np.tile([1000.0, 1100, 1050, 1000, 900, 300, 250], 6)
    orders, other = (draw.normal(week, week / 20).round() for _ in range(2))
    kept = draw.binomial(orders.astype(int), 0.89).astype(float)
    assert list(TotalsIndex([other, week, orders / 100]).closest([orders])) == [[2]]
    assert fit_tie(orders / 100, orders, 7, False, False) == (Decimal("0.01"), 0)
    assert fit_tie(kept, orders, 7, True, True).ratio == pytest.approx(Decimal("0.89"), abs=Decimal("0.011"))
    for here, there in ((kept, orders), (other, orders), (week, week), (orders[:9], orders[:9])):
        assert fit_tie(here, there, 7, False, True) is None
    assert follows_from(orders - kept, [orders, kept])
    assert not follows_from(other, [orders, kept])


def test_a_label_may_decide_a_rate():
    given = inputs(1)
    country = np.arange(ROWS) % 3
    tax = (given["a"] * np.array([0.19, 0, 0.055])[country]).round(2)
    numbers = columns(**given, tax=tax, total=given["a"] + tax)
    _, formula = find_formulas([*numbers, *columns("label", other=given["b"], country=country)])
    assert formula.terms[0].factors[1].rates == ((0, Decimal("0.19")), (1, 0), (2, Decimal("0.055")))


def test_a_quotient_is_found_beside_columns_that_are_nearly_alike():
    given = inputs(1)
    cost, fee = given["a"], (given["a"] * (0.08 + given["b"] % 2 / 25)).round(2)
    found = find_formulas(
        columns(cost=cost, fee=fee, total=cost + fee, won=given["c"], ratio=given["c"] / (cost + fee))
    )
    assert [{column.name for column in formula.columns} for formula in found][-1] == {"ratio", "won", "total"}


def test_a_duration_is_found_in_its_unit():
    draw = np.random.default_rng(1)
    start, nights = draw.integers(0, 90, ROWS) * 86_400e6, draw.integers(1, 9, ROWS)
    paid = start + draw.uniform(0, 1e10, ROWS)
    times = columns("time", start=start, end=start + nights * 86_400e6, paid=paid)
    numbers = columns(nights=nights, minutes=(paid - start) // 60e6, zeros=np.zeros(ROWS), **inputs(1))
    found = [
        (each.column.name, each.end.name, each.unit, each.tolerance) for each in find_durations([*times, *numbers])
    ]
    assert found == [("nights", "end", 86_400, 0), ("minutes", "paid", 60, Decimal("1.1"))]
