"""The answers that on-call needs beside a failure, all from stored facts."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from baselines.periods import Grain
from monitor import words
from monitor.config.lineage import Graph
from monitor.config.model import DEFAULT_CONSUMER, Config
from monitor.evaluation.versions import differences
from monitor.gates import publications
from monitor.store.connection import Db, Record
from monitor.store.tables import (
    dataset_states,
    incidents,
    job_runs,
    observations,
    rule_versions,
    series,
    snapshots,
)

COMPARABLE = 4
LATELY_DAYS = 14


class Facts:
    def __init__(self, db: Db, config: Config, graph: Graph, now: datetime) -> None:
        self.db, self.config, self.graph, self.now = db, config, graph, now

    def consumers(self, names: Sequence[str]) -> list[str]:
        """Who reads these datasets or any below them, as `dataset: consumer`."""
        below = dict.fromkeys([*names, *(child for name in names for child in self.graph.lineage.descendants(name))])
        return [
            f"{name}: {consumer}"
            for name in below
            if name in self.config.datasets
            for consumer in (*self.config.datasets[name].consumers, *sorted(self.graph.exposures.get(name, ())))
        ]

    def about(self, members: Sequence[Record]) -> dict[str, str]:
        """`members` are incidents of one dataset, the gravest first."""
        lead = members[0]
        if not (dataset := self.config.datasets.get(lead.dataset)):
            return {}
        checks = [dataset.checks[name] for name in dict.fromkeys(m.check for m in members) if name in dataset.checks]
        versions = rule_versions.select().filter_by(dataset=lead.dataset, check=lead.check)
        latest = self.db.execute(versions.order_by(rule_versions.c.version.desc()).limit(2)).all()
        facts = {
            "Why it matters": " ".join(dict.fromkeys(check.reason for check in checks[:3])),
            "Diagnosis": (lead.diagnosis or {}).get("summary", ""),
            "Runbook": " ".join(dict.fromkeys(check.runbook for check in checks if check.runbook)),
            "Held": self._held(members),
            "Unusual?": self._comparable(lead, latest[0]),
            "Jobs ran?": self._jobs(lead),
            "Trouble upstream?": self._upstream(lead),
            "Rule changed?": self._rule(latest),
            "Bad rows": next((m.details["query"] for m in members if "query" in (m.details or {})), ""),
        }
        return {heading: text for heading, text in facts.items() if text}

    def _held(self, members: Sequence[Record]) -> str:
        name, said = members[0].dataset, []
        for consumer in dict.fromkeys(m.consumer for m in members if m.severity == "critical"):
            last = publications.last_decision(self.db, name, consumer)
            if not last:
                text = (
                    "Nothing: no gate is in use."
                    if consumer == DEFAULT_CONSUMER
                    else f"Nothing from {consumer}, who uses no gate."
                )
            elif last.decision == "hold":
                kept = publications.current(self.db, name, consumer)
                text = f"{last.snapshot} is held from {consumer}, who " + (
                    f"still reads {kept.snapshot}." if kept else "has nothing to read."
                )
            else:
                text = f"{last.snapshot} was published to {consumer} (quality: {last.quality})."
            policy = self.config.datasets[name].consumers.get(consumer)
            said.append(text + (f" Fallback: {policy.fallback}" if policy and policy.fallback else ""))
        return " ".join(said)

    def _comparable(self, lead: Record, version: Record) -> str:
        dataset = self.config.datasets[lead.dataset]
        grain, period, kind = dataset.period, dataset.period_at(lead.latest), version.definition["type"]
        step = {Grain.HOUR: 168, Grain.DAY: 7}.get(grain, 1)
        wanted = observations.c.period.in_([period - back * step for back in range(1, COMPARABLE + 1)])
        line = (series.c.metric_id == version.metric_id) & (series.c.slice == (lead.details or {}).get("slice", ""))
        earlier = sa.select(observations.c.value).join(series).where(line, wanted).order_by(observations.c.period)
        values = self.db.execute(earlier).scalars().all()
        if not values or kind == "schema" or (kind == "distribution" and lead.value_exact is None):
            return "No comparable value is on record."
        layout = {Grain.HOUR: "%As at %H:00", Grain.DAY: "%As"}.get(grain, f"{grain}s")
        shown = ", ".join(words.value_of(kind, value, version.definition) for value in values)
        return f"The {grain.start(period).strftime(layout)} before, oldest first: {shown}."

    def _jobs(self, lead: Record) -> str:
        snapshot = self.db.execute(snapshots.select().filter_by(dataset=lead.dataset, name=lead.snapshot)).one()
        size = "" if snapshot.rows is None else f" with {words.count(snapshot.rows, 'row')}"
        said = [f"Snapshot {snapshot.name} was first seen at {words.moment(snapshot.created_at)}{size}."]
        for job in sorted(self.graph.jobs.get(lead.dataset, ()))[:3]:
            if run := self.db.execute(job_runs.select().filter_by(job=job).order_by(job_runs.c.at.desc())).first():
                wrote = f", version {run.version}" if run.version else ""
                said.append(f"{job.removeprefix('job:')}: {run.state} at {words.moment(run.at)}{wrote}.")
        return " ".join(said if len(said) > 1 else [*said, "No job has reported its runs."])

    def _upstream(self, lead: Record) -> str:
        if not (above := self.graph.lineage.ancestors(lead.dataset)):
            return "No upstream dataset is declared."
        unresolved = incidents.select().where(incidents.c.dataset.in_(above), incidents.c.resolved_at.is_(None))
        if found := [
            f"{row.dataset}.{row.check} ({row.severity}, incident {row.id})" for row in self.db.execute(unresolved)
        ]:
            return f"Yes: {words.listing(found)}."
        states = self.db.execute(dataset_states.select().where(dataset_states.c.dataset.in_(above)))
        judged = {
            row.dataset for row in states if not self.config.datasets[row.dataset].is_behind(row.period_start, self.now)
        }
        if behind := [name for name in above if name not in judged]:
            return f"Not known: {words.listing(behind)} not judged yet."
        return f"No: nothing is open on {words.listing(above)}."

    def _rule(self, latest: Sequence[Record]) -> str:
        current = latest[0]
        since = f"version {current.version}, in force since {current.created_at:%Y-%m-%d}"
        if len(latest) == 1 or (self.now - current.created_at).days > LATELY_DAYS:
            return f"No: {since}."
        return f"Yes: {since} ({words.listing(differences(latest[1].definition, current.definition), 3)})."
