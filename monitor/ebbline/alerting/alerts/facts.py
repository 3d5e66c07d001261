"""Answers the questions that on-call has about a failure, for alerts, pages and `explain` alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from itertools import islice
from typing import NamedTuple, cast

from ebbline.alerting.alerts import origins
from ebbline.alerting.alerts.holds import GateState, gate_states
from ebbline.common import words
from ebbline.common.readings import Cause
from ebbline.config.lineage.graph import Graph
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.versions import differences, type_of
from ebbline.store import tables as t
from ebbline.store.alerts import outstanding_damage
from ebbline.store.lists import FoldedIncident
from ebbline.store.observations import values_of
from ebbline.store.record_table import Between, Db
from ebbline.store.records import RuleVersion, Snapshot
from ebbline_router.columns import ColumnLineage, Columns
from ebbline_router.damage import columns_at_fault
from ebbline_router.diagnosis import Clue, describe_sole_candidate
from ebbline_router.incidents import IncidentRecord, Notice
from ebbline_router.message import LEADING_HEADINGS, QUERY_HEADING
from ebbline_router.terms import SOURCE_PREFIX

EARLIER_VALUES = 4
OTHER_CAUSES = 2
SHOWN_GATES = 4
RECENT_EDIT_DAYS = 14
MOVES_ROWS = ("rows", "share", "repeated", "repeats")  # the causes that are rows lost or added
OUTAGE_ADVICE = (
    "See that the source is up, and that Ebbline's login to it works: `ebbline validate` tries it. "
    "The periods that were missed are judged once it answers."
)


class Topic(StrEnum):
    """What a fact is about. The values are its heading, and its key in webhooks and `explain --json`."""

    ORIGIN, CHANGES, DIFF, REACHES = LEADING_HEADINGS
    OTHER_CAUSES = "Also"
    PERIOD = "Period"
    SINCE = "Since"
    UNCHECKED = "Unchecked"
    REASON = "Why it matters"
    TO_DO = "To do"
    DIAGNOSIS = "Diagnosis"
    RUNBOOK = "Runbook"
    HELD = "Held"
    UNUSUAL = "Unusual?"
    JOBS = "Jobs ran?"
    UPSTREAM = "Trouble upstream?"
    RULE = "Rule changed?"
    BAD_ROWS = QUERY_HEADING
    OTHER_SLICES = "Other slices"


class Fact(NamedTuple):
    text: str
    is_routine: bool = False  # It has nothing to report, so a page shows it and an alert leaves it out.


class DatasetConsumer(NamedTuple):
    dataset: str
    consumer: str

    def __str__(self) -> str:
        return f"{self.dataset}: {self.consumer}"


@dataclass(frozen=True)
class Facts:
    """What is known around the incidents of one alert. Each part is looked up once, when it is first asked for."""

    db: Db
    config: Config
    graph: Graph
    columns: ColumnLineage
    now: datetime
    members: Sequence[IncidentRecord]  # the gravest first
    folded: Sequence[FoldedIncident]  # under them

    @property
    def lead(self) -> IncidentRecord:
        return self.members[0]

    @cached_property
    def datasets(self) -> list[str]:
        """The incidents' datasets, or for an outage those that its source holds."""
        names = dict.fromkeys(member.dataset for member in self.members)
        if self.lead.kind != "source":
            return list(names)
        return [name for name, dataset in self.config.datasets.items() if SOURCE_PREFIX + str(dataset.source) in names]

    @cached_property
    def datasets_below(self) -> list[str]:
        return [child for name in self.datasets for child in self.graph.lineage.descendants(name)]

    @cached_property
    def consumers(self) -> list[DatasetConsumer]:
        """Who reads the incidents' datasets, or any below them."""
        return [
            DatasetConsumer(name, consumer)
            for name in dict.fromkeys([*self.datasets, *self.datasets_below])
            if name in self.config.datasets
            for consumer in (*self.config.datasets[name].consumers, *self.graph.exposures_of([name]))
        ]

    @cached_property
    def gates(self) -> list[GateState]:
        names = {*self.datasets, *self.datasets_below}
        return gate_states(self.db, self.config, self.members, self.folded, names, self.now)

    def by_topic(self) -> dict[Topic, Fact]:
        """Return the facts in the order of reading."""
        lead = self.lead
        held = held_fact(self.gates)
        if lead.kind == "source":
            return self._about_outage() | ({Topic.HELD: held} if held.text else {})
        if not (dataset := self.config.datasets.get(lead.dataset)):
            return {}
        traced = self._traced()
        elsewhere = [] if lead.is_deploy else self._reasons_elsewhere()
        members = [member for member in self.members if member.dataset == lead.dataset]
        # A deploy explains the other failures, so their reasons and their rows would only distract.
        explained = members[:1] if lead.is_deploy else members
        checks = [dataset.checks[name] for name in dict.fromkeys(m.check for m in members) if name in dataset.checks]
        versions = t.rule_versions.find(self.db, dataset=lead.dataset, check=lead.check)
        place = [version.id for version in versions].index(lead.rule_version_id or 0)
        snapshot = t.snapshots.one(self.db, dataset=lead.dataset, name=lead.snapshot)
        facts = {
            **traced,
            Topic.OTHER_CAUSES: _other_causes(lead),
            Topic.PERIOD: Fact(_periods(dataset, lead)),
            Topic.REASON: Fact(
                join_distinct([*(check.reason for check in checks[: min(len(explained), 3)]), *elsewhere])
            ),
            Topic.DIAGNOSIS: Fact("") if traced.get(Topic.DIFF, Fact("")).text else _diagnosis(members),
            Topic.RUNBOOK: Fact(join_distinct(check.runbook for check in checks)),
            Topic.HELD: held,
            Topic.UNUSUAL: self._earlier_values(lead, versions[place], dataset.period_at(snapshot.period_start)),
            Topic.JOBS: self._jobs(lead, snapshot),
            Topic.UPSTREAM: self._upstream(lead),
            Topic.RULE: _rule_changes(lead, versions, place),
            **self._bad_rows(explained),
        }
        return {topic: fact for topic, fact in facts.items() if fact.text}

    def _bad_rows(self, members: Sequence[IncidentRecord]) -> dict[Topic, Fact]:
        """Give the first query for bad rows. It is of one slice, so say if others failed with that."""
        if not (incident := next((member for member in members if rows_query(member.details)), None)):
            return {}
        facts = {Topic.BAD_ROWS: Fact(rows_query(incident.details))}
        failures = t.occurrences.find(self.db, incident_id=incident.id) if incident.quoted_slice else []
        if any(each.snapshot == incident.snapshot and len(each.result_ids) > 1 for each in failures):
            scope = f"The query for bad rows is of {words.slice_name(incident.quoted_slice)} alone."
            command = f"ebbline explain {incident.id} --rows rows.csv"
            facts[Topic.OTHER_SLICES] = Fact(f"{scope} For the others too: `{command}`.")
        return facts

    def _reasons_elsewhere(self) -> list[str]:
        """Return the reason of the first failing check of each other dataset in an alert."""
        firsts = {m.dataset: m.check for m in reversed(self.members) if m.dataset != self.lead.dataset}
        specs = ((self.config.datasets.get(name), check) for name, check in firsts.items())
        return [spec.checks[check].reason for spec, check in specs if spec and check in spec.checks][:3]

    @cached_property
    def reached(self) -> dict[str, Columns]:
        """What the fault reaches in each dataset below its origin."""
        origin = self.lead.origin
        name = origin["dataset"] if origin else self.lead.dataset
        at_origin = [member for member in self.members if member.dataset == name]
        firsts = [member for member in at_origin if not member.origin_id]
        damage = outstanding_damage(self.db, firsts or at_origin)
        at_fault = [columns_at_fault(part.damage) for parts in damage.values() for part in parts]
        if not at_fault and origin:  # It has been repaired.
            at_fault = [frozenset(map(words.name_key, origin["columns"]))]
        columns = frozenset[str]().union(*filter(None, at_fault)) if at_fault and all(at_fault) else None
        return self.columns.below(name, columns)

    def _traced(self) -> dict[Topic, Fact]:
        """Say where the fault began, what changed there, and which columns it reaches."""
        origin = origins.origin_of(self.members)
        if not origin or origin["dataset"] not in self.config.datasets:
            return {}
        name, lead, changes = origin["dataset"], self.lead, origins.changes_of(self.members)
        reach = origins.describe_reach(self.config, self.graph, name, self.reached, lead.owner)
        described = origins.describe_changes(changes, [member.message for member in self.members])
        # With no SQL to follow, the alert's list of who is affected says as much.
        has_sql = any(self.columns.feed_of(name, child) for child in self.graph.lineage.children.get(name, ())[:3])
        return {
            Topic.ORIGIN: Fact(origins.describe_origin(origin, lead.dataset)),
            Topic.CHANGES: Fact(join_distinct([described, self._deploys_above(lead)])),
            Topic.DIFF: Fact(origins.changed_lines(changes)),
            Topic.REACHES: Fact(reach if has_sql or changes else ""),
        }

    def _deploys_above(self, lead: IncidentRecord) -> str:
        """Say so if a deploy was measured on inputs that had just changed themselves."""
        own = t.changes.last(self.db, id=lead.deployed) if lead.is_deploy else None
        above = self.graph.lineage.ancestors(lead.dataset)
        together = (
            t.changes.find(self.db, dataset=above, seen_at=own.seen_at, effect="changed", kind="sql") if own else ()
        )
        if not (names := words.listing(change.dataset for change in together)):
            return ""
        return (
            f"The SQL of {names} changed too. Both versions ran on its new rows, so the changes may offset each other."
        )

    def _about_outage(self) -> dict[Topic, Fact]:
        checks = [check for name in self.datasets for check in self.config.datasets[name].checks.values()]
        reasons = dict.fromkeys(check.reason for check in sorted(checks, key=lambda check: not check.may_page))
        unchecked = f"{words.listing(self.datasets, 10)}. Until the source answers, any critical check holds its gate."
        return {
            Topic.SINCE: Fact(words.moment(self.lead.opened_at)),
            Topic.UNCHECKED: Fact(unchecked),
            Topic.REASON: Fact(" ".join(list(reasons)[:3])),
            Topic.TO_DO: Fact(OUTAGE_ADVICE),
        }

    def _earlier_values(self, lead: IncidentRecord, version: RuleVersion, period: int) -> Fact:
        """Show the values of comparable periods: those of the same cadence, or else the same time of the week."""
        dataset = self.config.datasets[lead.dataset]
        grain = dataset.period
        check_type = type_of(version.definition)

        def values_from(first: int) -> dict[int, float]:
            return values_of(self.db, version.metric_id, lead.quoted_slice, first, period - 1)

        def show(values: Iterable[float]) -> str:
            return ", ".join(words.in_unit(check_type.unit_for(version.definition), value) for value in values)

        result = t.results.last(self.db, id=lead.quoted_result_id)
        if cadence := result and (result.details or {}).get("cadence"):
            dates = _earlier_dates(dataset, period, str(cadence))
            stored = values_from(min(dates, default=period))
            if shown := show(stored[date] for date in dates if date in stored):
                return Fact(f"Earlier values {cadence}, oldest first: {shown}.")

        if not (recent := values_from(period - EARLIER_VALUES * grain.per_week)):
            return Fact("No earlier value is on record.", is_routine=True)
        if check_type.may_lack_value and lead.value_exact is None:
            return Fact("")
        alike = [value for earlier, value in recent.items() if (period - earlier) % grain.per_week == 0]
        which = f"{grain.noun}s"
        if alike and grain.per_week > 1:
            which = grain.start(period).strftime("%As at %H:%M" if grain.per_day > 1 else "%As")
        return Fact(f"The {which} before, oldest first: {show(alike or list(recent.values())[-EARLIER_VALUES:])}.")

    def _jobs(self, lead: IncidentRecord, snapshot: Snapshot) -> Fact:
        size = "" if snapshot.rows is None else f" with {words.count(snapshot.rows, 'row')}"
        first_seen = f"Snapshot {snapshot.name} was first seen at {words.moment(snapshot.created_at)}{size}."
        runs = []
        for job in sorted(self.graph.jobs.get(lead.dataset, ()))[:3]:
            if run := t.job_runs.last(self.db, "at", job=job):
                wrote = f", version {run.version}" if run.version else ""
                runs.append(f"{job.removeprefix('job:')}: {run.state} at {words.moment(run.at)}{wrote}.")
        return Fact(f"{first_seen} {' '.join(runs) or 'No job has reported its runs.'}", is_routine=not runs)

    def _upstream(self, lead: IncidentRecord) -> Fact:
        """Name the incidents upstream that are open, or for a closed incident those that were open with it."""
        if not (above := self.graph.lineage.ancestors(lead.dataset)):
            return Fact("No upstream dataset is declared.", is_routine=True)
        sources = (self.config.datasets[name].source for name in above)
        names = [*above, *{SOURCE_PREFIX + source for source in sources if source}]
        incidents = t.incidents.find(self.db, dataset=names, resolved_at=None)
        if lead.resolved_at:
            incidents += t.incidents.find(self.db, dataset=names, resolved_at=Between(lead.opened_at))
            incidents = [incident for incident in sorted(incidents) if incident.opened_at <= lead.resolved_at]
        if incidents:
            return Fact(f"Yes: {words.listing(map(_name_upstream, incidents))}.")
        if lead.resolved_at:
            return Fact(f"No: nothing was open on {words.listing(above)} at the time.")
        judged = {state.dataset: state.period_start for state in t.dataset_states.find(self.db, dataset=above)}
        if behind := [name for name in above if self.config.datasets[name].is_behind(judged.get(name), self.now)]:
            return Fact(f"Not known: {words.listing(behind)} not judged yet.")
        return Fact(f"No: nothing is open on {words.listing(above)}.", is_routine=True)


