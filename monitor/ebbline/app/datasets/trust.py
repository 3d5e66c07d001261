"""Answers "can I trust this table?" from the store alone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, get_args

from ebbline.app.datasets.status import CheckStatus, CurrentResults
from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline.config.lineage.graph import Graph
from ebbline.config.model import Config
from ebbline.evaluation.results import name_of
from ebbline.store import tables as t
from ebbline.store.incidents import open_or_unrepaired, with_past
from ebbline.store.lineage import current_graph, sql_lineage, whole_lineage
from ebbline.store.record_table import Db
from ebbline.store.records import StoredResult
from ebbline.store.results import newest_results
from ebbline_router.columns import ColumnLineage
from ebbline_router.damage import Damage, columns_at_fault
from ebbline_router.incidents import IncidentRecord, Occurrence
from ebbline_router.lineage import reachable
from ebbline_router.terms import State

TrustLevel = Literal["bad", "suspect", "unknown", "ok"]
WORST_TRUST_FIRST: tuple[TrustLevel, ...] = get_args(TrustLevel)


@dataclass(frozen=True)
class TrustReason:
    """One thing that stands against a dataset. It may lie in one upstream."""

    trust: TrustLevel
    dataset: str
    check: str | None
    message: str
    periods: list[str] = field(default_factory=list)
    incident: int | None = None
    columns: list[str] | None = None  # that a fault upstream reaches; None for any


@dataclass(frozen=True)
class Trust:
    dataset: str
    consumer: str | None
    trust: TrustLevel
    reasons: list[TrustReason]  # the worst first


def trust_of(db: Db, config: Config, name: str, consumer: str | None, now: datetime) -> Trust:
    """Judge a dataset for one consumer, or for all. Silences and acknowledgements change nothing here."""
    if consumer:
        config.consumer(name, consumer)  # This raises for a name that is not known.
    return TrustJudge(CurrentResults(db, config, [name], now)).judge(name, consumer)


class TrustJudge:
    """Judges the datasets whose results it is given. It reads the store once for all of them."""

    def __init__(self, current: CurrentResults) -> None:
        self.current, self.db, self.config = current, current.db, current.config

    def judge(self, name: str, consumer: str | None = None) -> Trust:
        once: dict[object, TrustReason] = {}  # Each consumer has an incident of its own for one fault.
        for reason in self._reasons(name, consumer):
            once.setdefault((reason.trust, reason.dataset, reason.check, *reason.periods), reason)
        reasons = list(once.values())
        return Trust(name, consumer, reasons[0].trust if reasons else "ok", reasons)

    def level(self, name: str) -> TrustLevel:
        """Return what `judge` would, looking no further than the worst reason."""
        return next((reason.trust for reason in self._reasons(name, None)), "ok")

    def _reasons(self, name: str, consumer: str | None) -> Iterator[TrustReason]:
        """Yield the reasons, the worst first."""
        statuses = [status for status in self.current.notable(name).values() if consumer in (None, status.consumer)]

        def mattering(state: State) -> Iterator[CheckStatus]:
            gravest_first = sorted(statuses, key=lambda status: status.severity != "critical")
            return (status for status in gravest_first if status.state == state and status.severity != "info")

        yield from self._own_failures(name, consumer, mattering("fail"))
        yield from self._upstream_faults(name, consumer)
        for status in mattering("unknown"):
            result = self.current.result(name, status, self._stored(status))
            message = f"{name_of(result)} is unknown. {result.message}"
            yield TrustReason("unknown", name, result.check, message, [result.period])
        dataset = self.config.datasets[name]
        idle = sum(
            (each.state, each.severity) == ("unknown", "info") and each.check in dataset.checks for each in statuses
        )
        if idle == len(dataset.checks) * (1 if consumer else len(dataset.consumers)):
            yield TrustReason("unknown", name, None, f"No check of {name} has a result.")

    def _own_failures(self, name: str, consumer: str | None, failures: Iterator[CheckStatus]) -> Iterator[TrustReason]:
        failing = set()
        for status in failures:
            stored = self._stored(status)
            result = self.current.result(name, status, stored)
            of_snapshot = self._failed_on.get(stored.snapshot_id, ()) if stored else ()
            own = [(i, o) for i, o in of_snapshot if (i.check, i.consumer) == (status.check, status.consumer)]
            if not any(incident.accepts(occurrence) for incident, occurrence in own):
                failing.add((result.check, result.period))
                message = f"{name_of(result)} fails on {result.period}. {result.message}"
                yield TrustReason("bad", name, result.check, message, [result.period], own[-1][0].id if own else None)
        for incident, occurrences in self._faults(name, consumer):
            if periods := sorted({o.label for o in occurrences if (incident.check, o.label) not in failing}):
                message = f"{name}.{incident.check} failed on {words.listing(periods)}, which is not repaired."
                yield TrustReason("bad", name, incident.check, message, periods, incident.id)

    def _upstream_faults(self, name: str, consumer: str | None) -> Iterator[TrustReason]:
        for above in self._troubled_above.get(name, ()):
            for incident, occurrences in self._faults(above, consumer):
                damage = [part for occurrence in occurrences for part in occurrence.damage or [Damage(kind="absent")]]
                columns = self._reached(above, damage, name)
                if columns != []:
                    periods = sorted({occurrence.label for occurrence in occurrences})
                    reach = words.listing(f"`{column}`" for column in columns) if columns else "any column"
                    message = f"Upstream, {above}.{incident.check} fails on {words.listing(periods)}, "
                    message += f"and may reach {reach}. {incident.message}"
                    yield TrustReason("suspect", above, incident.check, message, periods, incident.id, columns)

    def _reached(self, origin: str, damage: list[Damage], name: str) -> list[str] | None:
        """Return the columns of a dataset that damage upstream reaches, or None if that may be any."""
        reached: set[str] = set()
        for at_fault in set(map(columns_at_fault, damage)):
            if at_fault is None or (columns := self._columns.reach(origin, at_fault, name).columns) is None:
                return None
            reached |= columns
        return sorted(reached)

    def _faults(self, name: str, consumer: str | None) -> Iterator[tuple[IncidentRecord, list[Occurrence]]]:
        """Yield a dataset's incidents whose failures are still in its rows, each with those."""
        for incident in self._incidents.get(name, ()):
            if consumer is None or self.config.datasets[name].counts_for(consumer, incident.consumer):
                # What a check finds of the table as it is holds only until that check passes.
                lasting = (o for o in incident.still_bad() if not o.of_whole_table or incident.fails_now_on(o))
                if occurrences := list(lasting):
                    yield incident, occurrences

    def _stored(self, status: CheckStatus) -> StoredResult | None:
        if not status.result_id:
            return None
        return self._not_passing.get(status.result_id) or t.results.last(self.db, id=status.result_id)

    @cached_property
    def _not_passing(self) -> dict[int, StoredResult]:
        wanted = {
            "dataset": self.current.datasets.keys(),
            "state": ("fail", "unknown"),
            "severity": ("critical", "warn"),
        }
        return {row.id: row for row in newest_results(self.db, **wanted)}

    @cached_property
    def _failed_on(self) -> dict[int, list[tuple[IncidentRecord, Occurrence]]]:
        """The incidents of the snapshots that fail now, by snapshot."""
        snapshots = {row.snapshot_id for row in self._not_passing.values() if row.state == "fail"}
        loaded = [incident for incidents in self._incidents.values() for incident in incidents]
        numbers = {o.incident_id for o in t.occurrences.find(self.db, snapshot_id=snapshots)}
        closed = with_past(self.db, t.incidents.find(self.db, id=numbers - {incident.id for incident in loaded}))
        pairs = ((incident, o) for incident in sorted([*loaded, *closed]) for o in incident.occurrences)
        return grouped(pairs, lambda pair: pair[1].snapshot_id)

    @cached_property
    def _incidents(self) -> dict[str, list[IncidentRecord]]:
        """The incidents above `info` that are open or unrepaired, here and upstream."""
        incidents = (each for each in open_or_unrepaired(self.db, self._with_upstream) if each.severity != "info")
        return grouped((i for i in incidents if i.check in self.config.datasets[i.dataset].checks), lambda i: i.dataset)

    @cached_property
    def _troubled_above(self) -> dict[str, list[str]]:
        above = defaultdict(list)
        for name in self._incidents:
            for below in self._graph.lineage.descendants(name):
                above[below].append(name)
        return above

    @cached_property
    def _with_upstream(self) -> set[str]:
        parents = self._graph.lineage.parents
        return set(reachable("", lambda name: parents.get(name, ()) if name else self.current.datasets))

    @cached_property
    def _graph(self) -> Graph:
        return current_graph(self.db, self.config)

    @cached_property
    def _columns(self) -> ColumnLineage:
        if len(self.current.datasets) == len(self.config.datasets):
            return whole_lineage(self.db, self.config, self._graph)
        return sql_lineage(self.db, self.config, self._graph, self._with_upstream).columns
