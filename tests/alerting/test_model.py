"""Plays random stories against a small model of who must have been told what, and of what is learned.

For a long run, set EBBLINE_TEST_STORIES to the number of stories.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from ebbline.alerting.incidents import silences
from ebbline.store.connection import Store
from ebbline.store.observations import load_outlines
from ebbline_baselines.terms import FeedbackLabel
from tests.support.stories import play
from tests.support.world import day, pushed

SHOPS, USUAL, HIGHEST, REVISIT = "ab", 1000, 1200, 3
TIERS = {"finance": "critical", "dashboard": "warn"}
CHANNELS = {"team": {"critical": "pager", "warn": "chat"}, "heirs": {"critical": "boss", "warn": "post"}}
LESSONS = {
    "real": FeedbackLabel.SKIP,
    "expected": FeedbackLabel.SKIP,
    "false-alarm": FeedbackLabel.KEEP,
    "new-normal": FeedbackLabel.NEW_NORMAL,
}
VALUES = st.sampled_from([USUAL, USUAL, USUAL, 700, 650, 300, 0, 1500, 2600])
DATASETS, CONSUMERS = st.sampled_from(["fixed", "learned"]), st.sampled_from(list(TIERS))


class Failure(NamedTuple):
    shop: str
    value: int
    mark: float  # the limit, or what was expected
    learned: bool

    def covers(self, other):
        if self.shop != other.shop or (self.value > self.mark) != (other.value > other.mark):
            return False
        if not other.value:
            return not self.value
        before, now, mark = self.value, other.value, self.mark
        if self.learned and self.mark and other.mark:
            before, now, mark = self.value / self.mark, other.value / other.mark, 1
        return abs(now - mark) < 1.9 * abs(before - mark) and not 1.9 * now <= before < mark / 2

    @property
    def kind(self):
        return self.shop, self.value > self.mark


def beyond(seen, failures):
    return [failure for failure in failures if not any(known.covers(failure) for known in seen)]


@dataclass(eq=False)
class Sighting:
    day: int
    snapshot: int
    failures: list
    verdict: str | None = None
    final: bool = False  # news has come since its verdict
    stands: bool = True
    left_bad: bool = False
    unlearned: list = field(default_factory=list)


@dataclass
class Trouble:
    """What the model knows of one incident."""

    lowest: int
    latest: int
    sightings: list = field(default_factory=list)
    quoted: Sighting | None = None
    pinned: set = field(default_factory=set)
    acknowledged: list | None = None
    judged: list = field(default_factory=list)
    told: list = field(default_factory=list)
    verdict: str | None = None
    ended: str | None = None
    owed: bool = True
    untold: bool = True
    untold_from: int = 0  # the first sighting that its owner has yet to hear of
    was_muted: bool = False
    told_to: frozenset = frozenset()
    last_owner: str = ""  # while it was open

    def lately(self, standing):
        ordered = sorted(self.sightings, key=lambda s: s.day)
        return [f for s in ([s for s in ordered if s.stands or s in standing] or ordered[-1:])[-3:] for f in s.failures]

    def failing_now(self):
        own = [s for s in self.sightings if s is self.quoted or (s.stands and s.day in {self.latest, *self.pinned})]
        return [failure for sighting in own for failure in sighting.failures]


class Story(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.today, self.owner, self.lowest, self.silenced = world, 0, "team", 800, False
        self.troubles = {(name, consumer): [] for name in ("fixed", "learned") for consumer in TIERS}
        self.values, self.snapshots = {0: dict.fromkeys(SHOPS, USUAL)}, Counter()
        self.changed_since = set()  # a new normal was accepted, which such a change may outdate
        self.read, self.silences = len(world.receiver.accepted), 0
        self.configure()
        for name in ("fixed", "learned"):
            for shop in SHOPS:
                world.push(name, *[USUAL] * 28, shop=shop)
        self.run()

    def teardown(self):
        self.world.close()

    def configure(self):
        check = {"type": "volume", "by": "shop", "severity": TIERS}
        limits = {
            "fixed": {"min": self.lowest, "max": HIGHEST},
            "learned": {"min_effect": {"relative": "15%", "absolute": 50}},
        }
        self.world.configure(
            {
                name: pushed(checks={"rows": check | own}, consumers=list(TIERS), owner=self.owner)
                for name, own in limits.items()
            },
            owners={"heirs": CHANNELS["heirs"]},
            channels={"post": {"type": "webhook", "url": f"{self.world.receiver.url}/post"}},
        )

    def open_ones(self):
        return [own[-1] for own in self.troubles.values() if own and not own[-1].ended]

    def against_limits(self, when):
        marks = {shop: min(max(value, self.lowest), HIGHEST) for shop, value in self.values[when].items()}
        return [
            Failure(shop, value, marks[shop], False)
            for shop, value in self.values[when].items()
            if value != marks[shop]
        ]

    def run(self, restated=None):
        """The model judges fixed limits itself. Of a learned band it takes the product's word."""
        results = [r for r in self.world.run() if r.dataset == "learned" and r.consumer == "finance"]
        by_band = [Failure(r.slice["shop"], r.value, r.expected, True) for r in results if r.state == "fail"]
        for consumer in TIERS:
            for when in sorted({restated, self.today} - {None}):
                self.judge("fixed", consumer, when, self.against_limits(when))
            emptied = {r.slice["shop"] for r in results if not r.value}
            moved = any(r.reason_code == "level_changed" for r in results)
            self.judge("learned", consumer, self.today, by_band, set() if moved else emptied)

    def judge(self, name, consumer, when, failures, emptied=()):
        own, snapshot = self.troubles[name, consumer], self.snapshots[name, when]
        trouble = own[-1] if own and not own[-1].ended else None
        standing = [s for each in own for s in each.sightings if s.day == when and s.stands]
        if trouble:
            trouble.pinned = {pin for pin in trouble.pinned if pin >= self.today - REVISIT}
        if failures and when < self.today and standing and not beyond(standing[0].failures, failures):
            return
        for sighting in standing:
            sighting.stands = False
        if failures:
            if not trouble:
                own.append(trouble := Trouble(self.lowest, when))
            self.fail(trouble, when, snapshot, failures, standing)
        elif trouble:
            self.recover(name, trouble, when, emptied)
        if trouble and not trouble.ended and not trouble.quoted.stands:
            trouble.quoted = max(
                (s for s in trouble.sightings if s.stands), key=lambda s: s.day, default=trouble.quoted
            )

        for closed in (each for each in own if each.ended and each.untold and self.bad_days(each)):
            closed.untold = any(s.stands for s in closed.sightings[closed.untold_from :])
            if closed.untold and not closed.quoted.stands:
                closed.quoted = max((s for s in closed.sightings if s.stands), key=lambda s: s.day)

    def fail(self, trouble, when, snapshot, failures, replaced):
        before = next((s for s in trouble.sightings if (s.day, s.snapshot) == (when, snapshot)), None)
        going_on, seen = (
            {f.kind for f in trouble.lately(replaced)},
            [*trouble.told, *(trouble.acknowledged or ()), *trouble.judged],
        )
        fresh = beyond([f for f in seen if f.kind in going_on], failures) if trouble.sightings else []
        if before:
            fresh = [f for f in fresh if f.shop not in {old.shop for old in before.failures}]
        if fresh and not trouble.untold:
            trouble.untold_from = trouble.sightings.index(before) if before else len(trouble.sightings)
        if fresh or not trouble.sightings:
            trouble.told, trouble.untold = [*trouble.lately([before]), *failures], True
        sighting = before or Sighting(when, snapshot, failures, trouble.verdict)
        if fresh:
            for earlier in trouble.sightings:
                earlier.final = earlier.final or bool(trouble.verdict)
            sighting.final, sighting.verdict, trouble.quoted = False, None, sighting
            trouble.acknowledged, trouble.judged, trouble.verdict, trouble.owed = None, [], None, True
        elif not before and when >= trouble.latest:
            trouble.quoted = sighting
        sighting.failures, sighting.stands = failures, True
        trouble.sightings += [] if before else [sighting]
        trouble.latest, trouble.lowest = max(trouble.latest, when), self.lowest
        trouble.pinned |= {when} - {self.today}

    def recover(self, name, trouble, when, emptied):
        trouble.pinned.discard(when)
        edited = name == "fixed" and trouble.lowest != self.lowest
        lead = trouble.quoted.failures[0]
        still_empty = not lead.value and lead.shop in emptied and trouble.verdict != "false-alarm"
        if when >= trouble.latest and (edited or not (trouble.pinned or still_empty)):
            trouble.ended = "edit" if edited else "pass"
            for sighting in trouble.sightings:
                sighting.left_bad = sighting.stands and not edited

    def incident(self, name, consumer):
        return [i for i in self.world.incidents() if (i.dataset, i.consumer) == (name, consumer)][-1].id

    @rule(a=VALUES, b=VALUES)
    def a_day_passes(self, a, b):
        self.today += 1
        self.world.later("1d")
        self.values[self.today] = {"a": a, "b": b}
        for name in ("fixed", "learned"):
            for shop, value in self.values[self.today].items():
                self.world.push(name, value, shop=shop)
        self.run()

    @rule(back=st.integers(0, REVISIT - 1), shop=st.sampled_from(SHOPS), value=VALUES)
    def a_day_is_repaired_or_spoilt(self, back, shop, value):
        if (when := self.today - back) >= 0 and self.values[when][shop] != value:
            self.values[when][shop] = value
            if any(s.verdict == "new-normal" for own in self.troubles.values() for t in own for s in t.sightings):
                self.changed_since.add((shop, when))
            for name in ("fixed",) if back else ("fixed", "learned"):
                self.world.push(name, value, back=back, shop=shop)
                self.snapshots[name, when] += 1
            self.run(when)

    @rule()
    def the_service_restarts(self):
        self.world.store.close()
        self.world.store = Store(self.world.store.url)
        self.configure()
        self.run()

    @precondition(lambda self: self.open_ones())
    @rule(name=DATASETS, consumer=CONSUMERS)
    def someone_acknowledges(self, name, consumer):
        if (own := self.troubles[name, consumer]) and own[-1].acknowledged is None:
            self.world.ack(self.incident(name, consumer))
            own[-1].acknowledged = own[-1].failing_now()

    @precondition(lambda self: any(self.troubles.values()))
    @rule(name=DATASETS, consumer=CONSUMERS, verdict=st.sampled_from([*LESSONS, None, None]))
    def someone_gives_or_withdraws_a_verdict(self, name, consumer, verdict):
        if not (own := self.troubles[name, consumer]) or (trouble := own[-1]).verdict == verdict:
            return
        self.world.verdict(self.incident(name, consumer), verdict)
        trouble.verdict, trouble.judged = verdict, trouble.failing_now() if verdict else []
        for sighting in (s for s in trouble.sightings if not s.final):
            passing = beyond(trouble.judged, sighting.failures) if verdict == "new-normal" else []
            sighting.verdict, sighting.unlearned = verdict, [failure.shop for failure in passing]
        if verdict == "new-normal" and name == "learned" and not trouble.ended:
            trouble.ended = "accepted"
        elif trouble.ended == "accepted":
            trouble.ended, trouble.owed, trouble.told_to = None, True, frozenset()

    @rule()
    def a_silence_starts_or_ends(self):
        context, now = self.world.context, self.world.now
        if self.silenced:
            silences.end(context, [self.silences], "ops")
        else:
            self.silences = silences.add(context, [{}], now, now + timedelta(days=999), "ops", "Migrating.")[0]["id"]
            for trouble in self.open_ones():
                trouble.owed = True
        self.silenced = not self.silenced

    @rule()
    def the_owner_changes(self):
        self.owner = "heirs" if self.owner == "team" else "team"
        for trouble in self.open_ones():
            trouble.owed = True
        self.configure()

    @rule()
    def a_limit_is_edited(self):
        self.lowest = 500 if self.lowest == 800 else 800
        self.configure()
        self.run()

    @invariant()
    def the_owner_hears_of_each_new_failure_and_all_news_and_nothing_else(self):
        self.world.settle()
        calls, self.read = self.world.receiver.accepted[self.read :], len(self.world.receiver.accepted)
        heard = [
            (c.body["data"]["dataset"], c.path[1:]) for c in calls if c.body["data"]["event"] in ("opened", "raised")
        ]
        expected = []
        for (name, consumer), own in self.troubles.items():
            for trouble in own:
                if trouble.ended and trouble.was_muted:
                    trouble.owed &= trouble.untold and bool(self.bad_days(trouble))
                elif trouble.was_muted and trouble.verdict not in (None, "real") and not trouble.untold:
                    trouble.owed &= self.silenced or self.owner not in trouble.told_to
                if trouble.owed and not self.silenced:
                    expected.append(
                        (name, CHANNELS[trouble.last_owner if trouble.ended else self.owner][TIERS[consumer]])
                    )
                    trouble.untold, trouble.told_to = False, trouble.told_to | {self.owner}
                trouble.last_owner = trouble.last_owner if trouble.ended else self.owner
                trouble.owed = trouble.was_muted = trouble.owed and self.silenced
        assert sorted(heard) == sorted(expected)

    @invariant()
    def incidents_stand_as_the_model_says(self):
        incidents = self.world.incidents()
        for place, own in self.troubles.items():
            found = [
                (not i.resolved_at, i.verdict, i.unrepaired) for i in incidents if (i.dataset, i.consumer) == place
            ]
            assert found == [(not trouble.ended, trouble.verdict, self.bad_days(trouble)) for trouble in own]

    def bad_days(self, trouble):
        return sorted(
            str(day(s.day)) for s in trouble.sightings if s.left_bad and s.stands and s.verdict in (None, "real")
        )

    @invariant()
    def no_period_is_learned_against_its_verdict(self):
        with self.world.store.read() as db:
            (history,) = load_outlines(db, "learned").values()
        said = {}
        for consumer in TIERS:
            for sighting in (
                s for trouble in self.troubles["learned", consumer] for s in trouble.sightings if s.verdict
            ):
                for failure in (f for f in sighting.failures if f.shop not in sighting.unlearned):
                    said.setdefault((failure.shop, sighting.day), set()).add((failure.value, LESSONS[sighting.verdict]))
        first = history.last - self.today
        taught = {(name[-3], period - first): judged[:2] for (name, period), judged in history.verdicts.items()}
        assert taught.keys() <= said.keys() <= taught.keys() | self.changed_since
        assert all(lesson in said[place] for place, lesson in taught.items())


@pytest.mark.slow
def test_any_story_tells_the_right_people_the_right_things(tmp_path, receiver, empty_store):
    play(Story, tmp_path, receiver, empty_store, stories=8, steps=30)
