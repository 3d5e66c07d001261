"""Removes the values of a dataset's redacted columns from all that the store holds of it."""

import json
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, cast

import sqlalchemy as sa

from ebbline.checks.base import Definition
from ebbline.checks.metrics.past.ledger import read_memory, write_memory
from ebbline.common.personal import REDACTED, by_rank, cells_in, is_redacted, personal_values_in
from ebbline.common.words import name_key
from ebbline.store import tables as t
from ebbline.store.memories import load_memories, memory_record
from ebbline.store.record_table import Condition, Db, condition
from ebbline_baselines.watch.terms import TableProfile
from ebbline_router.message import DIFF_HEADING

JsonValue = object
CHUNK = 2_000
MIN_UNQUOTED_LENGTH = 6  # A shorter value may be part of other words, so it is masked only where it is quoted.
_LISTED_VALUE = re.compile(r"`([^`]+)` \(\d[\d,]*\)")  # This is how `valid` names its bad values.
_FIRST_NAME = re.compile(r" (?:=|<>|IN|NOT IN) ")  # ends the column in a condition that was learned
_SEGMENT = re.compile(r"`([^`]+?) = ([^`]+)`")


class StoredFields(NamedTuple):
    """Some fields of some rows of a table."""

    table: sa.Table
    fields: list[str]
    where: Condition

    def rows(self, db: Db) -> Iterator[sa.RowMapping]:
        keys = list(self.table.primary_key)
        query = chunk = self.table.select().where(self.where).order_by(*keys).limit(CHUNK)
        while rows := db.execute(chunk).mappings().all():
            yield from rows
            chunk = query.where(sa.tuple_(*keys) > tuple(rows[-1][key.name] for key in keys))

    def rewrite(self, db: Db, change: Callable[[JsonValue], JsonValue]) -> int:
        """Pass each field through `change`, and return the number of rows that changed."""
        changed = 0
        for row in self.rows(db):
            if new := {field: after for field in self.fields if (after := change(row[field])) != row[field]}:
                key = {column.name: row[column.name] for column in self.table.primary_key}
                db.execute(self.table.update().filter_by(**key).values(new))
                changed += 1
        return changed


def clear_columns(db: Db, dataset: str, columns: Collection[str], written: Collection[Definition]) -> int:
    """Mask the values of these columns, given by their folded names, and return the number of rows that changed.

    The rule versions in `written` are those of the config as it is now, and are left alone.
    """
    masker = Masker(columns)
    versions = t.rule_versions.find(db, dataset=dataset)
    on_columns = {version.id: version for version in versions if masker.is_redacted(version.definition.get("column"))}
    texts = list(_texts(dataset, outdated=[version.id for version in versions if version.definition not in written]))
    series = sa.select(t.series.c.id).join(t.metrics.sql).where(t.metrics.c.dataset == dataset)
    shapes, earlier_shapes = (
        StoredFields(table.sql, ["shape"], table.c.shape.is_not(None) & table.c.series_id.in_(series))
        for table in (t.observations, t.earlier_observations)
    )

    # First collect the values from wherever they appear with their column's name.
    for text in texts:
        for row in text.rows(db):
            for field in text.fields:
                masker.collect(row[field])
            if text.table is t.results.sql:
                masker.collect_from_result(row, is_on_column=row["rule_version_id"] in on_columns)
    for row in (*shapes.rows(db), *earlier_shapes.rows(db)):
        masker.collect_from_profile(row["shape"])

    # Then mask them wherever they appear. A logged query may be cut in the middle of a value, so those are deleted.
    slices = [
        StoredFields(t.series.sql, ["slice"], t.series.c.id.in_(series)),
        StoredFields(t.results.sql, ["slice"], t.results.c.rule_version_id.in_([version.id for version in versions])),
        StoredFields(t.pushes.sql, ["slice"], t.pushes.c.dataset == dataset),
    ]
    changed = t.scans.delete(db, dataset=dataset)
    changed += sum(fields.rewrite(db, masker.mask) for fields in (*texts, *slices))
    changed += shapes.rewrite(db, masker.strip_profile) + earlier_shapes.rewrite(db, masker.strip_profile)
    changed += _clear_memories(db, dataset, masker)
    changed += _clear_conditions(db, dataset, masker) + _clear_statements(db, columns)
    changed += t.table_summaries.delete(db, dataset=dataset) + t.relation_schedules.delete(db, dataset=dataset)
    mixes = {version.metric_id for version in on_columns.values() if version.definition["type"] == "distribution"}
    is_mix = shapes.where & t.observations.c.series_id.in_(series.where(t.metrics.c.id.in_(mixes)))
    return changed + shapes._replace(where=is_mix).rewrite(db, _ranked)


