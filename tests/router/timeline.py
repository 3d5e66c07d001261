"""Plays incidents and their alerts on the router alone: no store, no config and no clock."""

from datetime import UTC, datetime, timedelta
from itertools import count

from ebbline_router import responses
from ebbline_router.columns import ColumnLineage
from ebbline_router.damage import DatedDamage
from ebbline_router.findings import Fault, Finding, SliceResult
from ebbline_router.incidents import ACCEPTING, NEW
from ebbline_router.life import follow, still_bad_at
from ebbline_router.lineage import Lineage
from ebbline_router.message import NOTIFYING_EVENTS
from ebbline_router.routing import plan_routing
from ebbline_router.routing_input import ChannelTraits, QueuedMessage, Routes, RoutingInput
from ebbline_router.silences import Silence

DAY, HOUR, MINUTE = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)
START = datetime(2025, 6, 2, tzinfo=UTC)
USUAL, LOWEST, HIGHEST = 100, 50, 200


class Timeline:
    """Two datasets, `orders` and its child `revenue`, each with a check that passes from 50 to 200.

    Whatever routes returns the messages that it sent, each as "channel event dataset", leaving out mere edits.
    They are delivered at once, except on the channels in `down`.
    """

    def __init__(self, **routes):
        self.now = START + DAY
        self.routes = {"team": Routes({"critical": ("pager",), "warn": ("chat",)}, **routes)}
        self.channels = dict.fromkeys(("pager", "chat", "boss"), ChannelTraits())
        self.down = set()
        self.incidents, self.alerts, self.members = {}, {}, {}
        self.unsent, self.silences = [], []
        self._faults, self._snapshots, self._ids = {}, {}, count(1)

    def day(self, orders=None, revenue=None, **options):
        """Move to the next day, judge the datasets that have a value, and route."""
        self.now += DAY
        for dataset, value in {"orders": orders, "revenue": revenue}.items():
            if value is not None:
                self.find(value, dataset, **options)
        return self.route()

    def find(self, value, dataset="orders", check="rows", severity="critical", back=0, **options):
        """Judge the newest closed day, or one `back` days before it. A value of "unknown" gives no evidence."""
        newest = (self.now - START).days - 1
        period = newest - back
        start = START + period * DAY
        snapshot_id = self._snapshots.setdefault((dataset, period, value), next(self._ids))
        finding = Finding(
            dataset=dataset,
            check=check,
            consumer="default",
            owner="team",
            results=[self._result(value, severity, options.pop("learnable", False))],
            snapshot_id=snapshot_id,
            snapshot=f"snapshot {snapshot_id}",
            label=f"day {period}",
            period=period,
            start=start,
            end=start + DAY,
            period_end=start + DAY,
            sighting=str(snapshot_id),
            revisited_from=START + (newest - 3) * DAY,
            is_newest=not back,
            is_restatement=bool(back),
            damage=[_damage(value)],
            **options,
        )
        of_check = [i for i in self.incidents.values() if (i.dataset, i.check) == (dataset, check)]
        for incident in follow(of_check, finding, self.faults_of, self.now):
            self.keep(still_bad_at(incident, self.now))

    def _result(self, value, severity, learnable):
        number = next(self._ids)
        if value == "unknown":
            state, fault = "unknown", Fault("", "timeout", failing=False)
        else:
            state = "pass" if LOWEST <= value <= HIGHEST else "fail"
            side, limit = ("low", LOWEST) if value < LOWEST else ("high", HIGHEST)
            fault = Fault("", side, value, limit, empty=value == 0)
        self._faults[number] = fault
        return SliceResult(
            number, "", state, severity, f"It is {value}.", [fault], point=fault.value, learnable=learnable
        )

    def faults_of(self, ids):
        return [self._faults[number] for number in ids]

    def keep(self, incident):
        """Give ids to what is new, as the store would."""
        number = len(self.incidents) + 1 if incident.id == NEW else incident.id
        episodes = tuple(e._replace(id=next(self._ids)) if e.id == NEW else e for e in incident.episodes)
        occurrences = tuple(
            o._replace(incident_id=number, episode_id=episodes[-1].id if o.episode_id == NEW else o.episode_id)
            for o in incident.occurrences
        )
        self.incidents[number] = incident._replace(
            id=number, episodes=episodes, occurrences=occurrences, just_raised=False
        )

    def acknowledge(self, number=1):
        self.keep(responses.acknowledge(self.incidents[number], "on-call", None, self.now))
        return self.route()

    def judge(self, verdict, number=1):
        self.keep(responses.judge(self.incidents[number], verdict, "owner", None, self.faults_of, self.now))
        return self.route()

    def silence(self, length, dataset=None):
        self.silences.append(Silence(NEW, dataset, None, None, None, self.now, self.now + length, "ops", "A move."))

    def route(self, after=timedelta(0), **facts):
        """Run passes until one sends nothing, as the service does."""
        self.now += after
        sent = []
        while notifications := self._pass(facts):
            for alert, event, members, _ in notifications:
                self._deliver(alert, event, members)
                if event != "refreshed":
                    sent.append(f"{alert.channel} {event} {self.incidents[members[0]].dataset}")
        return sent

    def _pass(self, facts):
        given = RoutingInput(
            now=self.now,
            wall=self.now,
            incidents=self.incidents,
            damage={number: list(_outstanding(incident)) for number, incident in self.incidents.items()},
            alerts=list(self.alerts.values()),
            members=list(self.members.values()),
            unsent=self.unsent,
            silences=[silence for silence in self.silences if silence.is_active(self.now)],
            routes=self.routes,
            channels=self.channels,
            columns=ColumnLineage(Lineage({"revenue": ["orders"]})),
            sources={"orders": None, "revenue": None},
            **facts,
        )
        plan = plan_routing(given, lambda: f"alert {next(self._ids)}")
        self.incidents, self.alerts = plan.incidents, plan.alerts
        self.members |= {(member.alert_id, member.incident_id): member for member in plan.joined}
        return plan.notifications

    def _deliver(self, alert, event, members):
        if alert.channel in self.down:
            self.unsent.append(
                QueuedMessage(NEW, alert.id, alert.channel, event, "pending", "503", 1, 1, self.now, self.now)
            )
        elif event in NOTIFYING_EVENTS:
            for number in members:
                member = self.members[alert.id, number]
                self.members[alert.id, number] = member._replace(delivered_at_severity=self.incidents[number].severity)


def _damage(value):
    if value == "unknown":
        return {"kind": "unmeasured"}
    return {"kind": "more" if value > USUAL else "fewer" if value else "absent", "size": abs(value - USUAL) / USUAL}


def _outstanding(incident):
    for o in incident.occurrences:
        if incident.is_unrepaired(o) and incident.verdict_on(o) not in ACCEPTING:
            yield from (DatedDamage(damage, o.period_start, o.period_end, False, o.period_end) for damage in o.damage)
