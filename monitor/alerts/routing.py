"""Decides, for each incident, who is told and when. It runs often, and changes nothing when nothing is due."""

from collections import defaultdict
from datetime import datetime
from functools import cached_property

import sqlalchemy as sa

from monitor import words
from monitor.alerts.facts import Facts
from monitor.alerts.lineage import current_graph
from monitor.alerts.silencing import active_silences, note_silence, silence_of, silence_over
from monitor.alerts.threads import Threads
from monitor.config.routing import Owner
from monitor.context import Context
from monitor.store import jobs
from monitor.store.connection import Db, Record, among, update
from monitor.store.tables import alert_incidents, alerts, dataset_states, deliveries, incidents
from monitor.store.timeline import note
from router.notices import DEADLINES, Cause, Decision, Notice, Patience, Trouble, decide_notice, next_multiple
from router.terms import RANK, SOURCE_PREFIX, highest


def route(context: Context, now: datetime | None = None, patience: Patience = Patience.UPSTREAM) -> int:
    """Return the number of notices that still wait."""
    with context.store.write() as db:
        pending = sa.select(sa.exists().where(incidents.c.to_route) | sa.exists().where(alerts.c.to_route))
        failing = sa.select(sa.exists().where(deliveries.c.status.in_(["pending", "dead"])))
        if not db.execute(pending).scalar() and not db.execute(failing).scalar():
            return 0
        return Routing(db, context, now or context.clock(), patience).run()


def _trouble(row: Record) -> Trouble:
    failing = not row.passes and not row.restated
    return Trouble(row.id, row.severity, row.since, row.latest, row.until, row.seen_at, failing, bool(row.resolved_at))


