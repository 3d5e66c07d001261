"""The life of an incident and of its alert, played on `router` alone: no store, no config and no clock."""

from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from ebbline_router import responses
from ebbline_router.findings import Fault, Finding, SliceResult
from ebbline_router.incidents import NEW, Notice
from ebbline_router.life import follow
from ebbline_router.lineage import Lineage
from ebbline_router.routing import plan_routing
from ebbline_router.routing_input import ChannelTraits, Routes, RoutingInput
from ebbline_router.silences import Silence

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
START = datetime(2025, 6, 2, tzinfo=UTC)


class Story:
    """A check that passes from 50 up. Every message is delivered at once."""

    def __init__(self, **routes):
        self.routes = Routes({"critical": ("pager",), "warn": ("chat",)}, **routes)
        self.now, self.ids = START + DAY, count(1)
        self.incidents, self.alerts, self.members, self.faults, self.silences = {}, {}, {}, {}, []

    def faults_of(self, ids):
        return [self.faults[number] for number in ids]

    def find(self, value, dataset="orders", severity="critical", **options):
        period, number = (self.now - START).days - 1, next(self.ids)
        self.faults[number] = fault = Fault("", "low", value, 50, empty=value == 0)
        result = SliceResult(number, "", "pass" if value >= 50 else "fail", severity, f"It is {value}.", [fault])
        start, name = START + period * DAY, f"day {period}"
        finding = Finding(
            dataset=dataset, check="rows", consumer="default", owner="team", results=[result], snapshot_id=number,
            snapshot=name, label=name, period=period, start=start, end=start + DAY, sighting=name,
            period_end=start + DAY,            revisited_from=start - 3 * DAY, **options,
        )  # fmt: skip
        known = [each for each in self.incidents.values() if each.dataset == dataset and not each.resolved_at]
        for incident in follow(known, finding, self.faults_of, self.now):
            self.keep(incident)

    def keep(self, incident):
        number = len(self.incidents) + 1 if incident.id == NEW else incident.id
        self.incidents[number] = incident._replace(id=number, just_raised=False)

    def told(self, after=timedelta(0), **scene):
        self.now += after
        scene = RoutingInput(
            now=self.now, wall=self.now, incidents=self.incidents, alerts=list(self.alerts.values()),
            members=list(self.members.values()), routes={"team": self.routes},
            silences=[each for each in self.silences if each.ends_at > self.now],
            channels=dict.fromkeys(("pager", "chat", "boss"), ChannelTraits()),
            lineage=Lineage({"revenue": ["orders"]}), sources={"orders": None, "revenue": None}, **scene,
        )  # fmt: skip
        plan = plan_routing(scene, lambda: f"alert {next(self.ids)}")
        self.incidents, self.alerts = plan.incidents, plan.alerts
        for member in plan.joined:
            self.members[member[:2]] = member._replace(
                delivered_at_severity=self.incidents[member.incident_id].severity
            )
        return [(letter.alert.channel, letter.event) for letter in plan.notifications if letter.event != "refreshed"]

    def day(self, value, **options):
        self.now += DAY
        self.find(value, **options)
        return self.told()

    def acknowledge(self):
        self.keep(responses.acknowledge(self.incidents[1], "on-call", None, self.now))
        return self.told()

    def judge(self, verdict):
        self.keep(responses.judge(self.incidents[1], verdict, "owner", None, self.faults_of, self.now))
        return self.told()


def test_a_failure_is_told_once_and_its_recovery_names_the_periods_left_bad():
    story = Story()
    told = [story.day(value) for value in (60, 40, 35, 60, 60)]
    assert told == [[], [("pager", "opened")], [], [("pager", "resolved")], []]
    assert story.incidents[1].unrepaired == ["day 2", "day 3"]


def test_recovery_takes_so_many_passes_in_a_row():
    story = Story()
    told = [story.day(value, recover_after=2) for value in (40, 60, 40, 60, 60)]
    assert told == [[("pager", "opened")], [], [], [], [("pager", "resolved")]]


@pytest.mark.parametrize(
    ("value", "told"), [(40, []), (32, []), (30, [("pager", "raised")]), (0, [("pager", "raised")])]
)
def test_an_acknowledgement_covers_a_failure_up_to_about_twice_its_size(value, told):
    story = Story()
    story.day(40)
    assert story.acknowledge() == [("pager", "acknowledged")]
    assert story.day(value) == told
    assert story.incidents[1].status == ("open" if told else "acknowledged")


def test_news_leaves_a_verdict_with_the_snapshots_that_it_was_given_on():
    story = Story()
    story.day(40)
    story.judge("false-alarm")
    assert story.day(0) == [("pager", "raised")]
    incident = story.incidents[1]
    assert (incident.verdict, [incident.verdict_on(each) for each in incident.occurrences]) == (
        None,
        ["false-alarm", None],
    )


def test_reminders_and_escalation_go_on_until_someone_answers():
    story = Story(remind_every=4 * HOUR, escalate_after=HOUR, escalate_to=("boss",))
    story.day(40)
    assert [story.told(after=HOUR * hours) for hours in (0.5, 0.5, 3)] == [
        [],
        [("boss", "opened")],
        [("pager", "reminder")],
    ]
    story.acknowledge()
    assert story.told(after=9 * HOUR) == []


def test_a_warning_waits_for_its_digest():
    story = Story(digest_every=DAY)
    assert story.day(40, severity="warn") == []
    assert [story.told(after=12 * HOUR) for _ in range(2)] == [[], [("chat", "opened")]]


def test_a_silence_delays_a_page_and_never_cancels_it():
    story = Story()
    story.silences.append(Silence(1, "orders", None, None, None, START, story.now + DAY + HOUR, "on-call", "A move."))
    assert [story.day(40), story.told(after=2 * HOUR)] == [[], [("pager", "opened")]]


def test_a_child_folds_under_its_cause_once_that_is_delivered():
    story = Story()
    story.day(40)
    story.find(40, "revenue")
    assert story.told() == []
    assert (story.incidents[2].notice, story.incidents[2].cause_id) == (Notice.FOLDED, 1)


def test_a_stalled_upstream_delays_a_page_and_never_cancels_it():
    story = Story()
    story.find(40, "revenue")
    told = [story.told(after=timedelta(minutes=minutes), unjudged=["orders"]) for minutes in (0, 1, 1)]
    assert told == [[], [], [("pager", "opened")]]
