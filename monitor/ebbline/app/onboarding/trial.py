"""Tries proposed datasets out on their own data, so that a first run is quiet."""

import tempfile
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from ebbline.app.onboarding.writing import Proposal
from ebbline.common.projections import Json
from ebbline.config.discovery.relations.history import Past
from ebbline.config.discovery.relations.search import RelationSearch
from ebbline.config.discovery.rhythm import has_ended
from ebbline.config.model import Config, Dataset, Provenance
from ebbline.evaluation.pipeline import judge_learned
from ebbline.evaluation.scheduled.run import measure
from ebbline.sources.session import Connections
from ebbline.store.connection import Store, embedded_url
from ebbline.store.context import Context

# A `watch` check with one of these reasons stays on. It has nothing to edit, and judges as soon as it has learned.
HARMLESS_REASONS = ("learning", "no_rows", "table_changed")


def find_ends(proposals: list[Proposal], now: datetime, together: bool) -> None:
    """Set the time as of which to run data that has ended. If they run `together`, all of them must have ended."""
    timed = [proposal for proposal in proposals if proposal.standard.timing.days]
    for proposal in timed:
        timing = proposal.standard.timing
        ended = has_ended(timing.days, timing.period, now.date())
        if ended:  # Its arrival was inferred from a load that is long past.
            proposal.settings.pop("due_after", None)
        dataset = Dataset.model_validate(proposal.settings)
        newest = max(day.newest for day in timing.days.values())
        last, current = dataset.period_at(newest), dataset.newest_period(now)
        if timing.periods == 1 and last != current:
            proposal.as_of = dataset.closes(last)
        elif last < current and (ended or not together):
            # Just after the last row, its own period is still open: an export often ends in the middle of one.
            proposal.as_of = newest.replace(second=0, microsecond=0) + timedelta(minutes=1)
    if together:
        ends = [proposal.as_of for proposal in timed]
        for proposal in proposals:
            proposal.as_of = max(filter(None, ends)) if ends and all(ends) else None


def _config_of(proposals: list[Proposal], sources: Json, home: Path) -> Config:
    datasets = {proposal.name: proposal.settings | {"checks": proposal.standard.checks} for proposal in proposals}
    owners = [proposal.settings["owner"] for proposal in proposals]
    return Config.model_validate({"owners": owners, "sources": sources, "datasets": datasets}, context=Provenance(home))


def add_relations(proposals: list[Proposal], sources: Json, home: Path, now: datetime) -> None:
    """Add to each proposal the checks of what has always held."""
    as_of = max(proposal.as_of or now for proposal in proposals)
    search = RelationSearch(_config_of(proposals, sources, home), Connections(), as_of)
    for proposal in proposals:
        search.study(proposal.name, Past())
    search.match({}, {})
    for proposal in proposals:
        for relation in search.found[proposal.name]:  # Once written, it is unknown as loudly as any other check.
            keys = {key: value for key, value in relation.keys.items() if key != "on_unknown"}
            proposal.standard.checks[relation.name] = keys


def try_out(proposals: list[Proposal], sources: Json, home: Path, now: datetime) -> None:
    """Judge each proposal in a scratch store, and note what fails now and what would have alerted in the past."""
    config = _config_of(proposals, sources, home)
    with tempfile.TemporaryDirectory() as scratch, closing(Store(embedded_url(Path(scratch))).ready()) as store:
        for proposal in proposals:
            _try_one(Context(config, store), proposal, now)


def _try_one(context: Context, proposal: Proposal, now: datetime) -> None:
    evaluation = measure(context, proposal.name, proposal.as_of or now)
    for measured in evaluation.learned_checks:
        measured.periods |= {period for period, _ in measured.readings}
    judge_learned([evaluation], context.store)
    proposal.replayed = max(len(measured.periods) for measured in evaluation.checks)
    for measured in evaluation.checks:
        for (period, _), outcome in measured.outcomes.items():
            judgement = outcome.judgement
            stays_on = measured.check.metric.kind == "profile" and judgement.code in HARMLESS_REASONS
            if period == evaluation.newest and judgement.state != "pass" and not stays_on:
                proposal.failing[measured.name] = judgement.message
            elif judgement.state == "fail":
                proposal.past_alarms.append((evaluation.dataset.period.label(period), judgement.message))
