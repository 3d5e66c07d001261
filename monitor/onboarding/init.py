"""Writes a first config that passes on the data, and says what it would have caught."""

import os
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from monitor.config.model import Config, Dataset
from monitor.context import Context
from monitor.engines.registry import SCHEME_OF_SUFFIX, engine_for
from monitor.errors import EbblineError
from monitor.evaluation.judging import judge_by_baselines
from monitor.evaluation.measuring import measure
from monitor.onboarding.profiling import profile, reference_checks
from monitor.onboarding.writing import Draft, Proposal
from monitor.secrets import holds_password
from monitor.sources.catalogue import Catalogue
from monitor.store.connection import Store, embedded_url
from monitor.views import Json
from router import words
from router.words import fold


def init(
    source: str, draft: Draft, settings: Json, tables: list[str], schema: str | None, now: datetime
) -> tuple[list[Proposal], list[str]]:
    """`settings` are keys for every dataset. Return the proposals, and what the user must know besides."""
    home, notes = draft.path.parent.resolve(), list[str]()
    url, file = _locate(source, home)
    source_name = draft.source_name(url) if url else ""
    sources = {source_name: {"url": url}} if url else {}
    probe = Config.model_validate({"sources": sources, "datasets": {"none": {"pushed": True}}}, context={"home": home})
    with Catalogue(probe) as catalogue:
        if url:
            engine = catalogue.engine(source_name)
            names, prefix = tables or engine.tables(schema), f"{schema}." if schema else ""
            origins = {name: {"source": engine.name, "table": prefix + name} for name in names}
            if not tables and (views := engine.views(schema)):
                notes.append(f"Views are left out: {words.listing(views)}. Add one with --add --table NAME.")
        else:
            stem = next(
                (part for part in (Path(source).stem, Path(source).parent.name) if not set(part) & set("*?[")), ""
            )
            origins = {stem or "data": {"file": file}}
        proposals = {}
        for name, origin in origins.items():
            try:
                if fold(name) in draft.known.get("datasets", ()):
                    raise EbblineError(f"{draft.path} already has a dataset named {fold(name)}.")
                proposals[name] = _propose(catalogue, name, origin | {"owner": draft.owner} | settings, now)
            except EbblineError as error:
                if len(origins) == 1:
                    raise
                notes.append(f"{name} is left out: {error}")
        watched = {name: proposal.name for name, proposal in proposals.items()}
        for name, proposal in proposals.items() if url else ():
            proposal.profile.checks |= reference_checks(engine.foreign_keys(name, schema), watched)
    if not (proposed := list(proposals.values())):
        raise EbblineError(
            " ".join(notes) or f"the source has no tables{'' if schema else '. Name a schema with --schema'}"
        )

    variable = None
    new_url = None if source_name in draft.known.get("sources", ()) else url
    if new_url and "://" in source and engine_for(new_url).holds_password(new_url):
        variable = f"EBBLINE_{source_name.upper().replace('WAREHOUSE', 'SOURCE')}_URL"
        notes.append(f"The URL holds a password, so the config reads it from {variable}. Set that first.")
    _try_out(proposed, draft.owner, sources, home, now)
    draft.path.write_text(draft.with_proposals(proposed, source_name, new_url, variable), encoding="utf-8")
    return proposed, notes


def _locate(source: str, home: Path) -> tuple[str | None, str]:
    """A database's URL, or else the path of files, from the config where that is near."""
    if "://" in source:
        return source, ""
    if holds_password(source) and not Path(source).exists():
        raise EbblineError("write the database as a URL, such as postgresql://user:password@host/database")
    relative = os.path.relpath(Path(source).resolve(), home)
    place = str(Path(source).resolve()) if relative.startswith("../..") else relative
    kind = SCHEME_OF_SUFFIX.get(Path(source).suffix.lower())
    return f"{kind}:///{place}" if kind else None, place


def _propose(catalogue: Catalogue, name: str, settings: Json, now: datetime) -> Proposal:
    found = profile(catalogue.open(name, Dataset.model_validate(settings)), settings.get("time"), now)
    if found.time:
        settings["time"] = found.time
    if found.period != "day":
        settings["period"] = str(found.period)
    return Proposal(fold(name), settings, found)


def _try_out(proposals: list[Proposal], owner: str, sources: Json, home: Path, now: datetime) -> None:
    datasets = {proposal.name: proposal.settings | {"checks": proposal.profile.checks} for proposal in proposals}
    config = Config.model_validate(
        {"owners": [owner], "sources": sources, "datasets": datasets}, context={"home": home}
    )
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(embedded_url(Path(scratch))).ready()
        for proposal in proposals:
            dataset, newest = config.datasets[proposal.name], proposal.profile.newest
            if newest and dataset.period_at(newest) < dataset.newest_period(now):
                # Just after the last row, its own period is still open: an export often ends in the middle of one.
                proposal.as_of = newest.replace(second=0, microsecond=0) + timedelta(minutes=1)
            if newest and proposal.profile.periods == 1 and dataset.period_at(newest) != dataset.newest_period(now):
                proposal.as_of = dataset.closes(dataset.period_at(newest))
            evaluation = measure(Context(config, store), proposal.name, proposal.as_of or now)
            for measured in evaluation.checks:
                measured.periods |= {period for period, _ in measured.readings if measured.check.learns}
            judge_by_baselines([evaluation])
            proposal.replayed = max(len(measured.periods) for measured in evaluation.checks)
            for measured in evaluation.checks:
                for (period, _), outcome in measured.outcomes.items():
                    # It has nothing to be edited in, and judges as soon as it has learned.
                    stays_on = measured.check.metric.takes_census and outcome.judgement.code in (
                        "learning",
                        "no_rows",
                        "table_changed",
                    )
                    if period == evaluation.newest and outcome.judgement.state != "pass" and not stays_on:
                        proposal.failing[measured.name] = outcome.judgement.message
                    elif outcome.judgement.state == "fail":
                        proposal.past_alarms.append((dataset.period.label(period), outcome.judgement.message))
        store.close()
