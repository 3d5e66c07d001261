"""Runs discovery, and keeps what it finds in the store, where every process takes it up."""

import time
from collections.abc import Collection
from contextlib import closing
from datetime import datetime

from ebbline.common.errors import Unmeasurable
from ebbline.config import loader
from ebbline.config.discovered import DiscoveredState
from ebbline.config.discovery.discovery_pass import DiscoveryPass
from ebbline.config.model import Config
from ebbline.sources.session import Connections
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.discovered import change_findings
from ebbline.store.locks import SERVICE

KEEP_EVERY = 10.0  # seconds, so that a long first pass loses little when it is cut short


def discover(
    context: Context,
    now: datetime,
    names: Collection[str] | None = None,
    down: dict[str, Unmeasurable] | None = None,
    every_source: bool = False,
    eagerly: bool = True,
) -> None:
    """Only the datasets in `names` have their standard template decided. `context` is given the new config."""
    if not (context.config.explores or every_source):
        return
    config = context.refresh().config
    with closing(Connections({} if down is None else down, {})) as shared:
        survey = DiscoveryPass(now, shared)
        sources = config.sources if every_source else _explored(config)
        findings, kept_at = keep(context, survey.tables(config, sources, _retired(context))), time.monotonic()
        for inference in survey.inferences(context.config, names, eagerly):
            findings = findings._replace(inferences={**findings.inferences, inference.dataset: inference})
            if time.monotonic() > kept_at + KEEP_EVERY:
                findings, kept_at = keep(context, findings), time.monotonic()
        keep(context, findings)


def keep(context: Context, findings: DiscoveredState) -> DiscoveredState:
    """Return them as they now are in the store."""
    if findings != (before := context.config.expansion.findings):
        with context.store.write(SERVICE) as db:
            change_findings(db, before, findings, context.clock())
        context.refresh()
    return context.config.expansion.findings


def as_discovered(config: Config, now: datetime) -> Config:
    """The config as the next run would have it. Nothing is stored."""
    if not config.explores:
        return config
    with closing(Connections({}, {})) as shared:
        survey = DiscoveryPass(now, shared)
        config = loader.with_findings(config, findings := survey.tables(config, _explored(config)))
        decided = {each.dataset: each for each in survey.inferences(config, None, True)}
    return loader.with_findings(config, findings._replace(inferences={**findings.inferences, **decided}))


def infer_again(context: Context, name: str, now: datetime) -> None:
    findings = context.refresh().config.expansion.findings
    keep(context, findings._replace(inferences={n: each for n, each in findings.inferences.items() if n != name}))
    discover(context, now, [name])


def _explored(config: Config) -> list[str]:
    used = {entry.source for entry in config.discover.values()}
    used |= {str(draft.given.get("source")) for draft in config.expansion.drafts.values() if draft.given}
    return [source for source in config.sources if source in used]


def _retired(context: Context) -> set[str]:
    """The tables whose going was called the new normal. A verdict on an earlier absence does not count."""
    tables = context.config.expansion.findings.tables
    gone = {each.name: each.found_at for each in tables if each.found_by and each.exists is False}
    if not gone:
        return set()
    with context.store.read() as db:
        accepted = t.incidents.find(db, dataset=gone.keys(), closed_as="new_normal", state="unknown")
    return {incident.dataset for incident in accepted if incident.seen_at >= gone[incident.dataset]}
