"""The answers that on-call needs beside a failure, all from stored facts."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice
from operator import attrgetter
from typing import cast

from ebbline.common import words
from ebbline.common.readings import Cause
from ebbline.config.lineage.graph import Graph
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.gates import publications
from ebbline.evaluation.versions import differences, type_of
from ebbline.store import tables as t
from ebbline.store.gates import last_offer
from ebbline.store.history import values_of
from ebbline.store.incidents import with_past
from ebbline.store.records import RuleVersion, Snapshot
from ebbline.store.table import NOT_NULL, Between, Db
from ebbline_router.diagnosis import FEWER_ROWS, MORE_ROWS, worth_telling
from ebbline_router.incidents import Incident, Notice, title_of
from ebbline_router.message import QUERY, clip
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX

COMPARABLE = 4
LATELY_DAYS = 14
MOVES_ROWS = ("rows", "share", "repeated", "repeats")  # the causes that are rows lost or added
OTHER_FAILURES = 5
ALSO = 3  # causes that an alert names, with the first
OUTAGE_ADVICE = (
    "See that the source is up, and that Ebbline's login to it works: `ebbline validate` tries it. "
    "The periods that were missed are judged once it answers."
)


CAUSE_SAYS_IT = "None beyond the cause that was found."


class Nothing(str):
    """An answer that has nothing to report. A page shows it, and an alert leaves it out."""


class Facts:
    def __init__(self, db: Db, config: Config, graph: Graph, now: datetime) -> None:
        self.db, self.config, self.graph, self.now = db, config, graph, now

    def consumers(self, names: Sequence[str]) -> list[str]:
        """Who reads these datasets or any below them, as `dataset: consumer`."""
        below = dict.fromkeys([*names, *(child for name in names for child in self.graph.lineage.descendants(name))])
        readers = {name: self.config.datasets[name].consumers for name in below if name in self.config.datasets}
        exposed = self.graph.exposures
        return [f"{name}: {each}" for name, own in readers.items() for each in (*own, *sorted(exposed.get(name, ())))]

    def datasets_of(self, members: Sequence[Incident]) -> list[str]:
        """For an outage, those that its source holds."""
        places, datasets = dict.fromkeys(row.dataset for row in members), self.config.datasets
        if members[0].kind != "source":
            return list(places)
        return [name for name, dataset in datasets.items() if SOURCE_PREFIX + str(dataset.source) in places]

    def about(self, members: Sequence[Incident]) -> dict[str, str]:
        """`members` are incidents of one dataset or source, the gravest first."""
        lead = members[0]
        if lead.kind == "source":
            return self._about_outage(lead, self.datasets_of(members))
        if not (dataset := self.config.datasets.get(lead.dataset)):
            return {}
        checks = [dataset.checks[name] for name in dict.fromkeys(m.check for m in members) if name in dataset.checks]
        versions = t.rule_versions.find(self.db, dataset=lead.dataset, check=lead.check)
        place = next(place for place, version in enumerate(versions) if version.id == lead.rule_version_id)
        snapshot = t.snapshots.one(self.db, dataset=lead.dataset, name=lead.snapshot)
        facts = {
            "Also": " ".join(cause["message"] for cause in causes_of(lead)[1:ALSO]),
            "Period": self._span(lead),
            "Why it matters": " ".join(dict.fromkeys(check.reason for check in checks[:3])),
            "Diagnosis": _diagnosis(members),
            "Runbook": " ".join(dict.fromkeys(check.runbook for check in checks if check.runbook)),
            "Held": self._held(members),
            "Unusual?": self._comparable(lead, versions[place], snapshot),
            "Jobs ran?": self._jobs(lead, snapshot),
            "Trouble upstream?": self._upstream(lead),
            "Rule changed?": self._rule(lead, versions[: place + 1], versions[-1]),
            QUERY: next(filter(None, map(_query, members)), ""),
        }
        return {heading: text for heading, text in facts.items() if text}

    def _about_outage(self, incident: Incident, names: Sequence[str]) -> dict[str, str]:
        checks = [check for name in names for check in self.config.datasets[name].checks.values()]
        reasons = dict.fromkeys(check.reason for check in sorted(checks, key=lambda check: not check.may_page))
        return {
            "Since": words.moment(incident.opened_at),
            "Unchecked": f"{words.listing(names, 10)}. Until the source answers, any critical check holds its gate.",
            "Why it matters": " ".join(list(reasons)[:3]),
            "To do": OUTAGE_ADVICE,
        }

    def still_open(self, names: Sequence[str]) -> str:
        """So that a recovery for one consumer is not taken as the all-clear."""
        unresolved = t.incidents.find(self.db, dataset=names, resolved_at=None, severity=("critical", "warn"))
        titles = ((title_of(i.dataset, i.check, i.consumer), i) for i in sorted(unresolved, key=attrgetter("severity")))
        return words.listing(f"{title} ({each.severity}, incident {each.id})" for title, each in titles)

    def other_failures(self, members: Sequence[Incident], untold: Mapping[int, Sequence[int]], period: str) -> str:
        """A catch-up or a silence may gather several faults. An incident quotes one, and the line `period` another."""
        several = [each for each in members if untold.get(each.id) and (each.opened_with or untold[each.id][1:])]
        said = [
            f"{o.snapshot}: {clip(o.quote['message'], 600)}"
            for each in with_past(self.db, several)
            for o in each.standing_for(untold[each.id])
            if o.quote and o.snapshot != each.snapshot and f"{o.snapshot}: {o.quote['message']}" not in period
        ]
        distinct = list(dict.fromkeys(said))
        more = f" And {len(distinct) - OTHER_FAILURES:,} more." if len(distinct) > OTHER_FAILURES else ""
        return " ".join(distinct[-OTHER_FAILURES:]) + more

    def bad_downstream(self, members: Sequence[Incident]) -> str:
        """So that the recovery of a cause is not taken for that of the tables which were folded under it."""
        below = {name for each in self.datasets_of(members) for name in self.graph.lineage.descendants(each)}
        since, periods = min(each.opened_at for each in members), defaultdict[str, set[str]](set)
        for child in t.incidents.find(self.db, unrepaired=NOT_NULL, resolved_at=Between(since)) if below else ():
            if child.dataset in below and child.severity != "info":
                periods[child.dataset].update(child.unrepaired or ())
        named = [f"{name} ({words.listing(sorted(own), 3)})" for name, own in periods.items()]
        return f"{words.listing(named, 10)}. Rebuild those periods." if named else ""

    def _span(self, lead: Incident) -> str:
        dataset = self.config.datasets[lead.dataset]
        first, last = (dataset.period.label(dataset.period_at(start)) for start in (lead.since, lead.latest))
        span = first if first == last else f"{first} to {last}"
        if lead.opened_with:
            return f"{span}. It opened with {lead.opened_with}"
        return "" if span in str(lead.snapshot) else f"{span}."

    def _held(self, members: Sequence[Incident]) -> str:
        name, unresolved = members[0].dataset, dict.fromkeys(row.consumer for row in members if not row.resolved_at)
        said = [self._held_from(name, each) for each in unresolved if each in self.config.datasets[name].consumers]
        return " ".join(each for each in said if not isinstance(each, Nothing)) or Nothing(" ".join(said))

    def _held_from(self, name: str, consumer: str) -> str:
        dataset, last = self.config.datasets[name], last_offer(self.db, name, consumer)
        if not last and consumer == DEFAULT_CONSUMER:
            text: str = Nothing(f"Nothing of {name}: its readers get it as it is.")
        elif not last:
            text = Nothing(f"Nothing from {consumer}, who reads the data as it is.")
        elif last.decision == "hold":
            text = f"{last.snapshot} is held from {consumer}, who {self._reading(name, consumer)}."
            flag = [] if consumer == DEFAULT_CONSUMER else ["--consumer", consumer]
            again = shlex.join(["ebbline", "gate", name, *flag, "--snapshot", "NEW_ID"])
            text += f" Once it is repaired, run the pipeline's gate again, as in `{again}`."
        else:
            text = f"{last.snapshot} was published to {consumer} (quality: {last.quality})."
        fallback = dataset.consumers[consumer].fallback
        return f"{text} Fallback: {fallback}" if fallback else text

    def _reading(self, name: str, consumer: str) -> str:
        if not (kept := publications.current(self.db, name, consumer)):
            return "has nothing to read"
        dataset = self.config.datasets[name]
        age, limit = publications.age_of(dataset, kept, self.now), publications.max_age(dataset, consumer, holding=True)
        return f"still reads {kept.snapshot} ({words.duration(age)} old; stale from {words.duration(limit)})"

    def _comparable(self, lead: Incident, version: RuleVersion, snapshot: Snapshot) -> str:
        dataset = self.config.datasets[lead.dataset]
        grain, period, kind = dataset.period, dataset.period_at(snapshot.period_start), type_of(version.definition)
        if on_schedule := self._on_its_dates(lead, version, period):
            return on_schedule
        step = grain.per_week
        recent = [
            *values_of(self.db, version.metric_id, lead.quoted_slice, period - COMPARABLE * step, period - 1).items()
        ]
        if not recent or (kind.may_lack_value and lead.value_exact is None):
            return "" if recent else Nothing("No earlier value is on record.")
        layout = "%As at %H:%M" if grain.per_day > 1 else "%As" if step > 1 else f"{grain.noun}s"
        alike = [value for earlier, value in recent if (period - earlier) % step == 0]
        which = grain.start(period).strftime(layout) if alike else f"{grain.noun}s"
        values = alike or [value for _, value in recent[-COMPARABLE:]]
        shown = ", ".join(words.in_unit(kind.unit_for(version.definition), value) for value in values)
        return f"The {which} before, oldest first: {shown}."

    def _on_its_dates(self, lead: Incident, version: RuleVersion, period: int) -> str:
        """Where a cadence was due, the same weekdays are no guide."""
        result = t.results.last(self.db, id=(lead.details or {}).get("result_id"))
        if not (cadence := result and (result.details or {}).get("cadence")):
            return ""
        dates = _earlier_dates(self.config.datasets[lead.dataset], period, str(cadence))
        stored = values_of(self.db, version.metric_id, lead.quoted_slice, min(dates, default=period), period - 1)
        unit = type_of(version.definition).unit_for(version.definition)
        shown = ", ".join(words.in_unit(unit, stored[each]) for each in dates if each in stored)
        return shown and f"Earlier values {cadence}, oldest first: {shown}."

    def _jobs(self, lead: Incident, snapshot: Snapshot) -> str:
        size = "" if snapshot.rows is None else f" with {words.count(snapshot.rows, 'row')}"
        said = [f"Snapshot {snapshot.name} was first seen at {words.moment(snapshot.created_at)}{size}."]
        for job in sorted(self.graph.jobs.get(lead.dataset, ()))[:3]:
            if run := t.job_runs.last(self.db, "at", job=job):
                wrote = f", version {run.version}" if run.version else ""
                said.append(f"{job.removeprefix('job:')}: {run.state} at {words.moment(run.at)}{wrote}.")
        return " ".join(said) if len(said) > 1 else Nothing(f"{said[0]} No job has reported its runs.")

    def _upstream(self, lead: Incident) -> str:
        if not (above := self.graph.lineage.ancestors(lead.dataset)):
            return Nothing("No upstream dataset is declared.")
        sources = (self.config.datasets[name].source for name in above)
        places = [*above, *{SOURCE_PREFIX + source for source in sources if source}]
        rows = t.incidents.find(self.db, dataset=places, resolved_at=None)
        if lead.resolved_at:
            rows += t.incidents.find(self.db, dataset=places, resolved_at=Between(lead.opened_at))
            rows = [row for row in sorted(rows) if row.opened_at <= lead.resolved_at]
        if rows:
            return f"Yes: {words.listing(map(_as_trouble, rows))}."
        if lead.resolved_at:
            return f"No: nothing was open on {words.listing(above)} at the time."
        judged = {state.dataset: state.period_start for state in t.dataset_states.find(self.db, dataset=above)}
        if behind := [name for name in above if self.config.datasets[name].is_behind(judged.get(name), self.now)]:
            return f"Not known: {words.listing(behind)} not judged yet."
        return Nothing(f"No: nothing is open on {words.listing(above)}.")

    def _rule(self, lead: Incident, versions: Sequence[RuleVersion], newest: RuleVersion) -> str:
        """`versions` end with the one that judged the incident."""
        own = versions[-1]
        said = f"version {own.version}, in force from {own.created_at:%Y-%m-%d}"
        later = "" if own is newest else f" It was edited afterwards, on {newest.created_at:%Y-%m-%d}."
        if len(versions) == 1 or (lead.seen_at - own.created_at).days > LATELY_DAYS:
            return f"No: {said}.{later}" if later else Nothing(f"No: {said}.")
        return f"Yes: {said} ({words.listing(differences(versions[-2].definition, own.definition), 3)}).{later}"


def _as_trouble(row: Incident) -> str:
    source = row.dataset.removeprefix(SOURCE_PREFIX)
    what = f"an outage of the source {source}" if row.kind == "source" else f"{row.dataset}.{row.check}"
    silenced = ", silenced" if row.notice == Notice.SILENCED and not row.resolved_at else ""
    return f"{what} ({row.severity}, incident {row.id}{silenced})"


def causes_of(incident: Incident) -> list[Cause]:
    return cast(list[Cause], (incident.details or {}).get("causes", []))


def _query(incident: Incident) -> str:
    """That of a cause is narrower, but a query for rows that are gone shows nothing."""
    own = (
        cause["query"]
        for cause in causes_of(incident)[:1]
        if cause["what"] not in MOVES_ROWS and (cause["column"] or cause["segment"])
    )
    return str((incident.details or {}).get("query") or next(own, None) or "")


def _diagnosis(members: Sequence[Incident]) -> str:
    if not (diagnosis := members[0].diagnosis) or members[0].state != "fail":
        return ""
    causes = [cause for member in members for cause in causes_of(member)[:1]]
    moved = (cause for cause in causes if cause["what"] in MOVES_ROWS and cause["expected"] is not None)
    clues = {MORE_ROWS if (cause["value"] or 0) > (cause["expected"] or 0) else FEWER_ROWS for cause in moved}
    # Where other families of checks fail, they say for themselves that rows are lost or repeated.
    explained = causes and not {"completeness", "uniqueness", "freshness"} & set(diagnosis["failing"])
    return worth_telling(diagnosis, clues if explained else None) or Nothing(
        CAUSE_SAYS_IT if explained else diagnosis["summary"]
    )


def _earlier_dates(dataset: Dataset, period: int, cadence: str) -> list[int]:
    """The last few periods on which the schedule of this name fell."""
    from ebbline_baselines.cadences.schedules import Schedule, schedules_on

    grain, calendar = dataset.period, dataset.calendar
    codes = {code for code in schedules_on(calendar, grain, period) if Schedule.of(code).said(grain) == cadence}
    earlier = range(period - grain.per_day, period - dataset.history_periods, -grain.per_day)
    return sorted(islice((each for each in earlier if codes & schedules_on(calendar, grain, each)), COMPARABLE))
