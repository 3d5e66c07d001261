"""What an acknowledgement or a verdict does."""

import pytest

from ebbline_router import responses
from tests.router.timeline import HOUR, Timeline


def paged(**options):
    timeline = Timeline(remind_every=4 * HOUR, escalate_after=HOUR, escalate_to=("boss",))
    timeline.day(40, **options)
    return timeline


def test_reminders_and_one_escalation_go_on_until_someone_answers():
    timeline = paged()
    sent = [timeline.route(after=hours * HOUR) for hours in (0.5, 0.5, 1, 2)]
    assert sent == [[], ["boss opened orders"], [], ["pager reminder orders"]]
    timeline.acknowledge()
    assert timeline.route(after=9 * HOUR) == []
    assert timeline.day(60) == ["pager resolved orders", "boss resolved orders"]


def test_an_acknowledged_page_never_escalates():
    timeline = paged()
    timeline.acknowledge()
    assert [timeline.route(after=9 * HOUR), timeline.day(60)] == [[], ["pager resolved orders"]]


@pytest.mark.parametrize("verdict", ["false-alarm", "expected", "real"])
def test_a_verdict_ends_reminders_and_escalation_until_it_is_withdrawn(verdict):
    timeline = paged()
    assert [timeline.judge(verdict), timeline.route(after=9 * HOUR)] == [["pager acknowledged orders"], []]
    assert timeline.judge(None) == ["pager reminder orders", "boss opened orders"]


def test_an_acknowledgement_after_the_recovery_is_only_recorded():
    timeline = paged()
    timeline.day(60)
    assert timeline.acknowledge() == []
    assert (timeline.incidents[1].status, timeline.incidents[1].acknowledged_by) == ("resolved", "on-call")


def test_the_first_acknowledgement_stands_and_a_later_one_leaves_its_comment():
    timeline = paged()
    first = responses.acknowledge(timeline.incidents[1], "ann", "On it.", timeline.now)
    second = responses.acknowledge(first, "bob", "Me too.", timeline.now)
    assert second.acknowledged_by == "ann"
    assert [responses.has_comment(note, "On it.") for note in second.notes[-2:]] == [True, False]
    assert responses.has_comment(second.notes[-1], "Me too.")


def test_a_verdict_that_accepts_a_day_takes_it_off_the_list():
    timeline = paged()
    timeline.day(60)
    for verdict, unrepaired in (("real", ["day 1"]), ("expected", None), (None, ["day 1"])):
        timeline.judge(verdict)
        assert timeline.incidents[1].unrepaired == unrepaired


@pytest.mark.parametrize(("learnable", "closed_as"), [(True, "new_normal"), (False, None)])
def test_a_new_normal_closes_a_learned_check_and_needs_an_edit_of_a_fixed_limit(learnable, closed_as):
    timeline = paged(learnable=learnable)
    timeline.judge("new-normal")
    assert (timeline.incidents[1].closed_as, responses.needs_edit(timeline.incidents[1])) == (closed_as, not learnable)


@pytest.mark.parametrize(("has_successor", "sent"), [(False, ["pager opened orders"]), (True, [])])
def test_withdrawing_a_new_normal_pages_anew_unless_a_later_incident_is_open(has_successor, sent):
    timeline = paged(learnable=True)
    timeline.judge("new-normal")
    timeline.judge(None)
    assert responses.is_no_longer_accepted(timeline.incidents[1])
    timeline.keep(responses.reopen(timeline.incidents[1], has_successor, timeline.now))
    assert timeline.route() == sent
