"""Writes a first config: a short one that discovers its tables, or one with every check written out."""

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from ebbline.app.onboarding.lake_tables import lake_at
from ebbline.app.onboarding.writing import ConfigDraft, Proposal
from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.common.secrets import holds_password
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.views import Json
from ebbline.common.words import fold
from ebbline.config import loader
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.dbt.project import Project, database_of, find_project
from ebbline.config.discovered import spelling
from ebbline.config.discovery.discovery_pass import DiscoveryPass
from ebbline.config.discovery.rhythm import has_ended
from ebbline.config.discovery.standard import standard_for
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.judging import judge_by_baselines
from ebbline.evaluation.measuring import measure
from ebbline.sources.engines.listing import Listed
from ebbline.sources.engines.registry import SCHEME_OF_SUFFIX, engine_for
from ebbline.sources.session import Connections, SourceSession
from ebbline.store.connection import Store, embedded_url
from ebbline.store.context import Context

NO_DATABASE = (
    "No database was found in dbt's profile, so only dbt's own results are watched. "
    "To measure the tables too, run `ebbline init URL --force` here."
)


@dataclass
class Request:
    source: str
    settings: Json  # keys for every dataset
    tables: list[str]
    schema: str | None
    expand: bool


@dataclass
class InitResult:
    proposals: list[Proposal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user must know besides
    dbt_target: str | None = None
    variable: str | None = None  # of the environment, that must be set first


def init(request: Request, draft: ConfigDraft, now: datetime) -> InitResult:
    home, outcome = draft.path.parent.resolve(), InitResult()
    project, (url, file) = find_project(request.source), _locate(request.source, home)
    if project:
        url = database_of(project)
        url = url and _locate(url.removeprefix("duckdb:///"), home, "duckdb")[0]
    elif url and not (request.tables or request.schema or request.expand):
        project = here if (here := find_project(".")) and here.manifest.exists() else None
    elif request.source == ".":
        raise EbblineError("name a file, a database's URL, or the folder of a dbt project")
    lake = None if project else lake_at(request.source, file, request.tables)
    url = None if lake else url
    source = draft.source_name(url) if url else ""
    sources = {source: {"url": url}} if url else {}
    if not (url or project):
        named = [lake["iceberg"]["table"].rpartition(".")[2]] if lake and "iceberg" in lake else []
        stems = (part for part in (*named, Path(file).stem, Path(file).parent.name) if not set(part) & set("*?["))
        origin = lake or {"file": file}
        _write_out({next(stems, "") or "data": origin}, request, draft, {}, outcome, now)
        text = draft.with_source("", "").with_proposals(outcome.proposals).text
    else:
        name, entry, owners = _entry(request, project, source, draft)
        written = draft.with_source(source, _written_url(url, source, draft, outcome), owners)
        _survey(name, entry, request, draft, sources, owners, outcome, now)
        text = (written.with_proposals(outcome.proposals) if request.expand else written.with_entry(name, entry)).text
    if project:
        outcome.dbt_target = os.path.relpath(project.manifest.parent)
        outcome.notes += [] if url else [NO_DATABASE]
    draft.path.write_text(text, encoding="utf-8")
    return outcome


def _written_url(url: str | None, source: str, draft: ConfigDraft, outcome: InitResult) -> str:
    if not url or source in draft.known.get("sources", ()) or not engine_for(url).holds_password(url):
        return url or ""
    outcome.variable = variable = f"EBBLINE_{source.upper().replace('WAREHOUSE', 'SOURCE')}_URL"
    outcome.notes.append(f"The URL holds a password, so the config reads it from {variable}.")
    return f"${{{variable}}}"


def _entry(request: Request, project: Project | None, source: str, draft: ConfigDraft) -> tuple[str, Json, list[str]]:
    """Its name and keys, and the owners that dbt names."""
    entry: Json = {"source": source} if source else {}
    owners, prefix = [], f"{request.schema}." if request.schema else ""
    if project:
        entry["dbt"] = os.path.relpath(project.manifest.resolve(), draft.path.parent.resolve())
        owners = sorted({node.owners[0] for node in Manifest.read(project.manifest).relations.values() if node.owners})
    if request.tables or request.schema or not project:
        entry["tables"] = [prefix + name for name in request.tables or ["*"]]
    entries = draft.known.get("discover", {})
    if not request.expand and any(entry.items() <= other.items() for other in entries.values()):
        raise EbblineError(f"{draft.path} already discovers these tables.")
    stem = "dbt" if project else fold(request.schema or "") or "tables"
    name = next(name for number in count(1) if (name := f"{stem}_{number}" if number > 1 else stem) not in entries)
    return name, entry | {"owner": draft.owner} | request.settings, owners


def _survey(
    name: str,
    entry: Json,
    request: Request,
    draft: ConfigDraft,
    sources: Json,
    owners: list[str],
    outcome: InitResult,
    now: datetime,
) -> None:
    """Look at what the entry finds, as a run would."""
    home, known = draft.path.parent.resolve(), draft.known.get("datasets", {})
    taken = {key: {"pushed": True} for key in known}
    trial = {"owners": [draft.owner, *owners], "sources": sources, "discover": {name: entry}, "datasets": taken}
    DatasetSpec.model_validate({"file": "any"} | request.settings)
    config = loader.parse({"init": json.dumps(trial).replace("${", "$${")}, home)
    survey = DiscoveryPass(now, Connections())
    config = loader.with_findings(config, survey.tables(config, sources))
    if unlisted := config.expansion.findings.unlisted:
        like = f"no table like {words.listing(entry.get('tables', '*'))}"
        like += "" if request.schema else ". Name a schema with --schema"
        raise EbblineError(f"the source has {like}" if unlisted[0].code == "missing_table" else unlisted[0].problem)
    there = {
        (each.get("source"), spelling(str(each.get("table")))) for each in known.values() if isinstance(each, dict)
    }
    drafts = {
        key: each
        for key, each in config.expansion.drafts.items()
        if each.found
        and each.given
        and each.found.exists
        and not there & {(each.found.source, s) for s in each.found.spellings}
    }
    origins = {key: each.given | {"owner": config.owner_of(key)} for key, each in drafts.items()}
    listed = {
        key: survey.listed[each.found[:2]]
        for key, each in drafts.items()
        if each.found and each.found[:2] in survey.listed
    }
    if origins or request.expand:
        _write_out(origins, request, draft, sources, outcome, now, listed)


def _write_out(
    origins: dict[str, Json],
    request: Request,
    draft: ConfigDraft,
    sources: Json,
    outcome: InitResult,
    now: datetime,
    listed: Mapping[str, Listed] = {},
) -> None:
    home, watched = draft.path.parent.resolve(), {(each.schema, each.name): name for name, each in listed.items()}
    tried = request.expand or not sources
    for name, origin in origins.items():
        settings = origin | {"owner": origin.get("owner", draft.owner)} | request.settings
        try:
            if fold(name) in draft.known.get("datasets", ()):
                raise EbblineError(f"{draft.path} already has a dataset named {fold(name)}.")
            with SourceSession(Config.model_validate({"sources": sources}, context={"home": home})) as session:
                table = session.open(name, Dataset.model_validate(settings))
                standard = standard_for(table, now, listed.get(name), watched, keeps_ended=True)
            outcome.proposals.append(Proposal(fold(name), settings | standard.timing.keys, standard))
        except EbblineError as error:
            if len(origins) == 1 and tried:
                raise
            outcome.notes.append(f"{name} {'is left out' if tried else 'will be unknown'}: {error}")
    if tried and not outcome.proposals:
        raise EbblineError(" ".join(outcome.notes) or f"{draft.path} already has these tables.")
    _find_ends(outcome.proposals, now, together=not tried)
    if tried:
        _try_out(outcome.proposals, sources, home, now)


def _find_ends(proposals: list[Proposal], now: datetime, together: bool) -> None:
    """Where the data has ended, it is run as of then. One still table among live ones is no end."""
    for proposal in proposals:
        timing, dataset = proposal.standard.timing, Dataset.model_validate(proposal.settings)
        if not (newest := max((day.newest for day in timing.days.values()), default=None)):
            continue
        ended = has_ended(timing.days, timing.period, now.date())
        if ended:  # its arrival was told from a load that is long past
            proposal.settings.pop("due_after", None)
            dataset = Dataset.model_validate(proposal.settings)
        if dataset.period_at(newest) < dataset.newest_period(now) and (ended or not together):
            # Just after the last row, its own period is still open: an export often ends in the middle of one.
            proposal.as_of = newest.replace(second=0, microsecond=0) + timedelta(minutes=1)
        if timing.periods == 1 and dataset.period_at(newest) != dataset.newest_period(now):
            proposal.as_of = dataset.closes(dataset.period_at(newest))
    if together:
        ends = [proposal.as_of for proposal in proposals if proposal.standard.timing.days]
        for proposal in proposals:
            proposal.as_of = max(filter(None, ends)) if ends and all(ends) else None


def _locate(source: str, home: Path, kind: str | None = None) -> tuple[str | None, str]:
    """A database's URL, or else the path of files, from the config where that is near."""
    if source.startswith(("s3://", "iceberg:")):
        return None, source
    if "://" in source:
        return source, ""
    if holds_password(source) and not Path(source).exists():
        raise EbblineError("write the database as a URL, such as postgresql://user:password@host/database")
    relative = os.path.relpath(Path(source).resolve(), home)
    place = str(Path(source).resolve()) if relative.startswith("../..") else relative
    kind = kind or SCHEME_OF_SUFFIX.get(Path(source).suffix.lower())
    return f"{kind}:///{place}" if kind else None, place


def _try_out(proposals: list[Proposal], sources: Json, home: Path, now: datetime) -> None:
    datasets = {proposal.name: proposal.settings | {"checks": proposal.standard.checks} for proposal in proposals}
    config = Config.model_validate(
        {
            "owners": list({proposal.settings["owner"] for proposal in proposals}),
            "sources": sources,
            "datasets": datasets,
        },
        context={"home": home},
    )
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(embedded_url(Path(scratch))).ready()
        for proposal in proposals:
            dataset = config.datasets[proposal.name]
            evaluation = measure(Context(config, store), proposal.name, proposal.as_of or now)
            for measured in evaluation.checks:
                measured.periods |= {period for period, _ in measured.readings if measured.check.learns}
            judge_by_baselines([evaluation])
            proposal.replayed = max(len(measured.periods) for measured in evaluation.checks)
            for measured in evaluation.checks:
                for (period, _), outcome in measured.outcomes.items():
                    # It has nothing to be edited in, and judges as soon as it has learned.
                    stays_on = measured.check.metric.profiles_table and outcome.judgement.code in (
                        "learning",
                        "no_rows",
                        "table_changed",
                    )
                    if period == evaluation.newest and outcome.judgement.state != "pass" and not stays_on:
                        proposal.failing[measured.name] = outcome.judgement.message
                    elif outcome.judgement.state == "fail":
                        proposal.past_alarms.append((dataset.period.label(period), outcome.judgement.message))
        store.close()