def join_distinct(texts: Iterable[str | None], separator: str = " ") -> str:
    return separator.join(dict.fromkeys(filter(None, texts)))


def held_fact(states: Sequence[GateState]) -> Fact:
    notable = [state for state in states if not state.is_routine]
    texts = [state.text for state in (notable or states)[:SHOWN_GATES]]
    if more := [f"{state.consumer} ({state.dataset})" for state in notable[SHOWN_GATES:] if state.is_held]:
        texts.append(f"Also held: {words.listing(more, 10)}.")
    return Fact(" ".join(texts), is_routine=not notable)


def period_labels(dataset: Dataset, incidents: Sequence[IncidentRecord]) -> list[str]:
    """Return the labels of the first and the last failing period, or just one if they are the same."""
    starts = min(incident.since for incident in incidents), max(incident.latest for incident in incidents)
    return list(dict.fromkeys(dataset.period.label(dataset.period_at(start)) for start in starts))


def _periods(dataset: Dataset, lead: IncidentRecord) -> str:
    span = " to ".join(period_labels(dataset, [lead]))
    if lead.opened_with:
        return f"{span}. It opened with {lead.opened_with}"
    return "" if span in str(lead.snapshot) else f"{span}."  # Most snapshots are named after their period.


def _rule_changes(lead: IncidentRecord, versions: Sequence[RuleVersion], place: int) -> Fact:
    """Say whether the rule was edited shortly before the incident. `place` is that of the version that judged it."""
    version, newest = versions[place], versions[-1]
    in_force = f"version {version.version}, in force from {version.created_at:%Y-%m-%d}"
    later = "" if version is newest else f" It was edited afterwards, on {newest.created_at:%Y-%m-%d}."
    if not place or (lead.seen_at - version.created_at).days > RECENT_EDIT_DAYS:
        return Fact(f"No: {in_force}.{later}", is_routine=not later)
    edits = words.listing(differences(versions[place - 1].definition, version.definition), 3)
    return Fact(f"Yes: {in_force} ({edits}).{later}")


