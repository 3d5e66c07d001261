"""One search for relations: within each table that is due, and then between those and all others."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial

from ebbline.common.errors import Unmeasurable
from ebbline.common.projections import grouped
from ebbline.common.settings.values import listed
from ebbline.common.words import name_key
from ebbline.config.discovered import Keys, LearnedRelation
from ebbline.config.discovery.relations.history import Past, ProvenHistory, read_history
from ebbline.config.discovery.relations.proposals import MOST_OF_KIND, SPARE, ProposedRelation, rule_of
from ebbline.config.discovery.relations.references import Link, confirmed_reference, find_links, propose_reference
from ebbline.config.discovery.relations.review import reviewed
from ebbline.config.discovery.relations.sampling import read_sample
from ebbline.config.discovery.relations.summaries import TableSummary, summarize_table
from ebbline.config.discovery.relations.tables import SummarizedTables
from ebbline.config.discovery.relations.ties import confirmed_ties, find_ties
from ebbline.config.discovery.relations.within import relations_within
from ebbline.config.model import Config
from ebbline.sources.session import Connections, SourceSession

LEAST_KEYS = 4
log = logging.getLogger(__name__)


class RelationSearch:
    def __init__(
        self, config: Config, connections: Connections, now: datetime, known: Iterable[LearnedRelation] = ()
    ) -> None:
        self.config, self.connections, self.now = config, connections, now
        self.known = defaultdict(list, grouped(known, lambda relation: relation.dataset))  # in force, or retired
        self.found = defaultdict[str, list[ProposedRelation]](list)
        self.summaries: dict[str, TableSummary] = {}  # of the tables that were studied
        self._histories: dict[str, ProvenHistory] = {}

    def study(self, name: str, past: Past) -> ProvenHistory | None:
        """Find the relations within a table, and summarize it. Return its history, if that was enough."""
        with _contained(name), SourceSession(self.config, self.connections) as session:
            history = self._histories[name] = read_history(session, name, self.now, past)
            self.known[name] = reviewed(history, self.known[name])
            # A dimension that is too small for relations of its own may still be referred to.
            if not history.is_enough and not (history.span.whole and sum(history.rows.values()) >= LEAST_KEYS):
                return None
            sample = read_sample(history)
            if history.is_enough and history.is_affordable:
                has_key = any(keys["type"] == "unique" and "of" not in keys for keys in self._written(name).values())
                has_key |= any(test.startswith("unique") for test in self._tested(name))
                self._keep(history, relations_within(history, sample, has_key, partial(self._shortlist, name)))
            self.summaries[name] = summarize_table(history, sample, self._key_of(name))
            return history
        return None

    def match(self, others: Mapping[str, TableSummary], pasts: Mapping[str, Past]) -> None:
        """Find the ties and references between a table that was studied and any other."""
        with _contained("all"):
            tables = SummarizedTables(self.config, {**others, **self.summaries})
            links = find_links(tables)
            ties = find_ties(tables, self.summaries.keys(), links)
            for name in tables.rank:
                new_links = [link for link in links[name] if {name, link.parent} & self.summaries.keys()]
                with _contained(name):
                    self._confirm(tables, name, pasts.get(name, Past()), ties.get(name, []), new_links)

    def _confirm(
        self, tables: SummarizedTables, name: str, past: Past, ties: list[ProposedRelation], links: list[Link]
    ) -> None:
        if not (ties := self._shortlist(name, ties)) and not self._references(tables, name, links):
            return
        with SourceSession(self.config, self.connections) as session:
            if name in self._histories:
                history = replace(self._histories[name], session=session, table=session.table(name))
            else:
                history = read_history(session, name, self.now, past)
            if history.is_enough and history.is_affordable:
                has_ties = any(keys["type"] == "reconciliation" for keys in self._checks(name))
                self._keep(history, confirmed_ties(tables, history, ties, has_ties))
                self._keep(history, self._confirmed_references(history, self._references(tables, name, links)))

    def _tested(self, name: str) -> Collection[str]:
        draft = self.config.expansion.drafts.get(name)
        return draft.found.tested if draft and draft.found else ()

    def _written(self, name: str) -> dict[str, Keys]:
        """Return the checks that a dataset has apart from its relations."""
        learned = self.config.relations_of(name)
        return {key: check.definition for key, check in self.config.datasets[name].checks.items() if key not in learned}

    def _checks(self, name: str) -> list[Keys]:
        in_force = (relation.definition for relation in self.known[name] if not relation.retired_from)
        return [*self._written(name).values(), *in_force, *(relation.keys for relation in self.found[name])]

    def _key_of(self, name: str) -> str | None:
        """Return the one column that identifies a row, if a check or a test of dbt's says so."""
        for keys in self._checks(name):
            is_unique = keys["type"] == "unique" and not keys.keys() & {"of", "up_to", "where"}
            columns = listed(keys["columns"] if is_unique else keys.get("key", []))
            if len(columns) == 1 and keys["type"] in ("unique", "restatement"):
                return str(columns[0])
        return next((test.removeprefix("unique ") for test in self._tested(name) if test.startswith("unique ")), None)

    def _shortlist(
        self, name: str, candidates: Iterable[ProposedRelation], spare: int = SPARE
    ) -> list[ProposedRelation]:
        """Leave out what the dataset has or has retired, and what is beyond the limits."""
        in_force = [relation for relation in self.known[name] if not relation.retired_from]
        covered = {(r.kind, r.about) for r in in_force} | {(r.kind, r.about) for r in self.found[name]}
        kinds = Counter(kind for kind, _ in covered)
        names = {*self._written(name), *(r.check for r in in_force), *(r.name for r in self.found[name])}
        rules = [rule_of(relation.definition) for relation in self.known[name]]
        shortlist = []
        for candidate in candidates:
            is_known = (candidate.kind, candidate.about) in covered or rule_of(candidate.keys) in rules
            has_room = candidate.name not in names and kinds[candidate.kind] < MOST_OF_KIND[candidate.kind] + spare
            if has_room and not is_known:
                shortlist.append(candidate)
                kinds[candidate.kind] += 1
                names.add(candidate.name)
        return shortlist

    def _keep(self, history: ProvenHistory, relations: Iterable[ProposedRelation]) -> None:
        """Just after a retirement, most of the history is outdated. Keep only what the newest period bears out."""
        name = history.table.name
        is_tested = history.span.last in history.rows
        kept = [each for each in relations if not history.lacks or (is_tested and not each.differs_when_young)]
        self.found[name] += self._shortlist(name, kept, spare=0)

    def _references(self, tables: SummarizedTables, name: str, links: Iterable[Link]) -> list[ProposedRelation]:
        """Propose the references that are not checked already: here, or in a table that this one is made from."""
        against = (str(keys["against"]) for keys in self._checks(name) if keys["type"] == "reconciliation")
        tied = [other for other in against if other in self.config.datasets]
        candidates = []
        for link in links:
            column = name_key(link.column)
            checked = (
                name_key(str(keys.get("column")))
                for source in (name, *tables.ancestors[name], *tied)
                for keys in self._checks(source)
                if keys["type"] == "references"
            )
            follows_from_tie = link.column == tables.summaries[name].key and bool(tied)
            if not (follows_from_tie or column in checked or f"references {column}" in self._tested(name)):
                candidates += self._shortlist(name, [propose_reference(link)])
        return candidates[: 2 * MOST_OF_KIND["reference"]]

    def _confirmed_references(
        self, history: ProvenHistory, candidates: Iterable[ProposedRelation]
    ) -> Iterator[ProposedRelation]:
        confirmed = set()
        for candidate in (candidate for candidate in candidates if candidate.name not in confirmed):
            trial = history.try_checks({candidate.name: candidate.keys}).get(candidate.name, {})
            if reference := confirmed_reference(history, candidate, trial):
                confirmed.add(candidate.name)
                yield reference


@contextmanager
def _contained(name: str) -> Iterator[None]:
    """Let no error stop the run. A table that cannot be read goes without relations, and its checks tell why."""
    try:
        yield
    except Unmeasurable as error:
        log.info("relations could not be looked for", extra={"dataset": name, "cause": str(error)})
    except Exception:
        log.exception("relations could not be looked for", extra={"dataset": name})
