"""An open incident keeps quiet only about more of the same."""

import pytest

from ebbline_router.findings import Fault
from ebbline_router.news import unseen
from tests.router.timeline import Timeline

RAISED = ["pager raised orders"]


def rows(value, expected=1000, shop=""):
    return Fault(shop, "high" if value > expected else "low", value, expected, learned=True, empty=not value)


@pytest.mark.parametrize(
    ("seen", "fault", "is_news"),
    [
        (rows(700), rows(650), False),
        (rows(700), rows(800), False),
        (rows(700), rows(440), False),
        (rows(700), rows(420), True),
        (rows(700), rows(1400), True),
        (rows(300), rows(0), True),
        (rows(0), rows(0), False),
        (rows(100), rows(60), False),
        (rows(100), rows(50), True),
        (rows(700), rows(7000, expected=10_000), False),
        (rows(700, shop="a"), rows(700, shop="b"), True),
        (Fault("", "stale"), Fault("", "stale"), False),
        (rows(700), Fault("", "timeout", failing=False), False),
        (rows(700), Fault("", "no_rows", empty=True, failing=False), True),
    ],
)
def test_news_is_another_slice_or_side_twice_as_far_or_empty(seen, fault, is_news):
    assert unseen([seen], [fault]) == [fault] * is_news


@pytest.mark.parametrize(("value", "sent"), [(40, []), (32, []), (30, RAISED), (0, RAISED), (300, RAISED)])
def test_an_acknowledgement_covers_a_failure_up_to_about_twice_its_size(value, sent):
    timeline = Timeline()
    timeline.day(40)
    assert timeline.acknowledge() == ["pager acknowledged orders"]
    assert timeline.day(value) == sent
    assert timeline.incidents[1].status == ("open" if sent else "acknowledged")


def test_creeping_is_measured_from_what_the_owner_was_sent():
    timeline = Timeline()
    timeline.day(40)
    assert [timeline.day(value) for value in (36, 32, 28)] == [[], [], RAISED]


@pytest.mark.parametrize(("days_between", "sent"), [(2, []), (3, RAISED)])
def test_a_fault_that_has_ended_is_news_when_it_comes_back(days_between, sent):
    timeline = Timeline()
    for value in (40, *[300] * days_between):
        timeline.day(value)
    assert timeline.day(40) == sent


def test_news_leaves_a_verdict_with_the_snapshots_that_it_was_given_on():
    timeline = Timeline()
    timeline.day(40)
    timeline.judge("false-alarm")
    assert timeline.day(0) == RAISED
    incident = timeline.incidents[1]
    assert incident.verdict is None
    assert [incident.verdict_on(occurrence) for occurrence in incident.occurrences] == ["false-alarm", None]


@pytest.mark.parametrize(
    ("verdict", "value", "sent"),
    [
        (None, 13, []),
        (None, 0, ["pager opened orders"]),
        ("expected", 18, []),
        ("expected", 13, ["pager opened orders"]),
    ],
)
def test_a_bad_day_of_a_closed_incident_pages_again_only_when_it_gets_worse(verdict, value, sent):
    timeline = Timeline()
    timeline.day(20)
    timeline.judge(verdict)
    timeline.day(60)
    timeline.find(value, back=1)
    assert timeline.route() == sent