def _name_upstream(incident: IncidentRecord) -> str:
    source = incident.dataset.removeprefix(SOURCE_PREFIX)
    what = f"an outage of the source {source}" if incident.kind == "source" else f"{incident.dataset}.{incident.check}"
    silenced = ", silenced" if incident.notice == Notice.SILENCED and not incident.resolved_at else ""
    return f"{what} ({incident.severity}, incident {incident.id}{silenced})"


def causes_of(details: Mapping[str, object] | None) -> list[Cause]:
    return cast(list[Cause], (details or {}).get("causes", []))


def _other_causes(incident: IncidentRecord) -> Fact:
    others = [cause["message"] for cause in causes_of(incident.details)[1:] if cause["message"] not in incident.message]
    return Fact(" ".join(others[:OTHER_CAUSES]))


def rows_query(details: Mapping[str, object] | None) -> str:
    """Return the check's query for bad rows, or else its first cause's. One for rows that are gone shows nothing."""
    query = (details or {}).get("query")
    for cause in causes_of(details)[:1]:
        if cause["what"] not in MOVES_ROWS and (cause["column"] or cause["segment"]):
            query = query or cause["query"]
    return str(query or "")


def _diagnosis(members: Sequence[IncidentRecord]) -> Fact:
    if not (diagnosis := members[0].diagnosis) or members[0].state != "fail":
        return Fact("")
    causes = [cause for member in members for cause in causes_of(member.details)[:1]]
    # A share may rise or fall because rows have moved, so only one that has vanished shows a loss.
    moved = (c for c in causes if c["what"] in MOVES_ROWS and c["expected"] is not None)
    moved = (c for c in moved if c["what"] != "share" or not c["value"])
    clues: set[Clue] = {"more_rows" if (c["value"] or 0) > (c["expected"] or 0) else "fewer_rows" for c in moved}
    # Where other families of checks fail, they say for themselves that rows are lost or repeated.
    is_explained = causes and not {"completeness", "uniqueness", "freshness"} & set(diagnosis["failing"])
    if any(cause["what"] == "clock" for cause in causes):
        return Fact("Perhaps a loader writes local time for UTC, or the reverse. If so: correct it, and reload.")
    if guess := describe_sole_candidate(diagnosis, clues if is_explained else None):
        return Fact(guess)
    return Fact("None beyond the cause that was found." if is_explained else diagnosis["summary"], is_routine=True)


def _earlier_dates(dataset: Dataset, period: int, cadence: str) -> list[int]:
    """Return the last few periods on which the schedule of this name fell. A result stores only the name."""
    from ebbline_baselines.cadences.schedules import Schedule, schedules_on

    grain, calendar = dataset.period, dataset.calendar
    codes = {code for code in schedules_on(calendar, grain, period) if Schedule.of(code).describe(grain) == cadence}
    earlier = range(period - grain.per_day, period - dataset.history_periods, -grain.per_day)
    return sorted(islice((other for other in earlier if codes & schedules_on(calendar, grain, other)), EARLIER_VALUES))
