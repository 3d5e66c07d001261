"""An incident opens, grows and closes."""

import pytest

from ebbline_router.incidents import Notice
from ebbline_router.life import source_down, take_back
from tests.router.timeline import DAY, START, Timeline

OPENED, RESOLVED = ["pager opened orders"], ["pager resolved orders"]


def test_a_failure_pages_once_and_its_recovery_names_the_periods_left_bad():
    timeline = Timeline()
    assert [timeline.day(value) for value in (60, 40, 35, 60, 60)] == [[], OPENED, [], RESOLVED, []]
    assert (timeline.incidents[1].closed_as, timeline.incidents[1].unrepaired) == ("recovered", ["day 2", "day 3"])


def test_a_period_that_is_repaired_after_the_recovery_is_taken_off_the_list():
    timeline = Timeline()
    for value in (40, 35, 60):
        timeline.day(value)
    timeline.find(60, back=2)
    assert (timeline.route(), timeline.incidents[1].unrepaired) == ([], ["day 2"])


def test_flapping_makes_one_page_and_one_recovery():
    timeline = Timeline()
    sent = []
    for value in (0, 60, 0, 60, 0, 60, 60):
        sent += timeline.day(value, recover_after=3)
        timeline.find(value, recover_after=3)  # A second look at one snapshot is no second pass.
    assert sent + timeline.route() == OPENED
    assert timeline.day(60, recover_after=3) == RESOLVED


def test_a_lack_of_evidence_resolves_nothing_and_starts_the_count_again():
    timeline = Timeline()
    sent = [timeline.day(value, recover_after=2) for value in (40, 60, "unknown", 60, 60)]
    assert sent == [OPENED, [], [], [], RESOLVED]


def test_a_pass_of_an_earlier_period_resolves_nothing():
    timeline = Timeline()
    timeline.day(60)
    timeline.day(40)
    timeline.find(70, back=1)
    assert (timeline.route(), timeline.incidents[1].status) == ([], "open")


def test_an_earlier_period_that_goes_bad_keeps_its_incident_open_while_it_is_read_again():
    timeline = Timeline()
    timeline.day(60)
    timeline.find(40, back=1)
    assert [timeline.route(), *(timeline.day(60) for _ in range(3))] == [OPENED, [], [], RESOLVED]


def test_a_failure_after_an_unknown_pages_again():
    timeline = Timeline()
    assert [timeline.day("unknown"), timeline.day(40)] == [OPENED, ["pager raised orders"]]


def test_a_severity_rises_by_itself_and_never_falls():
    timeline = Timeline()
    sent = [timeline.day(40, severity=severity) for severity in ("warn", "critical", "warn")]
    assert (sent, timeline.incidents[1].severity) == ([["chat opened orders"], OPENED, []], "critical")
    assert timeline.day(60) == ["chat resolved orders", "pager resolved orders"]


def test_a_pass_under_another_rule_is_no_recovery():
    timeline = Timeline()
    timeline.day(40, limits="strict")
    assert timeline.day(60, limits="loose") == RESOLVED
    assert (timeline.incidents[1].closed_as, timeline.incidents[1].unrepaired) == ("rule_changed", None)


def test_what_a_gate_held_closes_only_when_a_gate_publishes():
    timeline = Timeline()
    timeline.day(40, published=False)
    assert (timeline.day(60), timeline.incidents[1].awaits_gate) == ([], True)
    assert timeline.day(60, published=True) == RESOLVED


@pytest.mark.parametrize(("severity", "notice"), [("warn", Notice.ROUTED), ("critical", Notice.PENDING)])
def test_an_outage_notifies_again_only_at_a_higher_severity(severity, notice):
    outage = source_down(None, "source:shop", "team", "warn", "Refused.", START, START)._replace(notice=Notice.ROUTED)
    later = source_down(outage, "source:shop", "team", severity, "Timed out.", START + DAY, START + DAY)
    assert (later.notice, later.severity, later.since, later.latest) == (notice, severity, START, START + DAY)


def test_what_was_judged_ahead_of_the_clock_is_taken_back():
    timeline = Timeline()
    timeline.day(40)
    incident = take_back(timeline.incidents[1], last=0, start=START, wall=START + DAY)
    assert (incident.closed_as, incident.occurrences, incident.routed_at) == ("judged_early", (), START + DAY)
