"""A silence delays a page, and never cancels it."""

import pytest

from ebbline_router.incidents import Notice
from tests.router.timeline import DAY, HOUR, Timeline

OPENED, RESOLVED = "pager opened orders", "pager resolved orders"


def test_what_still_fails_pages_when_the_silence_ends():
    timeline = Timeline()
    timeline.silence(DAY + HOUR)
    assert [timeline.day(40), timeline.route(after=HOUR / 2), timeline.route(after=HOUR / 2)] == [[], [], [OPENED]]


def test_a_silence_on_another_dataset_delays_nothing():
    timeline = Timeline()
    timeline.silence(2 * DAY, "revenue")
    assert timeline.day(40) == [OPENED]


def test_a_maintenance_window_is_a_silence():
    timeline = Timeline()
    timeline.find(40)
    assert [timeline.route(maintenance={"orders": "A vacuum."}), timeline.route()] == [[], [OPENED]]


def test_whoever_got_the_page_gets_the_recovery_even_under_a_silence():
    timeline = Timeline()
    timeline.day(40)
    timeline.silence(9 * DAY)
    assert [timeline.route(), timeline.day(60)] == [[], [RESOLVED]]


@pytest.mark.parametrize(("verdict", "sent"), [(None, ["pager raised orders"]), ("expected", [])])
def test_a_page_is_sent_again_after_a_silence_unless_it_was_accepted(verdict, sent):
    timeline = Timeline(remind_every=HOUR, escalate_after=HOUR, escalate_to=("boss",))
    timeline.day(40)
    timeline.judge(verdict)
    timeline.silence(3 * HOUR)
    assert [timeline.route(after=2 * HOUR), timeline.route(after=HOUR)] == [[], sent]


@pytest.mark.parametrize(
    ("is_repaired", "sent", "notice"), [(True, [], Notice.RECORDED), (False, [OPENED, RESOLVED], Notice.ROUTED)]
)
def test_a_day_that_failed_in_a_silence_pages_after_it_unless_repaired(is_repaired, sent, notice):
    timeline = Timeline()
    timeline.silence(2 * DAY + HOUR)
    timeline.find(40)
    if is_repaired:
        timeline.route()
        timeline.find(60)
        timeline.silences.clear()
    else:
        assert timeline.route() + timeline.day(60) == []
    assert (timeline.route(after=2 * DAY), timeline.incidents[1].notice) == (sent, notice)


def test_a_failure_that_turns_critical_under_a_silence_pages_afterwards_if_its_day_stays_bad():
    timeline = Timeline()
    timeline.day(40, severity="warn")
    timeline.silence(2 * DAY + HOUR)
    assert timeline.day(0) + timeline.day(60) == ["chat resolved orders"]
    assert timeline.route(after=HOUR) == [OPENED, RESOLVED]
