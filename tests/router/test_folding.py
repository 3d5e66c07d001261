"""A failure is folded only under a cause that could have made it, and whatever stays bad pages in the end."""

import pytest

from ebbline_router.damage import DatedDamage, could_cause
from ebbline_router.incidents import Notice
from ebbline_router.routing_input import MayWaitFor
from tests.router.timeline import DAY, HOUR, MINUTE, START, Timeline

PARENT, CHILD = "pager opened orders", "pager opened revenue"


def dated(kind, days_ago=0, lasted=0, whole=False, **damage):
    start = START - days_ago * DAY
    return DatedDamage({"kind": kind, **damage}, start, start + DAY, whole, start + DAY - lasted * DAY)


@pytest.mark.parametrize(
    ("cause", "effect", "fits"),
    [
        (dated("absent"), dated("lower", size=0.9), True),
        (dated("absent"), dated("higher", size=97), False),
        (dated("absent", days_ago=1), dated("absent", size=1), False),
        (dated("absent", whole=True), dated("absent", days_ago=2, size=1), True),
        (dated("fewer", size=0.3), dated("fewer", size=0.5), True),
        (dated("fewer", size=0.3), dated("fewer", size=0.52), False),
        (dated("fewer", size=0.5), dated("absent", size=1), False),
        (dated("fewer", size=0.8), dated("absent", size=1), True),
        (dated("more", size=1), dated("fewer", size=0.5), False),
        (dated("higher", size=99, column="amount"), dated("higher", size=97, column="revenue"), True),
        (dated("higher", size=0.2), dated("higher", size=97), False),
        (dated("flaw", size=0.001, rows=1, column="a"), dated("flaw", size=0.1, rows=1, column="a"), True),
        (dated("flaw", size=0.3, rows=90, column="a"), dated("flaw", size=0.3, rows=90, column="renamed"), True),
        (dated("flaw", size=0.3, rows=90, column="a"), dated("flaw", size=0.1, rows=30, column="b"), False),
        (dated("flaw", size=0.3), dated("fewer", size=0.3), True),
        (dated("flaw", size=0.3, lasted=5), dated("fewer", size=0.3), False),
        (dated("fewer", size=0.3, slices=['{"c": "NL"}']), dated("fewer", size=0.3, slices=['{"c": "DE"}']), False),
        (dated("fewer", size=0.3, slices=['{"c": "NL"}']), dated("fewer", size=0.3), True),
        (dated("unmeasured"), dated("absent", size=1), False),
    ],
)
def test_a_cause_must_fit_in_period_kind_and_size(cause, effect, fits):
    assert could_cause(cause, effect, effect.start) == fits


def folded():
    timeline = Timeline()
    assert timeline.day(orders=40, revenue=40) == [PARENT]
    assert (timeline.incidents[2].notice, timeline.incidents[2].cause_id) == (Notice.FOLDED, 1)
    return timeline


def test_a_child_pages_when_its_parent_recovers_and_it_does_not():
    timeline = folded()
    timeline.acknowledge(2)
    assert timeline.day(orders=60, revenue=40) == ["pager resolved orders", CHILD]
    assert (timeline.incidents[2].cause_id, timeline.incidents[2].status) == (None, "open")


@pytest.mark.parametrize(("value", "sent"), [(60, []), (40, [CHILD])])
def test_a_child_gets_a_second_look_after_its_parent_is_repaired(value, sent):
    timeline = folded()
    timeline.now += HOUR
    timeline.find(60)
    assert timeline.route() == ["pager resolved orders"]
    timeline.now += MINUTE
    timeline.find(value, "revenue")
    assert timeline.route() == sent


def test_a_child_whose_second_look_never_comes_pages_at_the_deadline():
    timeline = folded()
    timeline.now += HOUR
    timeline.find(60)
    timeline.route()
    assert [timeline.route(after=MINUTE), timeline.route(after=MINUTE)] == [[], [CHILD]]


def test_a_folded_child_that_gets_much_worse_pages():
    timeline = folded()
    assert [timeline.day(orders=40, revenue=40), timeline.day(orders=40, revenue=5)] == [[], [CHILD]]


def test_a_child_that_closed_on_a_bad_day_pages_once_its_parents_day_is_repaired():
    timeline = folded()
    assert timeline.day(orders=60, revenue=60) == ["pager resolved orders"]
    timeline.find(60, back=1)
    timeline.find(40, "revenue", back=1)
    assert timeline.route() == [CHILD, "pager resolved revenue"]


@pytest.mark.parametrize("verdict", ["false-alarm", "expected"])
def test_a_cause_that_was_found_right_explains_nothing_more(verdict):
    timeline = folded()
    assert CHILD not in timeline.judge(verdict, 2) + timeline.judge(verdict, 1)
    assert timeline.day(orders=40, revenue=40) == [CHILD]


def test_a_cause_of_another_kind_hides_nothing():
    assert Timeline().day(orders=40, revenue=900) == [PARENT, CHILD]


def test_a_less_severe_cause_hides_nothing():
    timeline = Timeline()
    timeline.find(40, severity="warn")
    timeline.find(40, "revenue")
    assert timeline.route() == ["chat opened orders", CHILD]


def test_a_silenced_cause_hides_nothing():
    timeline = Timeline()
    timeline.silence(2 * DAY, "orders")
    assert timeline.day(orders=40, revenue=40) == [CHILD]


def test_a_cause_that_is_not_delivered_delays_a_page_only_until_the_deadline():
    timeline = Timeline()
    timeline.down = {"pager"}
    assert timeline.day(orders=40, revenue=40) == [PARENT]
    assert [timeline.route(after=MINUTE), timeline.route(after=MINUTE)] == [[], [CHILD]]


@pytest.mark.parametrize(("severity", "minutes", "sent"), [("critical", 2, CHILD), ("warn", 15, "chat opened revenue")])
def test_a_stalled_parent_delays_a_page_only_until_the_deadline(severity, minutes, sent):
    timeline = Timeline()
    timeline.find(40, "revenue", severity=severity)
    assert timeline.route(after=minutes * MINUTE - MINUTE / 60, unjudged=["orders"]) == []
    assert timeline.route(after=MINUTE / 60, unjudged=["orders"]) == [sent]


def test_a_command_that_is_about_to_end_waits_for_no_parent():
    timeline = Timeline()
    timeline.find(40, "revenue")
    assert timeline.route(unjudged=["orders"], may_wait_for=MayWaitFor.CAUSE_BEING_SENT) == [CHILD]


def test_a_cause_that_had_closed_hides_no_later_failure_that_was_repaired_before_it_was_routed():
    timeline = Timeline()
    assert timeline.day(orders=40) == [PARENT]
    for value, dataset in [(60, "orders"), (40, "revenue"), (60, "revenue")]:
        timeline.now += MINUTE
        timeline.find(value, dataset)
    assert timeline.route() == ["pager resolved orders", CHILD, "pager resolved revenue"]


def test_an_open_cause_hides_no_failure_that_was_repaired_before_it_was_routed():
    timeline = Timeline()
    assert timeline.day(orders=40) == [PARENT]
    timeline.find(900, "revenue")
    timeline.find(60, "revenue")
    assert timeline.route() == [CHILD, "pager resolved revenue"]
