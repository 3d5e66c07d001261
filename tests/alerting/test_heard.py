"""Plays random stories on a pipeline, and asks two things that know nothing of how routing works.

Did the owner of each period that is still bad hear of that fault, and did no gate publish it as `good`?
For a long run, set EBBLINE_TEST_STORIES to the number of stories, each of which has up to 40 steps.
"""

import re
from datetime import date, timedelta

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from ebbline.alerting.incidents import responses, silences
from ebbline.app.datasets.pushes import Push, store_pushes
from ebbline.common.errors import EbblineError
from tests.support.stories import play
from tests.support.world import DAY, day, pushed

PIPELINE, SHOPS, USUAL = ["raw", "staged", "mart"], "ab", 1000
CHANNELS = {"raw": "/pager", "staged": "/pager", "mart": "/boss"}
DATASETS, SHOP, FACTORS = st.sampled_from(PIPELINE), st.sampled_from(SHOPS), st.sampled_from([0, 0.1, 0.4, 3, 100])
QUOTES = re.compile(r"(\d{4}-\d\d-\d\d)(?:@\d+|-offer\d+)|\[shop=(\w)\] ([\d,]+) rows?")
SAME_EPISODE = 4  # days between two failures, at most


def upstream(name):
    return PIPELINE[: PIPELINE.index(name)]


def is_as_bad(told, rows):
    """Whether someone who heard of `told` rows has heard of a fault like `rows`."""
    return rows <= 2.5 * told and told > USUAL if rows > USUAL else told < USUAL and (told <= 2.5 * rows or not told)


