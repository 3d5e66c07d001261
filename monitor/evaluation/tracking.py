"""Opens, joins and closes incidents from an evaluation's results."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from monitor import words
from monitor.config.model import Config
from monitor.evaluation.diagnosing import diagnosis_of
from monitor.evaluation.faults import fault_of, read_faults
from monitor.evaluation.model import Evaluation, Measured, Outcome
from monitor.evaluation.versions import limits_of
from monitor.secrets import scrub
from monitor.store import occurrences as past
from monitor.store.connection import Db, Record, insert, update, upsert
from monitor.store.occurrences import Fate
from monitor.store.tables import incidents, occurrences
from monitor.store.timeline import close, note, opening, told_again
from router.incidents import Finding, OpenIncident, Step, next_step
from router.news import unseen
from router.notices import Notice
from router.terms import gravity, highest

EXPECTED_UNKNOWNS = {"learning", "period_open", "pending", "source_unreachable"}
SHOWN_SLICES = 3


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
        return self.measured.check.rule.can_learn(self.outcome.judgement.code, bool(self.row["slice"]))


def _message(faults: list[Judged], slices: int) -> str:
    if not faults[0].row["slice"]:
        return str(faults[0].row["message"])
    shown = " ".join(f"[{words.slice_name(j.row['slice'])[:120]}] {j.row['message']}" for j in faults[:SHOWN_SLICES])
    more = f" And {len(faults) - SHOWN_SLICES:,} more." if len(faults) > SHOWN_SLICES else ""
    return scrub(f"{len(faults):,} of {words.count(slices, 'slice')}: {shown}{more}")


def _still_empty(incident: Record, listed: list[Judged]) -> bool:
    check = listed[0].measured.check
    if (
        not check.metric.counts_rows
        or not check.learns
        or incident.value_exact != "0"
        or incident.verdict == "false-alarm"
    ):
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
        self.earlier: dict[tuple[int, str, str], list[Record]] = defaultdict(list)
        self.diagnoses: dict[int, dict[str, Any] | None] = {}
        self.raised: set[int] = set()  # in this evaluation; they keep the quote that raised them

    def track(self, judgements: Mapping[tuple[int, str, str], list[Judged]], taken: Mapping[int, Record]) -> None:
        for key, incident in list(self.open.items()):
            gone = incident.kind == "check" and incident.check not in self.dataset.checks
            if gone or incident.consumer not in self.dataset.consumers:
                close(self.db, self.open.pop(key), self.now, Step.RULE_CHANGED, "It is no longer in the config.")
        for row in past.in_periods(self.db, self.evaluation.name, {period for period, _, _ in judgements}):
            self.earlier[row.period, row.check, row.consumer].append(row)
        empty = self._periods_rightly_empty()
        for place, listed in sorted(judgements.items(), key=lambda item: item[0][0]):
            period, check, consumer = place
            if (check, consumer) in self.open or place in self.earlier or any(j.state != "pass" for j in listed):
                quiet = EXPECTED_UNKNOWNS | ({"no_rows"} if period in empty else set())
                self._apply(period, consumer, listed, taken[period], quiet)

    def _periods_rightly_empty(self) -> set[int]:
        """Where a volume check expected no rows, the other checks' lack of them is no news."""
        return {
            period
            for measured in self.evaluation.checks
            if measured.check.metric.counts_rows and not measured.check.where
            for (period, name), outcome in measured.outcomes.items()
            if not name and outcome.judgement.state == "pass" and outcome.reading.value == 0
        }

    def _apply(self, period: int, consumer: str, listed: list[Judged], snapshot: Record, quiet: set[str]) -> None:
        measured = listed[0].measured
        incident, start = self.open.get((measured.name, consumer)), snapshot.period_start
        earlier = self.earlier.get((period, measured.name, consumer), [])
        recorded = next(
            (o for o in earlier if incident and (o.incident_id, o.snapshot_id) == (incident.id, snapshot.id)), None
        )
        faults = [judged for judged in listed if judged.state != "pass" and judged.code not in quiet]
        faults.sort(key=lambda judged: gravity(judged.state, judged.severity), reverse=True)
        lead = next(iter(faults or [judged for judged in listed if judged.state == "pass"]), listed[0])
        news = self._news(incident, recorded, faults) if incident and faults else set()
        finding = Finding(
            state=lead.state,
            severity=lead.severity,
            period=start,
            limits=limits_of(self.versions[measured.name].definition),
            sighting=f"{snapshot.name} {self.now.isoformat() if measured.check.metric.describes_now else ''}",
            quiet=lead.state != "pass" and not faults,
            measured=lead.code != "source_unreachable",
            known_before=bool(faults) and self._known_before(period, earlier, faults),
            is_news=bool(news),
            level_changed=any(judged.code == "level_changed" for judged in listed),
            still_empty=bool(incident) and _still_empty(incident, listed),
            published=bool(self.published),
            recover_after=measured.check.recover_after,
        )
        restated = {datetime.fromisoformat(text) for text in incident.restated} if incident else set()
        restated = {pin for pin in restated if pin >= self.dataset.starts(self.evaluation.first_revisited - 1)}
        step = next_step(self._as_open(incident, restated) if incident else None, finding)
        occurs = step in (Step.OPEN, Step.JOIN, Step.RAISE, Step.NEWS)
        if occurs or finding.state == "pass":
            self._supersede([o for o in earlier if not (occurs and o is recorded)], snapshot, finding)
        if step.closes:
            self._close(self.open.pop((measured.name, consumer)), step, snapshot, lead)
            return
        is_earlier = period in measured.revisited and period != self.evaluation.newest
        if finding.state == "pass":
            restated.discard(start)
        elif is_earlier and finding.state == "fail" and occurs:
            restated.add(start)
        values: dict[str, Any] = {"restated": sorted(pin.isoformat() for pin in restated)}
        if occurs:
            shown = sorted(faults, key=lambda judged: judged.row["slice"] not in news)
            quote = self._quote(period, snapshot, faults, _message(shown, len(listed)))
            values |= self._describe(incident, period, finding, measured)
            if self._speaks_of(incident, step, recorded, snapshot):
                values |= self._quoting(incident, quote)
            if step in (Step.RAISE, Step.NEWS):
                values |= self._raise(incident, snapshot, keeps_verdict=bool(recorded) and not news)
            incident = self._fail(incident, step, consumer, snapshot, values, measured)
            self._occur(incident, step, recorded, period, snapshot, faults, quote)
        elif incident:
            values |= self._stay_open(incident, step, snapshot, finding, lead, earlier)
            incident = update(self.db, incidents, incident.id, **values)
        if incident and earlier and not incident.awaits_gate and self._is_about_a_period(measured):
            incident = self._quote_what_stands(incident)
        if incident:
            self.open[measured.name, consumer] = incident

    def _is_about_a_period(self, measured: Measured) -> bool:
        return self.dataset.timed and not measured.check.metric.describes_now

    def _news(self, incident: Record, recorded: Record, faults: list[Judged]) -> set[str]:
        """The slices that fail beyond what a person acknowledged or judged."""
        if (incident.status != "acknowledged" and not incident.verdict) or (recorded and recorded.was_news):
            return set()
        seen = read_faults(self.db, [*(incident.acknowledged_results or ()), *(incident.judged_results or ())])
        beyond = {fault.slice for fault in unseen(seen, (fault_of(SimpleNamespace(**j.row)) for j in faults))}
        # On a snapshot that is on record the values are the same, and only a limit or a baseline has moved.
        return beyond - recorded.points.keys() if recorded else beyond

    def _known_before(self, period: int, earlier: list[Record], faults: list[Judged]) -> bool:
        last = faults[0].measured.history.last
        replayed = last is not None and last > self.evaluation.newest
        if self.published is not None or (period == self.evaluation.newest and not replayed):
            return False
        alike = [o for o in earlier if o.state in ("fail", faults[0].state) and (replayed or o.fate != Fate.SUPERSEDED)]
        if replayed or not alike:
            return bool(alike)
        seen = read_faults(self.db, (number for row in alike for number in row.result_ids))
        return not unseen(seen, (fault_of(SimpleNamespace(**judged.row)) for judged in faults))

    def _supersede(self, earlier: list[Record], snapshot: Record, finding: Finding) -> None:
        for row in earlier:
            # A gate's candidate says nothing of the rows that the dataset itself holds.
            if row.fate == Fate.SUPERSEDED or (snapshot.location and not row.location):
                continue
            past.change(self.db, row, fate=Fate.SUPERSEDED)
            if row.fate == Fate.UNREPAIRED:
                past.refresh_unrepaired(self.db, row.incident_id)
                what = "passes now" if finding.state == "pass" else "has changed, and is followed anew"
                note(self.db, row.incident_id, self.now, "repaired", f"{row.label} {what}, on {snapshot.name}.")

    def _close(self, incident: Record, step: Step, snapshot: Record, lead: Judged) -> None:
        if step is not Step.RULE_CHANGED and self._is_about_a_period(lead.measured):
            for row in past.of_incident(self.db, incident.id):
                if row.state == "fail" and not row.fate and not row.location:
                    past.change(self.db, row, fate=Fate.UNREPAIRED)
            incident = past.refresh_unrepaired(self.db, incident.id)
        left = f" Still bad: {words.listing(incident.unrepaired)}." if incident.unrepaired else ""
        close(self.db, incident, self.now, step, f"{snapshot.name}: {lead.row['message']}{left}")

    def _stay_open(
        self, incident: Record, step: Step, snapshot: Record, finding: Finding, lead: Judged, earlier: list[Record]
    ) -> dict[str, Any]:
        """Count a pass towards recovery, or start the count again where there is no evidence."""
        if step is Step.PASS:
            passes = incident.passes + 1
            said = f"Passed on {snapshot.name}: {passes} of {finding.recover_after} needed to recover."
            note(self.db, incident.id, self.now, step, said)
            return {"passes": passes, "last_pass": finding.sighting}
        if step is Step.NO_EVIDENCE and incident.last_pass != (lacking := f"unknown {snapshot.name}"):
            said = f"Unknown on {snapshot.name}, so it stays open. {lead.row['message']}"
            note(self.db, incident.id, self.now, step, said)
            return {"passes": 0, "last_pass": lacking}
        if step is Step.AWAITS_GATE and (snapshot.location or self._failed_in_own_rows(incident)):
            passing = "Every slice passes." if lead.row["slice"] else lead.row["message"]
            said = f"The data passes now. {passing} Only the gate remains: offer it a new snapshot."
            if not incident.awaits_gate:
                note(self.db, incident.id, self.now, step, said)
            quote = self._quote(self.dataset.period_at(finding.period), snapshot, [lead], said)
            quote |= {"state": incident.state, "diagnosis": None, "learned": incident.learned}
            return self._quoting(incident, quote) | {"awaits_gate": True, "seen_at": self.now}
        return {}

    def _failed_in_own_rows(self, incident: Record) -> bool:
        """A pass of the dataset says nothing of a file or table that was offered in its place."""
        places = [row.location for row in past.of_incident(self.db, incident.id)]
        return any(place is None or place.startswith("dataset:") for place in places)

    @staticmethod
    def _as_open(row: Record, restated: set[datetime]) -> OpenIncident:
        return OpenIncident(
            row.state, row.severity, row.latest, row.limits, row.passes, row.last_pass, frozenset(restated), row.gated
        )

    def _describe(self, incident: Record, period: int, finding: Finding, measured: Measured) -> dict[str, Any]:
        version = self.versions[measured.name]
        # Nothing lowers a severity by itself. A person's edit of the rule does.
        edited = not incident or incident.rule_version_id != version.id
        values = {
            "severity": finding.severity if edited else highest([incident.severity, finding.severity]),
            "since": min(incident.since, finding.period) if incident else finding.period,
            "seen_at": self.now,
            "passes": 0,
            "last_pass": None,
            "limits": finding.limits,
            "rule_version_id": version.id,
            "gated": self.published is not None or bool(incident and incident.gated),
        }
        if incident and finding.period < incident.latest:
            return values
        until = self.dataset.starts(period + 1) if self._is_about_a_period(measured) else max(self.now, finding.period)
        return values | {"latest": finding.period, "until": until}

    def _quote(self, period: int, snapshot: Record, faults: list[Judged], message: str) -> dict[str, Any]:
        lead = faults[0]
        if period not in self.diagnoses:
            self.diagnoses[period] = diagnosis_of(self.evaluation, period)
        return {
            "state": lead.state,
            "snapshot": snapshot.name,
            "message": message,
            "value_exact": lead.row["value_exact"],
            "expected": lead.row["expected"],
            "details": {"result_id": lead.result_id, "slice": lead.row["slice"], **lead.outcome.findings},
            "diagnosis": self.diagnoses[period],
            "learned": all(judged.is_learned for judged in faults),
        }

    def _speaks_of(self, incident: Record, step: Step, recorded: Record, snapshot: Record) -> bool:
        """An incident quotes the result that raised it, and after that the newest."""
        if step is not Step.JOIN or incident.awaits_gate or snapshot.name == incident.snapshot:
            return True
        return not recorded and incident.id not in self.raised and snapshot.period_start >= incident.latest

    @staticmethod
    def _quoting(incident: Record, quote: dict[str, Any]) -> dict[str, Any]:
        first = incident and not incident.opened_with and incident.snapshot != quote["snapshot"]
        opened_with = {"opened_with": f"{incident.snapshot}: {incident.message}"} if first else {}
        return quote | opened_with | {"awaits_gate": False}

    def _quote_what_stands(self, incident: Record) -> Record:
        """When the period that is quoted has been repaired, another that keeps the incident open takes its place."""
        standing = [row for row in past.of_incident(self.db, incident.id) if not row.fate]
        if any(row.snapshot == incident.snapshot for row in standing):
            return incident
        best = max((row for row in standing if row.quote), key=lambda r: (r.state == "fail", r.period), default=None)
        return update(self.db, incidents, incident.id, **self._quoting(incident, best.quote)) if best else incident

    def _raise(self, incident: Record, snapshot: Record, keeps_verdict: bool) -> dict[str, Any]:
        self.raised.add(incident.id)
        values = told_again(self.now) | {"alert_group": f"snapshot {snapshot.id}"}
        if keeps_verdict or not incident.verdict:
            return values
        past.end_episode(self.db, incident)
        return values | {"verdict": None, "judged_results": None, "edit_needed": None, "news_at": self.now}

    def _fail(
        self, incident: Record, step: Step, consumer: str, snapshot: Record, values: dict[str, Any], measured: Measured
    ) -> Record:
        group = {"alert_group": f"snapshot {snapshot.id}"}
        if step is Step.OPEN:
            name = self.evaluation.name
            owner = self.config.owner_of(name, measured.name) or measured.check.owner
            identity = {"dataset": name, "check": measured.name, "consumer": consumer, "owner": owner}
            kind = "check" if measured.digest else "upkeep"
            return insert(self.db, incidents, **opening(self.now) | identity | group | values, kind=kind)
        if incident.notice == Notice.FOLDED and values.get("latest", incident.latest) > incident.latest:
            values |= {"owed_at": self.now} | group
        return update(self.db, incidents, incident.id, **values)

    def _occur(
        self,
        incident: Record,
        step: Step,
        recorded: Record,
        period: int,
        snapshot: Record,
        faults: list[Judged],
        quote: dict[str, Any],
    ) -> None:
        if step is not Step.JOIN or not recorded:
            what = f"{faults[0].state} at {faults[0].severity} on {snapshot.name}"
            note(self.db, incident.id, self.now, step, f"{step.capitalize()}: {what}. {quote['message']}")
        occurrence = {
            "incident_id": incident.id,
            "snapshot_id": snapshot.id,
            "state": faults[0].state,
            "metric_id": faults[0].measured.history.metric_id,
            "period": period,
            "points": {
                j.row["slice"]: None if j.code == "stale" else j.measured.point(j.outcome.reading) for j in faults
            },
            "result_ids": [judged.result_id for judged in faults],
            "quote": quote,
            "fate": None,
        }
        news = {"was_news": True, "episode_id": None} if step in (Step.RAISE, Step.NEWS) else {}
        upsert(self.db, occurrences, [occurrence | news])
