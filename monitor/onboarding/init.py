"""Writes a first config that passes on the data, and says what it would have caught."""

import json
import os
import re
import tempfile
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from monitor.config import loader
from monitor.config.model import Config, Dataset
from monitor.context import Context
from monitor.errors import EbblineError, Unmeasurable
from monitor.evaluation.judging import judge_by_baselines
from monitor.evaluation.measuring import measure
from monitor.onboarding.profiling import Profile, profile
from monitor.sources.catalogue import Catalogue
from monitor.store.connection import Store
from monitor.words import fold

DATABASE_FILES = {".db": "sqlite", ".sqlite": "sqlite", ".sqlite3": "sqlite", ".duckdb": "duckdb"}
URL_VARIABLE = "EBBLINE_SOURCE_URL"
HEADER = """\
# Proposed by `ebbline init`. Keep the checks that matter, and give each your own reason.
# Every check warns. Add `severity: critical` to those that should page and hold a gate.

# channels:
#   chat: {type: slack, token: "${SLACK_TOKEN}", channel: "#data"}

owners:
  data-team: {}   # nothing is sent until it has routes, such as {critical: [chat], warn: [chat]}
"""
HINTS = {
    "timezone": "# timezone: Europe/Berlin   # where a day begins; UTC unless set",
    "holidays": "# holidays: DE              # so that public holidays raise no alarm",
}


@dataclass
class Proposal:
    name: str
    settings: dict[str, Any]
    profile: Profile
    as_of: datetime | None = None  # set where the data has ended
    failing: dict[str, str] = field(default_factory=dict)
    replayed: int = 0  # periods
    past_alarms: list[str] = field(default_factory=list)


def init(
    source: str, target: Path, settings: dict[str, Any], tables: list[str], schema: str | None, now: datetime
) -> tuple[list[Proposal], list[str]]:
    """`settings` are keys for every dataset. Return the proposals, and what the user must know besides."""
    home, notes = target.parent.resolve(), []
    url = source if "://" in source else None
    if not url:
        relative = os.path.relpath(Path(source).resolve(), home)
        place = str(Path(source).resolve()) if relative.startswith("../..") else relative
        url = f"{kind}:///{place}" if (kind := DATABASE_FILES.get(Path(source).suffix.lower())) else None
    base: dict[str, Any] = {
        "sources": {"warehouse": {"url": url}} if url else {},
        "datasets": {"none": {"pushed": True}},
    }
    with Catalogue(Config.model_validate(base, context={"home": home})) as catalogue:
        if url:
            names = tables or catalogue.engine("warehouse").tables(schema)
            origins = {name: {"source": "warehouse", "table": f"{schema}.{name}" if schema else name} for name in names}
        else:
            stem = next(
                (part for part in (Path(source).stem, Path(source).parent.name) if not set(part) & set("*?[")), ""
            )
            origins = {stem or "data": {"file": place}}
        proposals = []
        for name, origin in origins.items():
            own = origin | {"owner": "data-team"} | settings
            try:
                found = profile(catalogue.open(name, Dataset.model_validate(own)), settings.get("time"), now)
            except Unmeasurable as error:
                if len(origins) == 1:
                    raise
                notes.append(f"{name} is left out: {error}")
                continue
            own |= {"time": found.time} if found.time else {}
            proposals.append(
                Proposal(fold(name), own | ({} if found.period == "day" else {"period": str(found.period)}), found)
            )
    if not proposals:
        raise EbblineError(
            " ".join(notes) or f"the source has no tables{'' if schema else '. Name a schema with --schema'}"
        )
    _try_out(proposals, url, home, now)
    if url and "://" in source and not url.startswith("duckdb") and _has_password(url):
        notes.append(f"The URL holds a password, so the config reads it from {URL_VARIABLE}. Set that first.")
        url = f"${{{URL_VARIABLE}}}"
    target.write_text(_config_text(proposals, url), encoding="utf-8")
    return proposals, notes


def _has_password(url: str) -> bool:
    parsed = sa.make_url(url)
    return bool(
        parsed.password or any(re.search("pass|pwd|token|secret|key", name, re.IGNORECASE) for name in parsed.query)
    )


def _try_out(proposals: list[Proposal], url: str | None, home: Path, now: datetime) -> None:
    config = loader.parse({"the proposed config": _config_text(proposals, url)}, home)
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(sa.URL.create("sqlite", database=f"{scratch}/store.db")).ready()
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
                    if period == evaluation.newest and outcome.judgement.state != "pass":
                        proposal.failing[measured.name] = outcome.judgement.message
                    elif outcome.judgement.state == "fail":
                        proposal.past_alarms.append(f"{dataset.period.label(period)}: {outcome.judgement.message}")
        store.close()


def _yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(entry)}" for key, entry in value.items()) + "}"
    plain = (
        isinstance(value, str)
        and re.fullmatch(r"[A-Za-z_][\w./-]*|\d+d", value)
        and value.lower() not in ("true", "false", "null")
    )
    if plain or value == f"${{{URL_VARIABLE}}}":
        return value if plain else json.dumps(value)
    return json.dumps(value, ensure_ascii=False).replace("${", "$${")


def _config_text(proposals: list[Proposal], url: str | None) -> str:
    lines = [HEADER, *(["sources:", f"  warehouse: {{url: {_yaml(url)}}}", ""] if url else []), "datasets:"]
    for proposal in proposals:
        lines += [
            f"  {_yaml(proposal.name)}:",
            *(f"    {key}: {_yaml(value)}" for key, value in proposal.settings.items()),
        ]
        lines += [
            f"    {hint}" for key, hint in HINTS.items() if proposal.profile.time and key not in proposal.settings
        ]
        lines.append("    checks:" if proposal.profile.checks.keys() - proposal.failing.keys() else "    # checks:")
        for name, check in proposal.profile.checks.items():
            block = [f"{_yaml(name)}:", *(f"  {key}: {_yaml(value)}" for key, value in check.items())]
            if name in proposal.failing:
                block = [
                    f"# Left off, as it does not pass: {' '.join(proposal.failing[name].split())}",
                    *(f"# {line}" for line in block),
                ]
            lines += [f"      {line}" for line in block]
    return "\n".join(lines) + "\n"
