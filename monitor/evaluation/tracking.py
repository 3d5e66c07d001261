"""Opens, joins and closes incidents from an evaluation's results."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from monitor import words
from monitor.config.model import Config
from monitor.errors import SourceDown
from monitor.evaluation.diagnosing import diagnosis_of
from monitor.evaluation.model import Evaluation, Measured, Outcome, point_of
from monitor.evaluation.results import gravity
from monitor.evaluation.versions import limits_of
from monitor.secrets import scrub
from monitor.store.connection import Db, Record, insert, update, upsert
from monitor.store.tables import incidents, occurrences, snapshots
from monitor.store.timeline import close, note, opening, told_again
from router.incidents import Finding, OpenIncident, Step, next_step
from router.notices import Notice
from router.severity import highest

EXPECTED_UNKNOWNS = {"learning", "period_open", "pending", SourceDown.CODE}
# What a verdict of `new-normal` makes pass, with no change to the config.
LEARNED_FAULTS = {
    "below_band",
    "above_band",
    "unexpected_zero",
    "zero_baseline",
    "distribution_moved",
    "slice_vanished",
}
SHOWN_SLICES, KEPT_RESULTS = 3, 200


@dataclass(slots=True)
class Judged:
    measured: Measured
    outcome: Outcome
    row: dict[str, Any]
    result_id: int

    @property
    def state(self) -> str:
        return self.outcome.judgement.state

    @property
    def code(self) -> str:
        return self.outcome.judgement.code

    @property
    def severity(self) -> str:
        return str(self.row["severity"])

    @property
    def is_learned(self) -> bool:
        check = self.measured.check
        learned_schema = check.type == "schema" and not getattr(check, "columns", None)
        return self.code in LEARNED_FAULTS or learned_schema or (self.code == "stale" and bool(self.row["slice"]))


def _message(faults: list[Judged], slices: int) -> str:
    if not faults[0].row["slice"]:
        return str(faults[0].row["message"])
    shown = " ".join(f"[{words.slice_name(j.row['slice'])[:120]}] {j.row['message']}" for j in faults[:SHOWN_SLICES])
    more = f" And {len(faults) - SHOWN_SLICES:,} more." if len(faults) > SHOWN_SLICES else ""
    return scrub(f"{len(faults):,} of {words.count(slices, 'slice')}: {shown}{more}")


def _still_empty(incident: Record, listed: list[Judged]) -> bool:
    check = listed[0].measured.check
    if check.type != "volume" or not check.learns or incident.value_exact != "0" or incident.verdict == "false-alarm":
        return False
    return any(j.row["slice"] == incident.details["slice"] and j.outcome.reading.value == 0 for j in listed)


class Tracker:
    def __init__(
        self, db: Db, config: Config, evaluation: Evaluation, versions: Mapping[str, Record], published: bool | None
    ) -> None:
        self.db, self.config, self.evaluation = db, config, evaluation
        self.versions, self.published = versions, published
        self.now, self.dataset = evaluation.now, evaluation.dataset
        unresolved = incidents.select().where(incidents.c.dataset == evaluation.name, incidents.c.resolved_at.is_(None))
        self.open = {(row.check, row.consumer): row for row in db.execute(unresolved)}
        self.diagnoses: dict[int, dict[str, Any] | None] = {}

    def track(self, judgements: Mapping[tuple[int, str, str], list[Judged]], taken: Mapping[int, Record]) -> None:
        for key, incident in list(self.open.items()):
            gone = incident.kind == "check" and incident.check not in self.dataset.checks
            if gone or incident.consumer not in self.dataset.consumers:
                close(self.db, self.open.pop(key), self.now, Step.RULE_CHANGED, "It is no longer in the config.")
        empty = self._periods_rightly_empty()
        for (period, check, consumer), listed in sorted(judgements.items(), key=lambda item: item[0][0]):
            if (check, consumer) in self.open or any(judged.state != "pass" for judged in listed):
                quiet = EXPECTED_UNKNOWNS | ({"no_rows"} if period in empty else set())
                self._apply(period, consumer, listed, taken[period], quiet)

    def _periods_rightly_empty(self) -> set[int]:
        """Where a volume check expected no rows, the other checks' lack of them is no news."""
        return {
            period
            for measured in self.evaluation.checks
            if measured.check.type == "volume" and not measured.check.where
            for (period, name), outcome in measured.outcomes.items()
            if not name and outcome.judgement.state == "pass" and outcome.reading.value == 0
        }

    def _apply(self, period: int, consumer: str, listed: list[Judged], snapshot: Record, quiet: set[str]) -> None:
        measured = listed[0].measured
        incident, start = self.open.get((measured.name, consumer)), snapshot.period_start
        faults = [judged for judged in listed if judged.state != "pass" and judged.code not in quiet]
        faults.sort(key=lambda judged: gravity(judged.state, judged.severity), reverse=True)
        lead = next(iter(faults or [judged for judged in listed if judged.state == "pass"]), listed[0])
        finding = Finding(
            state=lead.state,
            severity=lead.severity,
            period=start,
            limits=limits_of(self.versions[measured.name].definition),
            sighting=f"{snapshot.name} {self.now.isoformat() if measured.check.describes_now else ''}",
            quiet=lead.state != "pass" and not faults,
            measured=lead.code != SourceDown.CODE,
            known_before=bool(faults) and self._known_before(period, measured, consumer, lead.state),
            level_changed=any(judged.code == "level_changed" for judged in listed),
            still_empty=bool(incident) and _still_empty(incident, listed),
            published=bool(self.published),
            recover_after=measured.check.recover_after,
        )
        restated = {datetime.fromisoformat(text) for text in incident.restated} if incident else set()
        restated = {pin for pin in restated if pin >= self.dataset.starts(self.evaluation.first_revisited - 1)}
        step = next_step(self._as_open(incident, restated) if incident else None, finding)
        if step.closes:
            ended = self.open.pop((measured.name, consumer))
            close(self.db, ended, self.now, step, f"{snapshot.name}: {lead.row['message']}")
            return
        is_earlier = period in measured.revisited and period != self.evaluation.newest
        if finding.state == "pass":
            restated.discard(start)
        elif is_earlier and finding.state == "fail" and step is not Step.NOTHING:
            restated.add(start)
        values: dict[str, Any] = {"restated": sorted(pin.isoformat() for pin in restated)}
        if step in (Step.OPEN, Step.JOIN, Step.RAISE):
            message = _message(faults, len(listed))
            values |= self._describe(incident, period, snapshot, finding, faults, message)
            incident = self._fail(incident, step, consumer, snapshot, values, measured)
            self._occur(incident, step, period, snapshot, faults, message)
        elif incident:
            values |= self._stay_open(incident, step, snapshot, finding, lead)
            incident = update(self.db, incidents, incident.id, **values)
        if incident:
            self.open[measured.name, consumer] = incident

    def _stay_open(
        self, incident: Record, step: Step, snapshot: Record, finding: Finding, lead: Judged
    ) -> dict[str, Any]:
        """Count a pass towards recovery, or start the count again where there is no evidence."""
        if step is Step.PASS:
            passes = incident.passes + 1
            said = f"Passed on {snapshot.name}: {passes} of {finding.recover_after} needed to recover."
            note(self.db, incident.id, self.now, step, said)
            return {"passes": passes, "last_pass": finding.sighting}
        if step is Step.NO_EVIDENCE and incident.last_pass != (unseen := f"unknown {snapshot.name}"):
            said = f"Unknown on {snapshot.name}, so it stays open. {lead.row['message']}"
            note(self.db, incident.id, self.now, step, said)
            return {"passes": 0, "last_pass": unseen}
        return {}

    @staticmethod
    def _as_open(row: Record, restated: set[datetime]) -> OpenIncident:
        return OpenIncident(
            row.state, row.severity, row.latest, row.limits, row.passes, row.last_pass, frozenset(restated), row.gated
        )

    def _known_before(self, period: int, measured: Measured, consumer: str, state: str) -> bool:
        replayed = measured.history.last is not None and measured.history.last > self.evaluation.newest
        if self.published is not None or (period == self.evaluation.newest and not replayed):
            return False
        earlier = sa.select(occurrences.c.state).join(incidents).join(snapshots)
        earlier = earlier.where(incidents.c.dataset == self.evaluation.name, incidents.c.check == measured.name)
        earlier = earlier.where(
            incidents.c.consumer == consumer, snapshots.c.period_start == self.dataset.starts(period)
        )
        return bool({"fail", state} & set(self.db.execute(earlier).scalars()))

    def _describe(
        self, incident: Record, period: int, snapshot: Record, finding: Finding, faults: list[Judged], message: str
    ) -> dict[str, Any]:
        lead, version = faults[0], self.versions[faults[0].measured.name]
        # Nothing lowers a severity by itself. A person's edit of the rule does.
        edited = not incident or incident.rule_version_id != version.id
        values = {
            "state": "fail" if incident and incident.state == "fail" else finding.state,
            "severity": finding.severity if edited else highest([incident.severity, finding.severity]),
            "since": min(incident.since, finding.period) if incident else finding.period,
            "seen_at": self.now,
            "passes": 0,
            "last_pass": None,
            "limits": finding.limits,
            "rule_version_id": version.id,
            "owner": self.config.owner_of(self.evaluation.name, lead.measured.name) or lead.measured.check.owner,
            "gated": self.published is not None or bool(incident and incident.gated),
        }
        if incident and finding.period < incident.latest:
            return values
        if period not in self.diagnoses:
            self.diagnoses[period] = diagnosis_of(self.evaluation, period)
        if incident and not incident.opened_with and incident.snapshot != snapshot.name:
            values["opened_with"] = f"{incident.snapshot}: {incident.message}"
        ongoing = lead.measured.check.describes_now or not self.dataset.timed
        return values | {
            "latest": finding.period,
            "until": max(self.now, finding.period) if ongoing else self.dataset.starts(period + 1),
            "snapshot": snapshot.name,
            "message": message,
            "value_exact": lead.row["value_exact"],
            "expected": lead.row["expected"],
            "details": {"result_id": lead.result_id, "slice": lead.row["slice"], **lead.outcome.findings},
            "diagnosis": self.diagnoses[period],
            "learned": all(judged.is_learned for judged in faults),
        }

    def _fail(
        self, incident: Record, step: Step, consumer: str, snapshot: Record, values: dict[str, Any], measured: Measured
    ) -> Record:
        group = {"alert_group": f"snapshot {snapshot.id}"}
        if step is Step.OPEN:
            identity = {"dataset": self.evaluation.name, "check": measured.name, "consumer": consumer}
            kind = "check" if measured.metric else "upkeep"
            return insert(self.db, incidents, **opening(self.now) | identity | group | values, kind=kind)
        if step is Step.RAISE:
            values |= told_again(self.now) | group
        elif incident.notice == Notice.FOLDED and values.get("latest", incident.latest) > incident.latest:
            values |= {"owed_at": self.now} | group
        return update(self.db, incidents, incident.id, **values)

    def _occur(
        self, incident: Record, step: Step, period: int, snapshot: Record, faults: list[Judged], message: str
    ) -> None:
        key = {"incident_id": incident.id, "snapshot_id": snapshot.id}
        if step is not Step.JOIN or not self.db.execute(occurrences.select().filter_by(**key)).first():
            what = f"{faults[0].state} at {faults[0].severity} on {snapshot.name}"
            note(self.db, incident.id, self.now, step, f"{step.capitalize()}: {what}. {message}")
        occurrence = {
            "state": faults[0].state,
            "metric_id": faults[0].measured.history.metric_id,
            "period": period,
            "points": {j.row["slice"]: None if j.code == "stale" else point_of(j.outcome.reading) for j in faults},
            "result_ids": [judged.result_id for judged in faults[:KEPT_RESULTS]],
        }
        upsert(self.db, occurrences, [key | occurrence])
