"""One pass over the sources: which tables there are, and the standard template of each that has none yet."""

import logging
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from ebbline.common.errors import Unmeasurable
from ebbline.common.secrets import scrub
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.config.discovered import DiscoveredState, Inference, TableKey, database_in
from ebbline.config.discovery.standard import EDITION, StandardTemplate, revised, standard_for
from ebbline.config.discovery.tables import TableList
from ebbline.config.model import Config
from ebbline.sources.engines.listing import CatalogueEntry
from ebbline.sources.session import Connections, SourceSession

UNDECIDED_FOR = timedelta(days=100)  # After this, a table that has shown no rhythm is a dimension.
LOOK_AGAIN_AFTER = timedelta(hours=20)  # at a table that was too young or too still
RETRY_AFTER = timedelta(minutes=10)  # a table that could not be read

log = logging.getLogger(__name__)


class DiscoveryPass:
    def __init__(self, now: datetime, connections: Connections) -> None:
        self.now = now
        self.connections = connections
        self.listed: dict[TableKey, CatalogueEntry] = {}
        self.failures: dict[str, Unmeasurable] = {}  # by source

    def list_tables(self, config: Config, sources: Collection[str], retired: Collection[str] = ()) -> DiscoveredState:
        """Return the discovered state with today's tables. A person has accepted the absence of those `retired`."""
        tables = TableList(config, self.now)
        with SourceSession(config, self.connections) as session:
            for source in sources:
                try:
                    tables.add_source(session.engine(source))
                except Unmeasurable as error:
                    tables.failures[source] = error
        self.listed |= tables.entries
        self.failures |= tables.failures
        unlisted = sorted(tables.apply_entries())
        return config.discovered._replace(tables=tables.updated(retired), unlisted=unlisted)

    def infer(self, config: Config, names: Collection[str] | None = None, eagerly: bool = True) -> Iterator[Inference]:
        """Yield each standard template that is due. Unless `eagerly`, an unreadable table is retried only later."""
        drafts = config.expansion.drafts
        datasets = {draft.found.key: name for name, draft in drafts.items() if draft.found}
        for name, draft in drafts.items():
            before = config.discovered.inferences.get(name)
            if before and before.basis != draft.basis:
                before = None
            exists = draft.is_written or (draft.found and draft.found.exists)
            if draft.standard_inputs and exists and (names is None or name in names) and self._is_due(before, eagerly):
                yield self._infer_one(config, name, before, datasets)

    def _is_due(self, before: Inference | None, eagerly: bool) -> bool:
        if not before:
            return True
        age = abs(self.now - before.decided_at)
        if before.problem or before.edition != EDITION:
            return eagerly or age >= RETRY_AFTER
        return not before.is_final and age >= LOOK_AGAIN_AFTER

    def _infer_one(
        self, config: Config, name: str, before: Inference | None, datasets: dict[TableKey, str]
    ) -> Inference:
        first_at = before.first_at if before else self.now
        blank = Inference(name, config.expansion.drafts[name].basis, {}, {}, first_at, self.now, False, edition=EDITION)
        decided = before if before and not before.problem else None
        try:
            standard = self._standard_of(config, name, datasets)
        except Exception as error:
            if decided:
                return decided._replace(decided_at=self.now)
            if not isinstance(error, Unmeasurable):
                log.exception("a table could not be understood")
                error = Unmeasurable("internal_error", f"Ebbline failed to understand this table: {error!r}")
            return blank._replace(problem_code=error.code, problem=scrub(str(error)))
        timing = standard.timing
        if decided and decided.edition != EDITION:
            decided = revised(decided, standard)
            if decided.is_final:
                return decided
        is_overdue = self.now - first_at > UNDECIDED_FOR
        # Only a rhythm, or the first rows, change what was decided. Other data may be bad.
        if decided and not timing.time and "rows" in decided.reasons:
            return decided._replace(decided_at=self.now, is_final=is_overdue)
        reasons = timing.reasons | ({"rows": f"from {standard.rows:,} rows"} if standard.rows else {})
        is_final = bool(standard.rows) and (not timing.may_change or is_overdue)
        return blank._replace(keys=standard.keys, reasons=reasons, is_final=is_final)

    def _standard_of(self, config: Config, name: str, datasets: dict[TableKey, str]) -> StandardTemplate:
        draft = config.expansion.drafts[name]
        in_database = database_in(draft.found.place) if draft.found else ""
        watched = {
            (table.schema, table.name): datasets[key]
            for key, table in self.listed.items()
            if key in datasets and key[0] == draft.standard_inputs.get("source") and database_in(key[1]) == in_database
        }
        listed = self.listed.get(draft.found.key) if draft.found else None
        with SourceSession(config, self.connections) as session:
            table = session.open(name, DatasetSpec.model_validate(draft.standard_inputs))
            return standard_for(table, self.now, listed, watched, draft.found.tested if draft.found else [])
