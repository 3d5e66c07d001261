"""Answers "can I trust this table?" from the store alone."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, get_args

from ebbline.app.datasets.status import CheckStatus, CurrentResults
from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline.config.lineage.graph import Graph
from ebbline.config.model import Config
from ebbline.evaluation.results import Result, name_of
from ebbline.store import tables as t
from ebbline.store.incidents import ever_judged, incidents_on, open_or_unrepaired
from ebbline.store.lineage import current_graph, sql_lineage, whole_lineage
from ebbline.store.record_table import Db
from ebbline.store.results import newest_results
from ebbline_router.columns import ColumnLineage
from ebbline_router.damage import Damage, columns_at_fault
from ebbline_router.incidents import IncidentRecord, Occurrence
from ebbline_router.lineage import reachable
from ebbline_router.terms import RANK, State

TrustLevel = Literal["bad", "suspect", "unknown", "ok"]
WORST_TRUST_FIRST: tuple[TrustLevel, ...] = get_args(TrustLevel)
MANY_DATASETS = 100  # For more, the lineage of all is read and kept.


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
    return judge_trust(CurrentResults(db, config, [name], now), name, consumer)


def judge_trust(current: CurrentResults, name: str, consumer: str | None = None) -> Trust:
    once: dict[object, TrustReason] = {}  # Each consumer has an incident of its own for one fault.
    for reason in _TrustJudge(current, _Failures(current, [name]), [name]).reasons(name, consumer):
        once.setdefault((reason.trust, reason.dataset, reason.check, *reason.periods), reason)
    reasons = list(once.values())
    return Trust(name, consumer, reasons[0].trust if reasons else "ok", reasons)


def trust_levels(current: CurrentResults, names: Collection[str]) -> dict[str, TrustLevel]:
    """Return what `trust_of` would for each dataset, looking no further than its worst reason."""
    failures = _Failures(current, names)
    levels: dict[str, TrustLevel] = {name: "bad" for name in names if any(failures.of(name, None))}
    # Only for the others are the incidents read, and the faults upstream followed.
    others = [name for name in names if name not in levels]
    judge = _TrustJudge(current, failures, others)
    return levels | {name: next((reason.trust for reason in judge.reasons(name, None)), "ok") for name in others}


def _statuses(current: CurrentResults, name: str, consumer: str | None, state: State) -> list[CheckStatus]:
    """Return a dataset's checks that are in this state, the gravest first."""
    statuses = (
        each for each in current.notable(name).values() if each.state == state and consumer in (None, each.consumer)
    )
    return sorted(statuses, key=lambda status: -RANK[status.severity])


class _Failures:
    """The newest results of some datasets that do not pass, and what people have said of those."""

    def __init__(self, current: CurrentResults, names: Collection[str]) -> None:
        self.current = current
        stored = newest_results(current.db, dataset=names, state=("fail", "unknown"), severity=("critical", "warn"))
        self._stored = {row.id: row for row in stored}
        snapshots = {row.snapshot_id for row in stored if row.state == "fail"}
        self._incidents = incidents_on(current.db, snapshots) if snapshots else {}
        judged = ever_judged(current.db, id=set(self._incidents.values())) if snapshots else []
        self._accepted = {(i.id, o.snapshot_id) for i in judged for o in i.occurrences if i.accepts(o)}

    def result(self, name: str, status: CheckStatus) -> tuple[Result, int]:
        """Return a check's result, and the id of its snapshot or else 0."""
        stored = self._stored.get(status.result_id or 0)
        if status.result_id and not stored:  # It was a pass, of a check of Ebbline's own records.
            stored = t.results.last(self.current.db, id=status.result_id)
        return self.current.result(name, status, stored), stored.snapshot_id if stored else 0

    def of(self, name: str, consumer: str | None) -> Iterator[TrustReason]:
        """Yield the failures above `info` that no verdict accepts."""
        for status in (each for each in _statuses(self.current, name, consumer, "fail") if each.severity != "info"):
            result, snapshot = self.result(name, status)
            incident = self._incidents.get((snapshot, status.check, status.consumer))
            if (incident, snapshot) not in self._accepted:
                message = f"{name_of(result)} fails on {result.period}. {result.message}"
                yield TrustReason("bad", name, result.check, message, [result.period], incident)


class _TrustJudge:
    """Judges the datasets in `names`, and reads the store once for all of them."""

    def __init__(self, current: CurrentResults, failures: _Failures, names: Collection[str]) -> None:
        self.current, self.failures, self.names = current, failures, names
        self.db, self.config = current.db, current.config

    def reasons(self, name: str, consumer: str | None) -> Iterator[TrustReason]:
        """Yield the reasons, the worst first."""
        failing = set()
        for reason in self.failures.of(name, consumer):
            failing.add((reason.check, *reason.periods))
            yield reason
        for incident, occurrences in self._faults(name, consumer):
            if periods := sorted({o.label for o in occurrences if (incident.check, o.label) not in failing}):
                message = f"{name}.{incident.check} failed on {words.listing(periods)}, which is not repaired."
                yield TrustReason("bad", name, incident.check, message, periods, incident.id)
        yield from self._upstream_faults(name, consumer)

        unknown, dataset = _statuses(self.current, name, consumer, "unknown"), self.config.datasets[name]
        for status in (status for status in unknown if status.severity != "info"):
            result, _ = self.failures.result(name, status)
            message = f"{name_of(result)} is unknown. {result.message}"
            yield TrustReason("unknown", name, result.check, message, [result.period])
        idle = sum(status.severity == "info" and status.check in dataset.checks for status in unknown)
        if idle == len(dataset.checks) * (1 if consumer else len(dataset.consumers)):
            yield TrustReason("unknown", name, None, f"No check of {name} has a result.")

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
        return set(reachable("", lambda name: parents.get(name, ()) if name else self.names))

    @cached_property
    def _graph(self) -> Graph:
        return current_graph(self.db, self.config)

    @cached_property
    def _columns(self) -> ColumnLineage:
        if len(self.names) > MANY_DATASETS:
            return whole_lineage(self.db, self.config, self._graph)
        return sql_lineage(self.db, self.config, self._graph, self._with_upstream).columns
