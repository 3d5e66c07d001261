"""What Ebbline already knows against a candidate: dbt's results for its table, and failures upstream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ebbline.common import words
from ebbline.config.discovered import spelling
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.gates import policy
from ebbline.evaluation.gates.candidates import TABLE, Candidate
from ebbline.sources.scanner import Span
from ebbline.store import tables as t
from ebbline.store.incidents import open_or_unrepaired
from ebbline.store.records import StoredResult
from ebbline.store.results import newest_results
from ebbline.store.table import Db
from ebbline_router.incidents import ACCEPTING, Incident, Occurrence
from ebbline_router.terms import Severity, gravity

MOST_RESULTS = 20


@dataclass
class Inherited:
    results: list[StoredResult] = field(default_factory=list)  # none of which passes, the gravest first
    gaps: list[str] = field(default_factory=list)  # evidence that is lacking, in words. It holds nothing

    def judgements(self, consumer: str, holds_on: Severity | None) -> list[policy.GateResult]:
        unknown = [policy.GateResult(False, "unknown", "info", holds=False)] if self.gaps else []
        return [*(policy.weigh_inherited(result, consumer, holds_on) for result in self.results), *unknown]

    def notes(self, name: str) -> list[str]:
        said = [
            f"{'dbt: ' if result.dataset == name else 'Upstream: '}{result.dataset}.{result.check} "
            f"{'fails' if result.state == 'fail' else 'is unknown'} on {result.period} ({result.severity})."
            for result in self.results
        ]
        return [*dict.fromkeys(said), *self.gaps]


def inherit(
    db: Db, config: Config, name: str, consumer: str, candidate: Candidate, span: Span, upstream: Sequence[str]
) -> Inherited:
    dataset, found = config.datasets[name], Inherited()
    outdated = []
    for each in _datasets_on(config, name, candidate):
        for result in _reported(db, each, config.datasets[each], consumer):
            if result.state != "pass":
                found.results.append(result)
            elif dataset.timed and result.evaluated_at < dataset.starts(span.last + 1):
                outdated.append(result.check)
    if outdated:
        found.gaps.append(f"dbt has not reported on this period yet: {words.listing(outdated)}.")
    if cause := config.expansion.drafts[name].lacks_standard:
        found.gaps.append(f"Its standard checks could not be chosen, so they did not run. {cause}")
    ids = [number for parent in upstream for number in _failing(db, config, parent, dataset, consumer, span)]
    results = {result.id: result for result in (*found.results, *t.results.find(db, id=ids))}.values()
    told = (result for result in results if result.severity != "info")
    found.results = sorted(told, key=lambda each: gravity(each.state, each.severity), reverse=True)[:MOST_RESULTS]
    return found


def _datasets_on(config: Config, name: str, candidate: Candidate) -> list[str]:
    """Those on the candidate's own table. What dbt found in the table that it is to replace says nothing of it."""
    if not candidate.location.startswith(TABLE):
        return [name] if candidate.own_rows else []
    source, table = config.datasets[name].source, spelling(candidate.location.removeprefix(TABLE))

    def spellings(other: str) -> list[str]:
        found = config.expansion.drafts[other].found
        return [spelling(config.datasets[other].table or ""), *(found.spellings if found else ())]

    return [
        other for other, dataset in config.datasets.items() if dataset.source == source and table in spellings(other)
    ]


def _counts_for(consumer: str, dataset: Dataset, judged_for: str) -> bool:
    """A dataset that knows the consumer has a severity for it. In any other, the gravest counts."""
    return judged_for == consumer or consumer not in dataset.consumers


def _reported(db: Db, name: str, dataset: Dataset, consumer: str) -> list[StoredResult]:
    checks = dataset.checks.keys() - dataset.measured_checks.keys()
    results = newest_results(db, dataset=name, check=checks) if checks else []
    return [result for result in results if _counts_for(consumer, dataset, result.consumer)]


def _failing(db: Db, config: Config, name: str, child: Dataset, consumer: str, span: Span) -> Iterator[int]:
    """The worst result of each failure in these periods that nobody has repaired or accepted."""
    parent, start, end = config.datasets[name], child.starts(span.first), child.starts(span.last + 1)
    for incident in open_or_unrepaired(db, name):
        if incident.check not in parent.checks or not _counts_for(consumer, parent, incident.consumer):
            continue
        bad = _unrepaired(incident)
        is_failing = not (incident.resolved_at or incident.passes or incident.awaits_gate)
        latest = [each for each in bad if each.period_start == incident.latest and is_failing]
        if not parent.timed or not child.timed:
            bad = latest
        elif parent.checks[incident.check].metric.describes_now:
            bad = latest if incident.since < end else []
        else:
            bad = [each for each in bad if each.period_start < end and start < parent.starts(each.period + 1)]
        yield from (each.result_ids[0] for each in bad)


def _unrepaired(incident: Incident) -> list[Occurrence]:
    """Of the dataset's own rows. A candidate that was held from it never reached the child."""
    own = (o for o in incident.occurrences if o.is_of_own_rows)
    return [o for o in own if o.state == "fail" and incident.is_unrepaired(o) and not _is_accepted(incident, o)]


def _is_accepted(incident: Incident, occurrence: Occurrence) -> bool:
    """`expected` is said of a one-off. It keeps later periods quiet, but does not vouch for them."""
    if incident.verdict != "expected" or occurrence.episode_id:
        return incident.verdict_on(occurrence) in ACCEPTING
    seen = set(incident.judged_results or ())
    return any(each.period >= occurrence.period and seen & set(each.result_ids) for each in incident.occurrences)
