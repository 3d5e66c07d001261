"""The search for the segments in which a change sits."""

from itertools import product

import numpy as np
import pytest

from ebbline_baselines.segments.search import find_segments
from ebbline_baselines.segments.terms import HOURS, UNNAMED, Breakdown, CellTotal

SHARES = {
    "country": {"NL": 0.2, "DE": 0.3, "FR": 0.2, "BE": 0.1, "AT": 0.1, UNNAMED: 0.1},
    "platform": {"web": 0.5, "ios": 0.3, "tv": 0.2},
    "plan": {"free": 0.6, "paid": 0.4},
    HOURS: dict.fromkeys(range(24), 1 / 24),
}
NL, DE, BE = ({"country": name} for name in ("NL", "DE", "BE"))
PLACES = {
    "one value": [NL],
    "two values": [NL, DE],
    "three values": [NL, DE, BE],
    "two columns": [NL | {"platform": "web"}],
    "three columns": [DE | {"platform": "ios", "plan": "paid"}],
    "two that share a value": [NL | {"platform": "web"}, DE | {"platform": "web"}],
    "hours": [{HOURS: (3, 8)}],
    "hours of a country": [DE | {HOURS: (10, 17)}],
}


def is_in(cell, place):
    values = dict(zip(SHARES, cell, strict=True))
    return all(v[0] <= values[n] <= v[1] if n == HOURS else values[n] == v for n, v in place.items())


def period(kind, draw, places=()):
    """Where `places` are, rows are lost, amounts are in cents, rows are bad, or a rate or a mean is higher."""
    totals = {}
    for parts in product(*(shares.items() for shares in SHARES.values())):
        cell = tuple(value for value, _ in parts)
        rows = draw.poisson(40_000 * np.prod([share for _, share in parts]))
        is_hit = any(is_in(cell, place) for place in places)
        if kind == "rows":
            rows = total = rows * (not is_hit)
        elif kind == "sum":
            total = draw.gamma(rows, 20) * (100 if is_hit else 1)
        elif kind == "mean":
            total = rows * (is_hit - 2) + draw.normal(0, np.sqrt(rows))
        else:
            total = draw.binomial(rows, 0.5 if is_hit else 0.02 * (kind == "ratio"))
        totals[cell] = CellTotal(rows, total)
    return totals


def search(kind, places):
    draw = np.random.default_rng(1)
    before = [] if kind == "share" else [period(kind, draw) for _ in range(4)]
    return find_segments(kind, Breakdown(list(SHARES), period(kind, draw, places), before))


@pytest.mark.parametrize("kind", ["rows", "sum", "share", "ratio", "mean"])
@pytest.mark.parametrize("places", PLACES.values(), ids=PLACES)
def test_each_place_of_a_change_is_named_exactly(kind, places):
    segments = search(kind, places).segments
    assert {frozenset(each.values.items()) for each in segments} == {frozenset(place.items()) for place in places}
    assert sum(each.explains for each in segments) > 0.75


@pytest.mark.parametrize("kind", ["sum", "share", "ratio", "mean"])
def test_a_change_in_all_rows_is_even(kind):
    assert search(kind, [{}])[1:3] == ([], True)


def test_values_that_may_not_be_named_are_not():
    assert search("share", [{"country": UNNAMED}])[1:3] == ([], False)


def test_a_total_that_triples_is_not_placed_in_all_hours_but_a_quiet_one():
    usual = {(hour,): CellTotal(10, 400) for hour in range(24)}
    now = {(hour,): CellTotal(10, 1200) if hour else CellTotal(3, 380) for hour in range(24)}
    assert find_segments("sum", Breakdown([HOURS], now, [usual] * 4)).segments == []


@pytest.mark.parametrize(("rows", "is_even"), [((600, 400, 200), True), ((2000, 10, 400), False)])
def test_rows_that_are_lost_evenly_or_have_only_moved_have_no_place(rows, is_even):
    now, usual = (
        {(name,): CellTotal(n, n) for name, n in zip("abc", each, strict=True)} for each in (rows, (1200, 800, 400))
    )
    assert find_segments("rows", Breakdown(["market"], now, [usual] * 4))[1:3] == ([], is_even)


@pytest.mark.parametrize("kind", ["sum", "ratio"])
def test_the_noise_of_a_small_table_is_seldom_given_a_place(kind):
    def small(draw):
        columns = [draw.choice(len(shares), 1000, p=list(shares.values())).tolist() for shares in SHARES.values()]
        amounts, totals = draw.lognormal(3, 0.5, 1000), {}
        for cell, amount, is_paid in zip(zip(*columns, strict=True), amounts, draw.random(1000) < 0.95, strict=True):
            weight, total = totals.get(cell, (0, 0))
            totals[cell] = CellTotal(weight + (amount if kind == "ratio" else 1), total + amount * is_paid)
        return totals

    draws = map(np.random.default_rng, range(20))
    breakdowns = (Breakdown(list(SHARES), small(draw), [small(draw) for _ in range(4)]) for draw in draws)
    assert sum(bool(find_segments(kind, breakdown).segments) for breakdown in breakdowns) <= 2