def _clear_statements(db: Db, columns: Collection[str]) -> int:
    """Mask the values that any table's SQL compares these columns with, and the diffs that quote them."""
    from ebbline.sources.statements.masking import masked  # Its patterns are slow to compile.

    def mask(value: JsonValue, key: str = "diff") -> JsonValue:
        if isinstance(value, dict):
            return {name: mask(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [mask(each, key) for each in value]
        return masked(value, columns) if isinstance(value, str) and key in ("diff", DIFF_HEADING) else value

    naming = sa.or_(*(t.sql_versions.c.written.icontains(column, autoescape=True) for column in columns))
    changed = StoredFields(t.sql_versions.sql, ["written", "compiled"], naming).rewrite(db, mask)
    changed += StoredFields(t.changes.sql, ["diff"], t.changes.c.diff.is_not(None)).rewrite(db, mask)
    if changed:
        changed += StoredFields(t.incidents.sql, ["changes"], t.incidents.c.changes.is_not(None)).rewrite(db, mask)
        changed += StoredFields(t.deliveries.sql, ["message"], sa.true()).rewrite(db, mask)
    return changed


def _clear_conditions(db: Db, dataset: str, masker: "Masker") -> int:
    """Mask a tie's condition on a redacted column. The tie may be a check of another dataset."""
    conditions, outdated = defaultdict(set), []
    for version in t.rule_versions.find(db):
        keys = version.definition
        text = keys.get("against_where") if keys.get("against") == dataset else None
        text = text or (keys.get("where") if version.dataset == dataset and "lateness" in keys else None)
        if text and masker.is_redacted(_FIRST_NAME.split(text)[0].strip('"`')):
            conditions[version.dataset].add(text)
            outdated.append(version.id)
    changed = 0
    for name, texts in conditions.items():
        other = Masker(())
        other.values = texts
        relations = StoredFields(t.relations.sql, ["definition", "about"], t.relations.c.dataset == name)
        changed += sum(fields.rewrite(db, other.mask) for fields in (*_texts(name, outdated), relations))
        changed += t.scans.delete(db, dataset=name)
    return changed


def _clear_memories(db: Db, dataset: str, masker: "Masker") -> int:
    """Leave only the number of values in each fingerprint of a redacted column."""
    digests = {each.check: each.digest for each in t.memories.find(db, dataset=dataset)}
    changed = 0
    for check, stored in load_memories(db, dataset, digests).items():
        if "ledger" in stored and (memory := read_memory(stored)):
            memory.forget_values(masker.is_redacted)
            if (cleared := write_memory(memory)) != stored:
                t.memories.put(db, [memory_record(dataset, check, digests[check], cleared)])
                changed += 1
    return changed


def _texts(dataset: str, outdated: list[int]) -> Iterator[StoredFields]:
    """Yield the fields that may quote a cell of this dataset."""
    incidents = sa.select(t.incidents.c.id).filter_by(dataset=dataset)
    alerts = sa.select(t.members.c.alert_id).where(t.members.c.incident_id.in_(incidents))
    versions = sa.select(t.rule_versions.c.id).filter_by(dataset=dataset)
    for table, fields, where in (
        (t.results, "message details evidence", t.results.c.rule_version_id.in_(versions)),
        (t.incidents, "message details opened_with edit_needed origin", t.incidents.c.dataset == dataset),
        (t.occurrences, "quote points untaught damage", t.occurrences.c.incident_id.in_(incidents)),
        (t.notes, "text", t.notes.c.incident_id.in_(incidents)),
        (t.deliveries, "message", t.deliveries.c.alert_id.in_(alerts)),
        (t.decisions, "notes quarantine", t.decisions.c.dataset == dataset),
        (t.rule_versions, "definition", condition(t.rule_versions.c.id, outdated)),
        (t.rules, "advice", t.rules.c.dataset == dataset),
        (t.relations, "definition about", (t.relations.c.dataset == dataset) & t.relations.c.retired_from.is_not(None)),
        (t.inferences, "keys problem", t.inferences.c.dataset == dataset),
    ):
        yield StoredFields(table.sql, fields.split(), where)


def _ranked(shape: JsonValue) -> JsonValue:
    """Replace the values in a category mix by their ranks, which is how a redacted column's mix is tracked."""
    assert isinstance(shape, dict)
    return shape if "median" in shape["parts"] else shape | {"parts": by_rank(shape["parts"])}


class Masker:
    """Collects the values of some columns from JSON and sentences, and then masks them. Collect them all first."""

    def __init__(self, columns: Collection[str]) -> None:
        self.columns = set(columns)
        self.values = set[str]()
        self._masked_slices: dict[str, str] = {}

    def is_redacted(self, name: object) -> bool:
        return isinstance(name, str) and is_redacted(name, self.columns)

    def collect(self, node: JsonValue) -> None:
        if isinstance(node, str):
            self.values |= {value for name, value in _SEGMENT.findall(node) if self.is_redacted(name)}
        elif isinstance(node, list):
            if self._is_value_signal(node):
                self.values.add(str(node[2]))
            for child in node:
                self.collect(child)
        elif isinstance(node, dict):
            if self.is_redacted(node.get("column")):  # A check's list of valid values.
                self.values |= set(map(str, node.get("values") or ()))
            for name, value in node.items():
                if self._is_cell(name, value):
                    self.values.add(str(value))
                self.collect(value)

    def collect_from_profile(self, shape: JsonValue) -> None:
        for name, column in cast(TableProfile, shape).get("columns", {}).items():
            if self.is_redacted(name):
                self.values |= {str(value) for value, _ in column.get("values", ())}

    def collect_from_result(self, result: sa.RowMapping, is_on_column: bool) -> None:
        message = result["message"]
        details = result["details"] or {}
        slice_cells = json.loads(result["slice"] or "{}")
        self.collect(slice_cells)
        self.values |= set(personal_values_in(message)) - set(map(str, slice_cells.values()))
        if is_on_column:
            self.values.update(_LISTED_VALUE.findall(message), details["parts"] if "mix" in details else ())
        if result["state"] == "unknown" and (is_on_column or any(name in name_key(message) for name in self.columns)):
            self.values |= {text for text in cells_in(message) if not self.is_redacted(text)}

    def mask(self, node: JsonValue) -> JsonValue:
        if isinstance(node, str):
            return self._mask_text(node)
        if isinstance(node, list):
            if self._is_value_signal(node):
                return [*node[:2], REDACTED, *node[3:]]
            if len(node) == 2 and self.is_redacted(node[0]) and str(node[1]) in self.values:  # A signal's segment.
                return [node[0], REDACTED]
            return [self.mask(child) for child in node]
        if not isinstance(node, dict):
            return node
        masked = {
            self._mask_text(name): REDACTED if self._is_cell(name, value) else self.mask(value)
            for name, value in node.items()
        }
        if self.is_redacted(node.get("column")) and node.get("values"):
            masked["values"] = [REDACTED]
        return masked

    def strip_profile(self, shape: JsonValue) -> JsonValue:
        """Return a table profile without the values and segments of the redacted columns."""
        assert isinstance(shape, dict)
        if "columns" not in shape:
            return shape
        columns = {
            name: {key: figure for key, figure in column.items() if key != "values" or not self.is_redacted(name)}
            for name, column in shape["columns"].items()
        }
        segments = {name: segment for name, segment in shape["segments"].items() if not self.is_redacted(name)}
        return shape | {"columns": columns, "segments": segments}

    def _is_cell(self, name: str, value: JsonValue) -> bool:
        """Tell whether a dict's item is a redacted cell, as in a segment or in a row that is shown."""
        return self.is_redacted(name) and isinstance(value, str | int)

    def _is_value_signal(self, node: list[JsonValue]) -> bool:
        """Tell whether a list is `watch`'s `["value", column, value, segment, hours]`, for a redacted column."""
        return len(node) == 5 and node[0] == "value" and self.is_redacted(node[1]) and node[2] is not None

    def _mask_text(self, text: str) -> str:
        return (text.startswith('{"') and self._mask_slice(text)) or self._pattern.sub(REDACTED, text)

    def _mask_slice(self, key: str) -> str | None:
        """Mask a slice key, or return None for other text. Each gets a random suffix, so that the keys stay apart."""
        with suppress(ValueError):
            cells = json.loads(key)
            if hidden := list(filter(self.is_redacted, cells)):
                if str(cells[hidden[0]]).startswith(REDACTED):
                    return key
                masked = cells | dict.fromkeys(hidden, f"{REDACTED} {uuid.uuid4().hex[:8]}")
                return self._masked_slices.setdefault(key, json.dumps(masked, ensure_ascii=False))
        return None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        values = self.values - {REDACTED, ""}
        spellings = sorted(values | {value.replace("'", "''") for value in values}, key=len, reverse=True)
        anywhere = [rf"(?<!\w){re.escape(text)}(?!\w)" for text in spellings if len(text) >= MIN_UNQUOTED_LENGTH]
        short = [re.escape(text) for text in spellings if len(text) < MIN_UNQUOTED_LENGTH]
        in_quotes = [rf"(?:(?<=[`'])|(?<= = )){text}(?=[`')])" for text in short]
        in_slices = [rf"(?<=\w=){text}(?=[\],:])" for text in short]
        return re.compile("|".join([*anywhere, *in_quotes, *in_slices]) or "(?!)")