class Pipeline(RuleBasedStateMachine):
    steps = 0

    def __init__(self, world):
        super().__init__()
        self.world, self.today, self.read = world, 0, len(world.receiver.accepted)
        self.faults = {}  # by dataset and shop, the factor that each new day gets there
        self.rows = {}  # by dataset, day and shop
        self.ever_bad, self.accepted, self.heard, self.alerts = set(), set(), [], []
        self.silence, self.in_maintenance, self.is_judged, self.offers = None, False, False, 0
        self.configure()
        self.load({(name, when, shop): USUAL for name in PIPELINE for when in range(-28, 1) for shop in SHOPS})
        self.a_run()

    def teardown(self):
        self.world.close()

    def configure(self):
        check = {"type": "volume", "by": "shop", "severity": "critical"}
        datasets = {name: pushed(checks={"rows": dict(check)}, upstream=upstream(name)[-1:]) for name in PIPELINE}
        datasets["mart"]["owner"] = "marts"
        window = {"author": "ops", "reason": "Vacuum.", "start": "05:00", "duration": "6h", "until": "2030-01-01"}
        self.world.configure(
            datasets, owners={"marts": {"critical": ["boss"]}}, maintenance=[window] * self.in_maintenance
        )

    def load(self, rows):
        self.rows |= rows
        self.ever_bad |= {place for place, count in rows.items() if count != USUAL}
        pushes = [
            Push(name, "rows", str(day(when)), count, {"shop": shop}) for (name, when, shop), count in rows.items()
        ]
        store_pushes(self.world.context, pushes, "test")
        self.is_judged = False

    def a_run(self):
        self.world.later("1m")
        self.world.run()
        self.is_judged = True

    @rule(name=DATASETS, shop=SHOP, factor=FACTORS)
    def a_fault_begins(self, name, shop, factor):
        self.faults[name, shop] = factor

    @precondition(lambda self: self.faults)
    @rule(which=st.integers(0, 5))
    def a_fault_ends(self, which):
        del self.faults[list(self.faults)[which % len(self.faults)]]

    @rule(days=st.sampled_from([1, 1, 1, 1, 2, 9]), is_run=st.sampled_from([True, True, True, False]))
    def days_pass(self, days, is_run):
        for when in range(self.today + 1, self.today + days + 1):
            counts, new = dict.fromkeys(SHOPS, USUAL), {}
            for name in PIPELINE:
                counts = {shop: round(count * self.faults.get((name, shop), 1)) for shop, count in counts.items()}
                # Faults that nearly cancel out are too small to be sure of.
                counts = {shop: USUAL if USUAL / 2 < count < USUAL * 2 else count for shop, count in counts.items()}
                new |= {(name, when, shop): count for shop, count in counts.items()}
            self.load(new)
        self.today += days
        self.world.later(f"{days}d")
        if is_run:
            self.a_run()

    @rule(name=DATASETS, back=st.integers(0, 4), with_children=st.booleans())
    def a_day_is_repaired(self, name, back, with_children):
        names = PIPELINE[PIPELINE.index(name) :] if with_children else [name]
        self.load({(each, self.today - back, shop): USUAL for each in names for shop in SHOPS})
        self.a_run()

    @precondition(lambda self: self.is_judged)
    @rule(name=DATASETS, back=st.integers(0, 2), shop=SHOP, factor=FACTORS)
    def a_recent_day_is_spoilt(self, name, back, shop, factor):
        if self.today >= back:
            self.load({(name, self.today - back, shop): round(USUAL * factor)})
            self.a_run()

    @rule()
    def a_silence_starts_or_ends(self):
        context, now = self.world.context, self.world.now
        if self.silence:
            self.silence = silences.end(context, [self.silence], "ops")
        else:
            self.silence = silences.add(context, [{}], now, now + timedelta(days=999), "ops", "Moving.")[0]["id"]

    @rule()
    def maintenance_starts_or_ends(self):
        self.in_maintenance = not self.in_maintenance
        self.configure()

    @precondition(lambda self: self.alerts)
    @rule(back=st.integers(1, 3), answer=st.sampled_from(["ack", "real", "expected"]))
    def someone_answers_an_alert(self, back, answer):
        context, alert = self.world.context, self.alerts[-min(back, len(self.alerts))]
        numbers = responses.with_folded(context, [each["id"] for each in alert["incidents"]])
        if answer == "ack":
            responses.acknowledge(context, numbers, "on-call")
            return
        for incident in responses.give_verdict(context, numbers, answer, "owner"):
            # They answered on its page, which shows what is wrong now.
            self.note(incident.dataset, f"{incident.snapshot} {incident.message}")
            if answer == "expected":
                self.accepted |= {place for place in self.ever_bad if place[0] == incident.dataset}
                self.accepted.add(incident.dataset)

    @rule(name=DATASETS, back=st.sampled_from([0, 0, 0, 1, 3]))
    def a_gate_publishes_nothing_bad_as_good(self, name, back):
        self.offers += 1
        when = self.today - back
        try:
            decided = self.world.gate(f"{day(when)}-offer{self.offers}", dataset=name, period=str(day(when)))
        except EbblineError as refusal:
            assert "is older than" in str(refusal)
            return
        known = [each for each in upstream(name) if self.is_judged and each not in self.accepted]
        if any(self.rows[each, when, shop] != USUAL for each in (name, *known) for shop in SHOPS):
            assert (decided.decision, decided.quality) == ("hold", "failing")

    def note(self, name, text):
        when = None
        for label, shop, rows in QUOTES.findall(text):
            if label:
                when = (date.fromisoformat(label) - DAY).days
            else:
                self.heard.append((name, when, shop, int(rows.replace(",", ""))))

    def listen(self):
        self.world.settle()
        calls, self.read = self.world.receiver.accepted[self.read :], len(self.world.receiver.accepted)
        for call in calls:
            if (data := call.body["data"])["event"] in ("opened", "raised"):
                assert call.path == CHANNELS[data["dataset"]]
                self.alerts.append(data)
                snapshots = {each.id: each.snapshot for each in self.world.incidents()}
                quotes = [f"{snapshots[each['id']]} {each['message']}" for each in data["incidents"]]
                quotes[0] = f"{data['snapshot']} {data['incidents'][0]['message']}"
                others = [data["facts"].get(heading, "") for heading in ("Also failed", "Period")]
                self.note(data["dataset"], " ".join([*quotes, *others]))

    def was_heard(self, name, when, shop, rows):
        """Of this day, or of a day of the same run of bad ones."""
        episode = {when}
        for step in (-1, 1):
            other, last = when, when
            while abs((other := other + step) - last) <= SAME_EPISODE:
                if (name, other, shop) in self.ever_bad:
                    episode.add(last := other)
        return any((n, s) == (name, shop) and at in episode and is_as_bad(told, rows) for n, at, s, told in self.heard)

    def is_owed_to(self, parent, when, shop, rows):
        """Whether the parent's owner heard of a fault that way on that day, and has yet to put it right."""
        is_open = any(each.dataset == parent for each in self.world.incidents(resolved_too=False))
        still_bad = any(self.rows[parent, when, each] != USUAL for each in SHOPS)
        like = (USUAL * 2 if rows > USUAL else USUAL / 2, *([max(rows / 2.5, USUAL * 2)] if rows > USUAL else []))
        was_bad = (parent, when, shop) in self.ever_bad
        return (
            was_bad and (is_open or still_bad) and any(self.was_heard(parent, when, each, like[-1]) for each in SHOPS)
        )

    @invariant()
    def each_bad_period_was_heard_of_once_nothing_is_muted(self):
        Pipeline.steps += 1
        self.listen()
        if self.silence or self.in_maintenance or not self.is_judged:
            return
        unheard = [
            (*place, rows)
            for place, rows in self.rows.items()
            if rows != USUAL and place not in self.accepted and not self.was_heard(*place, rows)
        ]
        if lost := [
            each for each in unheard if not any(self.is_owed_to(parent, *each[1:]) for parent in upstream(each[0]))
        ]:
            self.a_run()  # a child gets another look after its cause has changed
            self.listen()
        assert [
            each
            for each in lost
            if not self.was_heard(*each) and not any(self.is_owed_to(p, *each[1:]) for p in upstream(each[0]))
        ] == []


@pytest.mark.slow
def test_no_story_hides_a_bad_period_or_publishes_it_as_good(tmp_path, receiver, empty_store):
    play(Pipeline, tmp_path, receiver, empty_store, stories=3, steps=40)
    print(f"{Pipeline.steps:,} steps")
