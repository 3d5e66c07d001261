"""Which alert an incident goes into, and what happens when a channel fails."""

from datetime import timedelta

import pytest

from ebbline_router.incidents import Notice
from ebbline_router.retries import backoff, gives_up, needs_fallback, pause
from ebbline_router.routing_input import ChannelTraits, Routes
from tests.router.timeline import DAY, HOUR, MINUTE, Timeline

OPENED, RAISED, RESOLVED = "pager opened orders", "pager raised orders", "pager resolved orders"


def test_the_checks_of_one_snapshot_share_an_alert_until_the_last_recovers():
    timeline = Timeline()
    timeline.find(40)
    timeline.find(40, check="total")
    assert [timeline.route(), timeline.day(60), timeline.day(60, check="total")] == [[OPENED], [], [RESOLVED]]


def test_info_is_only_recorded():
    timeline = Timeline()
    assert (timeline.day(40, severity="info"), timeline.incidents[1].notice) == ([], Notice.RECORDED)


def test_an_owner_without_a_channel_is_paged_once_there_is_one():
    timeline = Timeline()
    routes, timeline.routes = timeline.routes, {}
    assert (timeline.day(40), timeline.incidents[1].notice) == ([], Notice.UNROUTED)
    timeline.routes = routes
    assert timeline.route() == [OPENED]


def test_a_new_owner_is_paged_once():
    timeline = Timeline()
    timeline.routes["heirs"] = Routes({"critical": ("boss",)})
    timeline.day(40)
    assert [timeline.route(owners={1: "heirs"}) for _ in range(2)] == [["boss opened orders"], []]


def test_an_alert_on_a_removed_channel_goes_to_the_new_route():
    timeline = Timeline()
    timeline.day(40)
    del timeline.channels["pager"]
    timeline.routes["team"] = Routes({"critical": ("boss",)})
    assert timeline.route() == ["boss opened orders"]


def test_warnings_wait_for_one_digest():
    timeline = Timeline(digest_every=DAY)
    assert timeline.day(orders=40, revenue=900, severity="warn") == []
    assert [timeline.route(after=12 * HOUR) for _ in range(2)] == [[], ["chat opened orders"]]
    assert [alert.kind for alert in timeline.alerts.values()] == ["digest"]
    assert len(timeline.members) == 2


@pytest.mark.parametrize(("rings_once", "sent"), [(False, RAISED), (True, OPENED)])
def test_news_gets_a_new_alert_on_a_channel_that_rings_once(rings_once, sent):
    timeline = Timeline()
    timeline.channels["pager"] = ChannelTraits(rings_once=rings_once)
    timeline.day(40)
    assert timeline.day(0) == [sent]


def test_no_reminder_is_sent_for_a_dataset_that_is_about_to_be_judged():
    timeline = Timeline(remind_every=HOUR)
    timeline.day(40)
    assert [timeline.route(after=HOUR, being_judged=["orders"]), timeline.route()] == [[], ["pager reminder orders"]]


def test_a_dataset_that_is_being_written_is_left_to_the_next_pass():
    timeline = Timeline()
    timeline.find(40)
    assert [timeline.route(being_written=["orders"]), timeline.route()] == [[], [OPENED]]


def test_a_page_that_is_stuck_goes_to_the_fallback_and_a_ring_of_them_ends():
    timeline = Timeline()
    timeline.channels |= {"pager": ChannelTraits(fallback="boss"), "boss": ChannelTraits(fallback="pager")}
    timeline.down = {"pager", "boss"}
    timeline.day(40)
    assert [timeline.route(after=minutes * MINUTE) for minutes in (4, 1, 60)] == [[], ["boss opened orders"], []]


@pytest.mark.parametrize(
    ("dead", "failures", "minutes", "falls_back"),
    [(False, 2, 4, False), (False, 3, 0, True), (False, 0, 5, True), (True, 1, 0, True)],
)
def test_a_fallback_is_used_after_three_failures_or_five_minutes(dead, failures, minutes, falls_back):
    assert needs_fallback(dead, failures, minutes * MINUTE) == falls_back


def test_the_wait_doubles_up_to_ten_minutes_and_jitter_only_shortens_it():
    assert [backoff(failures, 0).total_seconds() for failures in (1, 2, 3, 10, 11, 9999)] == [1, 2, 4, 512, 600, 600]
    assert backoff(3, 1) == timedelta(seconds=3)


def test_a_throttled_channel_rests_as_long_as_it_asks_or_at_most_half_a_minute():
    assert [pause(*given).total_seconds() for given in ((90, 1), (None, 1), (None, 20))] == [90, 1, 30]


@pytest.mark.parametrize(
    ("permanent", "attempts", "hours", "is_dead"),
    [(True, 1, 0, True), (False, 10, 73, True), (False, 10, 72, False), (False, 9, 999, False)],
)
def test_a_message_is_given_up_only_when_it_is_both_old_and_often_tried(permanent, attempts, hours, is_dead):
    assert gives_up(permanent, attempts, hours * HOUR) == is_dead
