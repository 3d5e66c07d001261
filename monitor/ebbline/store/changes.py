"""Keeps each version of a dataset's SQL, and the changes to how datasets are made."""

import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa

from ebbline.common import words
from ebbline.common.projections import view_of
from ebbline.config.discovered import Reported
from ebbline.config.model import Config
from ebbline.config.tracing.statements import CATALOGUE, DBT, Written
from ebbline.sources.statements.versions import Statement, diff_of, is_same, source_digest, text_digest
from ebbline.store import tables as t
from ebbline.store.locks import SERVICE, dataset_lock, take
from ebbline.store.record_table import Db
from ebbline.store.records import SqlReview, SqlVersion
from ebbline.store.timestamps import DISCOVERED, stamp
from ebbline_router.changes import Change, ReviewedEffect, outstanding
from ebbline_router.incidents import NEW

DEPLOY = {"type": "deploy", "on_unknown": "info", "reason": "Whoever reads the table relies on what its SQL means."}
_DIGESTS = sa.select(*t.sql_versions.c["dataset", "writer", "digest", "is_current"])


def statement_of(version: SqlVersion) -> Statement:
    return view_of(Statement, version)


def unseen_statements(db: Db, config: Config, found: Iterable[Written]) -> list[Written]:
    """Return those of these statements that are not on record word for word, with their secrets masked."""
    known = {(name, writer): digest for name, writer, digest, _ in t.sql_versions.cells(db, _DIGESTS, is_current=True)}
    redacted = config.redacted_anywhere
    unseen = []
    for each in found:
        stored = known.get((each.dataset, each.writer))
        if text_digest(each.statement) != stored:  # Masking takes time, and seldom changes anything.
            statement = with_masks(each.statement, redacted, each.macros)
            unseen += [each._replace(statement=statement)] if text_digest(statement) != stored else []
    return unseen


def with_masks(statement: Statement, redacted: Collection[str], macros: str = "") -> Statement:
    from ebbline.sources.statements.masking import masked_model  # Its patterns are slow to compile.

    written, compiled = masked_model(statement.written, statement.compiled, macros, redacted, statement.dialect)
    return statement._replace(written=written, compiled=compiled)


def record_statements(db: Db, config: Config, unseen: Sequence[Written], now: datetime) -> None:
    """Store new versions, each with its change. A dataset's first version is no change."""
    take(db, SERVICE)
    current = t.sql_versions.find(db, dataset={each.dataset for each in unseen}, is_current=True)
    by_writer = {(version.dataset, version.writer): version for version in current}
    described = {version.dataset for version in current if version.writer in (DBT, CATALOGUE)}
    redacted, firsts, changed = config.redacted_anywhere, [], []
    for name, writer, new, _ in unseen:
        version = SqlVersion(NEW, name, writer, True, text_digest(new), *new)
        before = by_writer.get((name, writer))
        if writer not in (DBT, CATALOGUE) and (name in described or (before and before.at > new.at)):
            continue  # dbt reports its models as jobs too, and events may come out of order.
        if not before:
            firsts.append(version)
        elif is_same(old := _as_masked_now(before, new, redacted), new):
            changed += _refresh(db, before, version)
        else:
            t.sql_versions.change(db, before, before._replace(is_current=False))
            after = t.sql_versions.add(db, version)
            if new.compiled and not before.compiled:  # The last version that can be run shows both changes.
                runnable = t.sql_versions.find(db, dataset=name, writer=writer, is_current=False)
                before = next((each for each in reversed(runnable) if each.compiled), before)
                old = _as_masked_now(before, new, redacted)
            at = new.at if before.at < new.at <= now else now
            change = Change(
                NEW, name, "sql", at, now, "pending", "It has not been measured yet.", [], diff_of(old, new)
            )
            change = change._replace(before_id=before.id, after_id=after.id, reviewed=_use_review(db, name, new))
            t.changes.add(db, _unless_measurable(config, change))
            changed.append(name)
    t.sql_versions.add_all(db, firsts)
    _retire_other_writers(db, current, firsts)
    _have_measured(db, config, changed, now)


def record_review(db: Db, config: Config, dataset: str, head: Statement, effect: ReviewedEffect, now: datetime) -> None:
    digest = source_digest(with_masks(head, config.redacted_anywhere))
    t.sql_reviews.put(db, [SqlReview(dataset, digest, effect, now)])