class Routing:
    def __init__(self, db: Db, context: Context, now: datetime, patience: Patience) -> None:
        self.db, self.config, self.now, self.wall, self.patience = db, context.config, now, context.clock(), patience
        self.graph = current_graph(db, self.config)
        self.threads = Threads(Facts(db, self.config, self.graph, now), self.wall)
        self.incidents: dict[int, Record] = {
            row.id: row for row in db.execute(incidents.select().where(incidents.c.to_route))
        }
        self.folded: dict[int, list[Record]] = defaultdict(list)
        self._above: dict[str, tuple[list[Cause], list[str]]] = {}
        self._causes: dict[str, list[Cause]] = {}

    def run(self) -> int:
        depth = {name: place for place, name in enumerate(self.graph.lineage.order())}
        reachable = self.threads.on_known_channels()
        for row in sorted(self.incidents.values(), key=lambda row: (depth.get(row.dataset, -1), row.id)):
            row = self.incidents[row.id] = row if row.resolved_at else self._follow_changes(row)
            stranded = row.notice == Notice.ROUTED and not row.resolved_at and row.id not in reachable
            if stranded or not Notice(row.notice).final:
                row = self.incidents[row.id] = self._settle(row)
            if row.notice == Notice.ROUTED and row.status == "open" and not row.escalated:
                self._escalate(row)
        rows = self.incidents.values()
        ended = [row.id for row in rows if row.resolved_at and row.notice not in (Notice.WAITING, Notice.DIGEST)]
        if ended:
            self.db.execute(incidents.update().where(among(incidents.c.id, ended)).values(to_route=False))
        self.threads.fall_back()
        self.threads.write(self.folded, self._may_nag)
        return sum(row.notice == Notice.WAITING for row in rows)

    def _follow_changes(self, row: Record) -> Record:
        """A new owner is told once. So is the old one, when a silence ends."""
        owner = self.config.owner_of(row.dataset, row.check) if row.dataset in self.config.datasets else ""
        if owner and owner != row.owner:
            note(self.db, row.id, self.now, "owner", f"Its owner is now {owner}, in place of {row.owner}.")
            owed = {"notice": Notice.OWED, "owed_at": self.now} if row.notice == Notice.ROUTED else {}
            row = update(self.db, incidents, row.id, owner=owner, escalated=False, **owed)
        if row.notice == Notice.ROUTED and (silence := silence_of(self._silences, row)):
            row = note_silence(self.db, row, silence, self.now)
        return row

    def _settle(self, row: Record) -> Record:
        owner = self.config.owners.get(row.owner, Owner())
        if row.resolved_at and row.notice == Notice.SILENCED and row.id in self.threads.told:
            return update(self.db, incidents, row.id, notice=Notice.ROUTED)  # its alert brings the recovery
        if row.notice == Notice.FOLDED and (row.resolved_at or self._awaits_second_look(row)):
            return row
        owed_at = self.now if row.notice in (Notice.FOLDED, Notice.SILENCED) else row.owed_at
        decision, group = self._decide(row, owed_at), None
        channels = owner.route(row.severity)
        if decision.notice is Notice.ROUTED and not channels:
            decision = Decision(Notice.UNROUTED, f"{row.owner} has no channel for {row.severity}, so nothing was sent.")
        elif decision.notice is Notice.ROUTED and row.severity == "warn" and owner.digest_every:
            group = f"digest {row.owner} {self.now.isoformat()}"
            if self.now < (due := next_multiple(row.owed_at, owner.digest_every)):
                decision = Decision(Notice.DIGEST, f"Kept for the digest at {words.moment(due)}.")
        if decision.notice is Notice.ROUTED:
            for channel in channels:
                self.threads.tell(row, channel, group)
            decision = decision._replace(why=f"{decision.why} Routed to {', '.join(channels)}.")
        elif decision.notice in (Notice.FOLDED, Notice.WAITING):
            trouble = _trouble(row)
            for cause in self._upstream(row.dataset)[0]:
                if cause.trouble.id in self.threads.told and cause.explains(trouble):
                    self.folded[cause.trouble.id].append(row)
        if (decision.notice, decision.cause) == (row.notice, row.cause_id):
            return row
        note(self.db, row.id, self.now, decision.notice, decision.why)
        routed_at = self.now if decision.notice is Notice.ROUTED else row.routed_at
        return update(
            self.db,
            incidents,
            row.id,
            notice=decision.notice,
            cause_id=decision.cause,
            owed_at=owed_at,
            routed_at=routed_at,
        )

    def _decide(self, row: Record, owed_at: datetime) -> Decision:
        if row.severity != "info" and (silence := self._silence(row)):
            return Decision(Notice.SILENCED, silence)
        if row.resolved_at and row.notice in (Notice.SILENCED, Notice.UNROUTED):
            return Decision(Notice.RECORDED, "It ended before anyone could be told, so it is history only.")
        return decide_notice(_trouble(row), owed_at, *self._upstream(row.dataset), self.now, self.patience)

    def _awaits_second_look(self, row: Record) -> bool:
        """When a cause ends, its child may have healed with it. Only a later look at the child can tell."""
        cause: Record = (
            self.incidents.get(row.cause_id) or self.db.execute(incidents.select().filter_by(id=row.cause_id)).first()
        )
        ended, dataset = cause and cause.resolved_at, self.config.datasets.get(row.dataset)
        if (
            not dataset
            or not ended
            or row.seen_at >= ended
            or self.now >= ended + DEADLINES.get(row.severity, DEADLINES["warn"])
        ):
            return False
        if self.patience is Patience.UPSTREAM and cause.to_route:
            jobs.request(self.db, {row.dataset: dataset.source}, None, self.wall)
        return True

    def _escalate(self, row: Record) -> None:
        escalation = self.config.owners.get(row.owner, Owner()).escalate
        if not escalation or row.severity != "critical" or self.now < row.routed_at + escalation.after:
            return
        if not self._may_nag(row):
            return
        for channel in escalation.to:
            self.threads.tell(row, channel)
        why = f"Not acknowledged within {words.duration(escalation.after)}. Escalated to {', '.join(escalation.to)}."
        note(self.db, row.id, self.now, "escalated", why)
        update(self.db, incidents, row.id, escalated=True)

    def _may_nag(self, row: Record) -> bool:
        """A dataset that is about to be measured again, as after an outage of ours, may have recovered."""
        return not self._silence(row) and (row.dataset not in self._owed or self.patience is not Patience.UPSTREAM)

    def _upstream(self, name: str) -> tuple[list[Cause], list[str]]:
        """The incidents above a dataset, furthest first, and the datasets there that are still to be judged.

        Parents are settled before their children, so this holds for the rest of the pass.
        """
        if name not in self._above:
            above = self.graph.lineage.ancestors(name)[::-1]
            sources = dict.fromkeys(SOURCE_PREFIX + str(self.config.datasets[each].source) for each in above)
            causes = [cause for each in (*sources, *above) for cause in self._causes_in(each)]
            self._above[name] = causes, [each for each in above if each in self._unjudged]
        return self._above[name]

    def _causes_in(self, name: str) -> list[Cause]:
        if name not in self._causes:
            self._causes[name] = []
            routed_now = set().union(*(self.threads.members[alert] for alert in self.threads.news))
            for number in self._by_dataset.get(name, ()):
                row, (delivered, untried, retried) = (
                    self.incidents.get(number) or self._ended[number],
                    self._progress[number],
                )
                being_sent = untried or number in routed_now or row.notice == Notice.WAITING
                self._causes[name].append(
                    Cause(_trouble(row), highest(delivered) if delivered else None, being_sent, retried)
                )
        return self._causes[name]

    @cached_property
    def _ended(self) -> dict[int, Record]:
        """Causes that have ended, for children that ended before they could be told."""
        starts = [row.opened_at for row in self.incidents.values() if row.resolved_at]
        if not starts:
            return {}
        ended = incidents.select().where(incidents.c.resolved_at >= min(starts), incidents.c.routed_at.is_not(None))
        return {row.id: row for row in self.db.execute(ended)}

    @cached_property
    def _by_dataset(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for row in sorted((self._ended | self.incidents).values(), key=lambda row: (-RANK[row.severity], row.id)):
            found[row.dataset].append(row.id)
        return found

    @cached_property
    def _progress(self) -> dict[int, tuple[set[str], bool, bool]]:
        """By incident: the severities it was delivered at, and whether a message is untried or being retried."""
        found: dict[int, tuple[set[str], bool, bool]] = defaultdict(lambda: (set(), False, False))
        pending = (deliveries.c.alert_id == alert_incidents.c.alert_id) & (deliveries.c.status == "pending")
        listed = sa.select(alert_incidents, deliveries.c.id, deliveries.c.error).outerjoin(deliveries, pending)
        for row in self.db.execute(listed.where(among(alert_incidents.c.incident_id, self._ended | self.incidents))):
            delivered, untried, retried = found[row.incident_id]
            delivered |= {row.delivered_at_severity} - {None}
            found[row.incident_id] = delivered, untried or bool(row.id and not row.error), retried or bool(row.error)
        return found

    @cached_property
    def _owed(self) -> set[str]:
        return {job.dataset for job in jobs.unfinished(self.db)}

    @cached_property
    def _unjudged(self) -> set[str]:
        judged = dict(self.db.execute(sa.select(dataset_states.c.dataset, dataset_states.c.period_start)).all())
        return {
            name
            for name, dataset in self.config.datasets.items()
            if dataset.checks and (name in self._owed or dataset.is_behind(judged.get(name), self.now))
        }

    @cached_property
    def _silences(self) -> list[Record]:
        # Under --as-of, a silence counts whether it was set in that time or in the real one.
        return active_silences(self.db, self.now, self.wall)

    def _silence(self, row: Record) -> str | None:
        return silence_over(self._silences, self.config, row, self.now)
