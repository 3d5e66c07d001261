"""One pass over the sources: which tables there are, and the standard template of each that has none yet."""

import logging
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from ebbline.common.errors import EbblineError, SourceDown, Unmeasurable
from ebbline.common.secrets import scrub
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.views import pick
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.discovered import DiscoveredState, Inference, Unlisted
from ebbline.config.discovery.standard import standard_for
from ebbline.config.discovery.tables import Tables, from_catalogue, from_dbt, give_names, place_of
from ebbline.config.expansion import DatasetDraft
from ebbline.config.model import Config
from ebbline.sources.engines.listing import Listed
from ebbline.sources.session import Connections, SourceSession

UNDECIDED_FOR = timedelta(days=100)  # then a table that has shown no rhythm is a dimension
FROM_CATALOGUE = "table spellings is_view rows indexed exists"
LOOK_AGAIN, TRY_AGAIN = timedelta(hours=20), timedelta(minutes=10)

log = logging.getLogger(__name__)


class DiscoveryPass:
    def __init__(self, now: datetime, shared: Connections) -> None:
        self.now, self.shared = now, shared
        self.listed: dict[tuple[str, str], Listed] = {}

    def tables(self, config: Config, sources: Collection[str], retired: Collection[str] = ()) -> DiscoveredState:
        """`retired` are datasets whose absence a person has accepted."""
        findings, unlisted = config.expansion.findings, []
        known: Tables = {table[:2]: table for table in findings.tables}
        seen, failures = self._catalogues(config, sources)
        for name, entry in config.discover.items():
            source = entry.source or ""
            own = {key: table for key, table in seen.items() if key[0] == source}
            try:
                if entry.dbt:
                    listed = own if source and source not in failures else None
                    own = from_dbt(source, Manifest.read(config.home / entry.dbt), listed, self.now)
                    if listed is None:  # nothing is known of a table's existence that was not before
                        own = {
                            k: t._replace(**pick(known[k], FROM_CATALOGUE)) if k in known else t for k, t in own.items()
                        }
                elif source in failures:
                    raise failures[source]
                if not (taken := [key for key, table in own.items() if entry.takes(table.spellings)]):
                    raise Unmeasurable("missing_table", _nothing_found(name, entry.tables))
            except EbblineError as error:
                before = {key: table for key, table in known.items() if table.found_by == name}
                code = error.code if isinstance(error, Unmeasurable) else "unreadable_file"
                seen |= before if code != "missing_table" else {}  # what cannot be listed removes nothing
                if not (before and (isinstance(error, SourceDown) or code == "missing_table")):
                    unlisted.append(Unlisted(name, code, scrub(str(error))))
                continue
            for key, table in own.items():
                found_by = (seen[key].found_by if key in seen else None) or (name if key in taken else None)
                seen[key] = (table if entry.dbt or key not in seen else seen[key])._replace(found_by=found_by)
        tables = self._with_past(config, seen, known, set(sources) - failures.keys(), retired)
        give_names(tables, config)
        return findings._replace(tables=sorted(tables.values()), unlisted=sorted(unlisted))

    def _catalogues(self, config: Config, sources: Collection[str]) -> tuple[Tables, dict[str, Unmeasurable]]:
        seen: Tables = {}
        failures = {}
        with SourceSession(config, self.shared) as session:
            for source in sources:
                try:
                    listing = (engine := session.engine(source)).listing()
                except Unmeasurable as error:
                    failures[source] = error
                    continue
                seen |= from_catalogue(engine, listing, self.now)
                self.listed |= {(source, place_of(each.schema, each.name)): each for each in listing}
        return seen, failures

    def _with_past(
        self, config: Config, seen: Tables, known: Tables, listed: set[str], retired: Collection[str]
    ) -> Tables:
        """A name stays. A watched table that is no longer there stays too, as gone."""
        tables = dict(seen)
        for key, before in known.items():
            entry, now = config.discover.get(before.found_by or ""), seen.get(key)
            watched = entry and (entry.source or "") == before.source and entry.takes(before.spellings)
            watched = watched and before.name not in retired and before.exists is not None
            if now and (not watched or (now.found_by and now.exists is not None)):
                tables[key] = now._replace(name=before.name, found_at=before.found_at)
            elif watched:
                tables[key] = before._replace(exists=False, found_at=self.now) if before.exists else before
            elif before.source in config.sources and before.source not in listed:
                tables[key] = before._replace(found_by=None)
            elif before.name:
                tables[key] = before._replace(found_by=None, exists=False)
        return tables

    def inferences(self, config: Config, names: Collection[str] | None, eagerly: bool) -> Iterator[Inference]:
        """Unless `eagerly`, a table that could not be read is tried again only after a while."""
        drafts, known = config.expansion.drafts, config.expansion.findings.inferences
        watched = {draft.found[:2]: name for name, draft in drafts.items() if draft.found}
        for name, draft in drafts.items():
            before = known[name] if name in known and known[name].basis == draft.basis else None
            there = draft.is_written or (draft.found and draft.found.exists)
            if draft.given and there and (names is None or name in names) and self._is_open(before, eagerly):
                yield self._infer(config, name, draft, before, watched)

    def _is_open(self, before: Inference | None, eagerly: bool) -> bool:
        if not before:
            return True
        age = abs(self.now - before.decided_at)
        return (eagerly or age >= TRY_AGAIN) if before.problem else not before.is_final and age >= LOOK_AGAIN

    def _infer(
        self,
        config: Config,
        name: str,
        draft: DatasetDraft,
        before: Inference | None,
        watched: dict[tuple[str, str], str],
    ) -> Inference:
        blank = Inference(name, draft.basis, {}, {}, before.first_at if before else self.now, self.now, False)
        source, found, decided = draft.given.get("source"), draft.found, before and not before.problem
        tables = {
            (t.schema, t.name): watched[key] for key, t in self.listed.items() if key in watched and key[0] == source
        }
        try:
            with SourceSession(config, self.shared) as session:
                table = session.open(name, DatasetSpec.model_validate(draft.given))
                listed, tested = (self.listed.get(found[:2]), found.tested) if found else (None, [])
                standard = standard_for(table, self.now, listed, tables, tested)
        except Exception as error:
            if before and decided:
                return before._replace(decided_at=self.now)
            if not isinstance(error, Unmeasurable):
                log.exception("a table could not be understood")
                error = Unmeasurable("internal_error", f"Ebbline failed to understand this table: {error!r}")
            return blank._replace(problem_code=error.code, problem=scrub(str(error)))
        timing, late = standard.timing, self.now - blank.first_at > UNDECIDED_FOR
        is_final = bool(standard.rows) and (not timing.may_change or late)
        # Only a rhythm, or the first rows, change what was decided. Other data may be bad.
        if before and decided and not timing.time and "rows" in before.reasons:
            return before._replace(decided_at=self.now, is_final=late)
        reasons = timing.reasons | ({"rows": f"from {standard.rows:,} rows"} if standard.rows else {})
        return blank._replace(keys=standard.keys, reasons=reasons, is_final=is_final)


def _nothing_found(entry: str, patterns: Collection[str]) -> str:
    if not patterns:
        return f'discover.{entry} finds no table. Name a schema, as in `tables: ["shop.*"]`.'
    return f"discover.{entry} finds no table like {', '.join(patterns)}."