def _use_review(db: Db, dataset: str, deployed: Statement) -> ReviewedEffect | None:
    if review := t.sql_reviews.last(db, dataset=dataset, digest=source_digest(deployed)):
        t.sql_reviews.delete(db, dataset=dataset, digest=review.digest)
    return review.effect if review else None


def _as_masked_now(before: SqlVersion, new: Statement, redacted: Collection[str]) -> Statement:
    """Mask a stored version again, so that a column which has since been redacted makes no change."""
    old = statement_of(before)
    return with_masks(old, redacted) if "***" in new.written + new.compiled else old


def _refresh(db: Db, before: SqlVersion, version: SqlVersion) -> list[str]:
    """Keep the newest text of the same version. Return its dataset if a change can now be measured after all."""
    compiled = version.compiled or before.compiled
    at = version.at if version.compiled else before.at
    t.sql_versions.change(db, before, version._replace(id=before.id, compiled=compiled, at=at))
    if before.compiled or not compiled:
        return []
    awaiting = t.changes.find(db, dataset=before.dataset, after_id=before.id, effect="unmeasured")
    t.changes.change_all(db, [(change, change._replace(effect="pending")) for change in awaiting])
    return [change.dataset for change in awaiting]


def _retire_other_writers(db: Db, current: Iterable[SqlVersion], firsts: Iterable[SqlVersion]) -> None:
    """Where dbt or the catalogue has begun to describe a table, what others said of it no longer counts."""
    described = {version.dataset for version in firsts if version.writer in (DBT, CATALOGUE)}
    outdated = [version for version in current if version.dataset in described]
    t.sql_versions.change_all(db, [(version, version._replace(is_current=False)) for version in outdated])


def is_measurable(config: Config, name: str) -> bool:
    return bool(config.datasets[name].source and config.datasets[name].table)


def _unless_measurable(config: Config, change: Change) -> Change:
    return change if is_measurable(config, change.dataset) else change.unmeasured("It is no table of a source.")


def _have_measured(db: Db, config: Config, names: Collection[str], now: datetime) -> None:
    """Give these datasets a `deploy` check, and make them due."""
    if not (names := [name for name in names if is_measurable(config, name)]):
        return
    take(db, *map(dataset_lock, names))
    for name in names:
        checks = config.datasets[name].checks
        if not any(check.type == "deploy" for check in checks.values()):
            t.reported.put(db, [Reported(name, "sql_deploy" if "deploy" in checks else "deploy", "", dict(DEPLOY))])
            stamp(db, DISCOVERED, now, uuid.uuid4().hex)
    states = t.dataset_states.find(db, dataset=names)
    t.dataset_states.change_all(db, [(state, state._replace(rules="")) for state in states])


def sql_changes(db: Db, dataset: str) -> tuple[list[Change], dict[int | None, Statement]]:
    """Return a dataset's changes of SQL, and by id the versions that it takes to measure those that are pending."""
    changes = t.changes.find(db, dataset=dataset, kind="sql")
    pending = [change for change in changes if change.effect == "pending"]
    wanted = {n for change in (*pending, *outstanding(changes)) for n in (change.before_id, change.after_id)}
    versions = t.sql_versions.find(db, id=wanted) if pending else ()
    return changes, {version.id: statement_of(version) for version in versions}


def store_effects(db: Db, changes: Sequence[Change]) -> None:
    """Store what was measured of changes that were pending."""
    measured = {change.id: change for change in changes}
    pending = t.changes.find(db, id=measured.keys(), effect="pending") if changes else ()
    t.changes.change_all(db, [(change, measured[change.id]) for change in pending])


def set_accepted(db: Db, ids: Collection[int], accepted: bool) -> None:
    t.changes.change_all(db, [(change, change._replace(accepted=accepted)) for change in t.changes.find(db, id=ids)])


def record_schema(db: Db, dataset: str, before: Mapping[str, str], after: Mapping[str, str], now: datetime) -> None:
    """Record that a table's columns are not what they were. Both give each column's type."""
    lost = {name: f"`{name}` is gone" for name in before if name not in after}
    lost |= {n: f"`{n}` is {after[n]}, and was {before[n]}" for n in after if before.get(n, after[n]) != after[n]}
    added = {name: f"`{name}` is new" for name in after if name not in before}
    if lost or added:
        summary = f"{words.listing([*lost.values(), *added.values()], 8)}."
        t.changes.add(
            db, Change(NEW, dataset, "schema", now, now, "changed" if lost else "none", summary, [*lost, *added])
        )
